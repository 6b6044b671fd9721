"""Shared options and output: results go to standard output, all else to standard error."""

import argparse
import json
import sys
from typing import Any

from honest_tuning.results import Result


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def print_result(result: Result, arguments: argparse.Namespace) -> None:
    print(json.dumps(result.to_dict(), indent=2, allow_nan=False) if arguments.json else result)


def print_note(note: object) -> None:
    print(note, file=sys.stderr)


def add_jobs_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--jobs", metavar="N", type=int, help="the number of worker processes (default: all cores)"
    )


def get_run_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return `n_jobs` and `progress`. A progress bar is shown only in a terminal."""
    return {"n_jobs": arguments.jobs, "progress": sys.stderr.isatty()}
