"""Write variants of an assignment: Moodle XML, sheets to print, and the key."""

import argparse
import json
from pathlib import Path

from honest_tuning.cli.output import add_jobs_option, add_json_option, get_run_options
from honest_tuning.export.files import check_output_directory, write_directory
from honest_tuning.i18n import current_language, get_language_codes
lazy from honest_tuning.classroom.homework import Homework
lazy from honest_tuning.classroom.homework_files import FILE_NAMES, render_homework_files
lazy from honest_tuning.cli.workers import use_forked_workers
lazy from honest_tuning.model_selection.result_store import ResultStore


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--variants", metavar="N", type=int, required=True, help="the number of variants, 1 to 200"
    )
    parser.add_argument(
        "--base-url", metavar="URL", required=True, help="the lab's address for students"
    )
    parser.add_argument(
        "--out", metavar="DIR", type=Path, required=True, help="the output directory"
    )
    parser.add_argument("--lang", choices=get_language_codes(), default="en", help="default: en")
    parser.add_argument(
        "--seed", type=int, default=0, help="the variants' random seed (default: 0)"
    )
    add_jobs_option(parser)
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> None:
    homework = Homework(arguments.variants, arguments.base_url, arguments.seed)
    check_output_directory(arguments.out, FILE_NAMES)
    with use_forked_workers():
        results = ResultStore.open_default().get_or_compute(
            homework.jobs, **get_run_options(arguments)
        )
    with current_language.set(arguments.lang):
        files = render_homework_files(homework.build_exercises(results))
    write_directory(arguments.out, files)
    paths = [str(arguments.out / name) for name in files]
    print(json.dumps({"files": paths}) if arguments.json else "\n".join(paths))
