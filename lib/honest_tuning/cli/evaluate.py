"""The score to report for a tuned model on your table, with its interval."""

import argparse
import warnings
from pathlib import Path

from honest_tuning.cli.output import (
    add_jobs_option,
    add_json_option,
    get_run_options,
    print_note,
    print_result,
)
from honest_tuning.cli.study import add_table_options, get_table_options
from honest_tuning.export.files import check_output_directory, check_output_file
lazy from honest_tuning.cli.workers import use_forked_workers
lazy from honest_tuning.data.script_inputs import PREPARED_FILE
lazy from honest_tuning.model_selection.evaluation.api import compare
lazy from honest_tuning.model_selection.evaluation.result import REPORT_FILE, SCRIPT_FILE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="your table")
    add_table_options(parser)
    parser.add_argument(
        "--model",
        metavar="M",
        action="append",
        help="tree (default), knn, logistic, svm, forest or boosting; repeat it to compare them",
    )
    parser.add_argument(
        "--metric", metavar="M", help="a scikit-learn scorer (default: accuracy or r2)"
    )
    parser.add_argument(
        "--task", help="classification or regression (default: inferred from the target)"
    )
    parser.add_argument("--repeats", type=int, default=3, help="of five outer folds (default: 3)")
    parser.add_argument("--seed", type=int, default=0, help="for the folds (default: 0)")
    parser.add_argument("--report", metavar="OUT.html", help="write a report that opens offline")
    parser.add_argument(
        "--save", metavar="DIR", help="write the report, and a script with its input"
    )
    add_jobs_option(parser)
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> None:
    input_path = Path(arguments.file)
    if arguments.report:
        check_output_file(arguments.report, input_path)
    if arguments.save:
        check_output_directory(
            arguments.save, [REPORT_FILE, SCRIPT_FILE, PREPARED_FILE], input_path
        )
    # The result's notes report the warnings.
    with use_forked_workers(), warnings.catch_warnings(action="ignore"):
        result = compare(
            {name: name for name in arguments.model or ["tree"]},
            arguments.file,
            arguments.target,
            scoring=arguments.metric,
            task=arguments.task,
            repeats=arguments.repeats,
            seed=arguments.seed,
            on_note=print_note,
            **get_run_options(arguments),
            **get_table_options(arguments),
        )
    for note in result.notes if arguments.json else ():
        print_note(note)
    print_result(result, arguments)
    if arguments.report:
        result.to_html(arguments.report)
    if arguments.save:
        result.save(arguments.save)
