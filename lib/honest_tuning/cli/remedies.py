"""Compare four ways to score a tuned model with the truth, on simulated data."""

import argparse

from honest_tuning.cli.output import add_jobs_option, add_json_option, get_run_options, print_result
from honest_tuning.cli.study import add_fitting_options
lazy from honest_tuning.cli.workers import use_forked_workers
lazy from honest_tuning.experiments.remedies import remedies


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--signal",
        type=float,
        default=0,
        help="distance between the classes in standard deviations (default: 0, pure noise)",
    )
    parser.add_argument("--rows", type=int, default=100, help="rows per data set (default: 100)")
    parser.add_argument("--repeats", type=int, default=50, help="number of data sets (default: 50)")
    add_fitting_options(parser)
    add_jobs_option(parser)
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> None:
    with use_forked_workers():
        result = remedies(
            signal=arguments.signal,
            rows=arguments.rows,
            repeats=arguments.repeats,
            model=arguments.model,
            cache=not arguments.no_cache,
            **get_run_options(arguments),
        )
    print_result(result, arguments)
