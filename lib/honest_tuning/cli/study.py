"""Measure how much tuning inflates a score: many splits, nested CV and seeds."""

import argparse
from typing import Any

from honest_tuning.cli.output import (
    add_jobs_option,
    add_json_option,
    get_run_options,
    print_note,
    print_result,
)
lazy from honest_tuning.cli.workers import use_forked_workers
lazy from honest_tuning.experiments.study import study


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", nargs="?", help="your table (default: the breast cancer biopsies)"
    )
    add_table_options(parser)
    parser.add_argument(
        "--metric",
        default="accuracy",
        help="accuracy (default), balanced_accuracy, f1, roc_auc, average_precision or ks",
    )
    parser.add_argument("--splits", type=int, default=50, help="train/test splits (default: 50)")
    parser.add_argument(
        "--ties", default="simplest", help="which tied setting wins: simplest (default) or first"
    )
    add_fitting_options(parser)
    add_jobs_option(parser)
    add_json_option(parser)


def add_table_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--target", metavar="COL", help="the column of FILE to predict")
    for option, metavar, description in (
        ("--positive", "V", "a value of the target that counts as positive"),
        ("--keep", "COL", "include a column that is excluded by default"),
        ("--drop", "COL", "exclude a column"),
    ):
        parser.add_argument(
            option,
            metavar=metavar,
            action="append",
            default=[],
            help=f"{description}; may be repeated",
        )
    split_options = parser.add_mutually_exclusive_group()
    split_options.add_argument(
        "--group", metavar="COL", help="keep rows with the same value in one fold"
    )
    split_options.add_argument(
        "--time",
        metavar="COL",
        help="split in the order of this time column, or in file order with 'rows'",
    )
    split_options.add_argument(
        "--independent",
        action="store_true",
        help="shuffle the rows (default: inferred from the table)",
    )
    parser.add_argument("--sample", metavar="N", type=int, help="use a stratified sample of N rows")


def get_table_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the options of `add_table_options`, except `--target`, as Python keywords."""
    return {
        "positive": arguments.positive or None,
        "groups": arguments.group,
        "time": arguments.time,
        "independent": arguments.independent,
        "keep": arguments.keep,
        "drop": arguments.drop,
        "sample": arguments.sample,
    }


def add_fitting_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default="tree", help="tree (default), knn, logistic or svm")
    parser.add_argument("--no-cache", action="store_true", help="neither read nor write the cache")


def run(arguments: argparse.Namespace) -> None:
    with use_forked_workers():
        result = study(
            arguments.file,
            arguments.target,
            model=arguments.model,
            metric=arguments.metric,
            **get_table_options(arguments),
            splits=arguments.splits,
            ties=arguments.ties,
            cache=not arguments.no_cache,
            **get_run_options(arguments),
            on_note=print_note,
        )
    print_result(result, arguments)
