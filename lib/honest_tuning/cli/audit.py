"""Estimate how inflated a search's best score is, from a file of its cv_results_."""

import argparse

from honest_tuning.cli.output import add_json_option, print_note, print_result
lazy from honest_tuning.model_selection.audit.search_audit import audit


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="a search's cv_results_ or Optuna's trials, saved by pandas"
    )
    parser.add_argument("--metric", metavar="NAME", help="the exact name, if there are several")
    splits, better = parser.add_mutually_exclusive_group(), parser.add_mutually_exclusive_group()
    splits.add_argument(
        "--folds", metavar="K", type=int, help="the folds in one round, such as 5 for 10 × 5"
    )
    splits.add_argument(
        "--test-share", metavar="S", type=float, help="for shuffled splits, such as 0.2"
    )
    for option, lower, meaning in (
        ("--lower-is-better", True, "the scores are losses"),
        ("--higher-is-better", False, "they are not (default: told by their name and ranks)"),
    ):
        better.add_argument(option, dest="lower", action="store_const", const=lower, help=meaning)
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> None:
    result = audit(
        arguments.file,
        arguments.metric,
        folds=arguments.folds,
        test_share=arguments.test_share,
        lower_is_better=arguments.lower,
    )
    if arguments.json:
        for note in result.notes:
            print_note(note)
    print_result(result, arguments)
