"""Report on a binary classifier from a file of labels and scores."""

import argparse

from honest_tuning.cli.output import add_json_option, print_note, print_result
lazy from honest_tuning.data.files import read_table
lazy from honest_tuning.metrics.report import binary_report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="CSV, TSV, xlsx, Parquet, JSON or a Spark output directory"
    )
    default = "(default: inferred from names and contents)"
    parser.add_argument("--label", metavar="COL", help=f"the true labels {default}")
    score_group = parser.add_mutually_exclusive_group()
    score_group.add_argument(
        "--score", metavar="COL", action="append", help=f"the scores {default}; may be repeated"
    )
    score_group.add_argument("--no-score", action="store_true", help="no column holds scores")
    predicted_group = parser.add_mutually_exclusive_group()
    predicted_group.add_argument(
        "--predicted",
        metavar="COL",
        action="append",
        help=f"the predicted labels {default}; may be repeated",
    )
    predicted_group.add_argument(
        "--no-predicted", action="store_true", help="use no predicted labels"
    )
    parser.add_argument("--weights", metavar="COL", help="the rows' weights (default: none)")
    parser.add_argument("--positive", metavar="V", help="the label of the positive class")
    parser.add_argument(
        "--score-for",
        metavar="V",
        help="the class that the score, or a pair's second number, belongs to; "
        "or 'predicted' for the confidence in the predicted class",
    )
    parser.add_argument(
        "--predicted-positive", metavar="V", help="the predicted label for the positive class"
    )
    parser.add_argument(
        "--where",
        metavar="COL=V",
        type=_parse_condition,
        action="append",
        default=[],
        help="use only the rows with this value; may be repeated",
    )
    parser.add_argument(
        "--pool", action="store_true", help="combine several sets of predictions in one report"
    )
    parser.add_argument(
        "--threshold",
        metavar="T",
        type=float,
        help="predict positive where score > T (default: the predicted labels, else 0.5)",
    )
    parser.add_argument("--intervals", action="store_true", help="add 95%% confidence intervals")
    add_json_option(parser)


def _parse_condition(text: str) -> tuple[str, str]:
    column, separator, value = text.partition("=")
    if not separator:
        raise argparse.ArgumentTypeError(f"expected COLUMN=VALUE; got {text!r}")
    return column, value


def run(arguments: argparse.Namespace) -> None:
    table = read_table(arguments.file)
    for note in table.notes:
        print_note(note)
    scores = arguments.score or [False if arguments.no_score else None]
    predicted = arguments.predicted or [False if arguments.no_predicted else None]
    report = binary_report(
        arguments.label,
        scores if len(scores) > 1 else scores[0],
        data=table.frame,
        predicted=predicted if len(predicted) > 1 else predicted[0],
        weights=arguments.weights,
        positive=arguments.positive,
        score_for=arguments.score_for,
        predicted_positive=arguments.predicted_positive,
        where=dict(arguments.where),
        pool=arguments.pool,
        threshold=arguments.threshold,
        intervals=arguments.intervals,
    )
    if arguments.json:
        for note in report.notes:
            print_note(note)
    print_result(report, arguments)
