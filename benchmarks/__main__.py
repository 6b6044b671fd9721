"""Run the benchmarks and print a Markdown table: `python -m benchmarks [PART ...]`."""

import argparse
import os
import platform
import sys

from benchmarks import browser, coverage, guards, load, report, scaling, searches, tuning
from benchmarks import round as class_round
from honest_tuning.data.files import read_table
from honest_tuning.data.preparation.table import LabeledTable
from honest_tuning.data.preparation.target import EncodedTarget
from honest_tuning.model_selection.model_registry import TREE

BENCHMARKS = {
    "study": tuning.measure_study_speedup,
    "families": tuning.measure_model_speedups,
    "searches": searches.measure_searches,
    "shapes": searches.measure_table_shapes,
    "peer": searches.measure_against_nestkit,
    "report": report.benchmark_binary_report,
    "start": browser.measure_startup,
    "sliders": browser.measure_sliders,
    "remedies": load.measure_remedies_page,
    "splits": load.measure_uncached_splits,
    "class": load.measure_class_load,
    "crowd": load.measure_saturated_queue,
    "uploads": load.measure_large_uploads,
    "round": class_round.measure_class_round,
    "scaling": scaling.measure_scaling,
    "coverage": coverage.measure_coverage,
    "guards": guards.measure_detection_errors,
    "soak": load.measure_memory_growth,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"default: {' '.join(BENCHMARKS)}")
    parser.add_argument(
        "--table", nargs=2, metavar=("FILE", "TARGET"), help="time each model on this table"
    )
    arguments = parser.parse_args()
    if unknown_parts := set(arguments.parts) - set(BENCHMARKS):
        parser.error(f"PART must be one of {', '.join(BENCHMARKS)}; got {', '.join(unknown_parts)}")
    selected_benchmarks = [
        BENCHMARKS[name] for name in arguments.parts or ([] if arguments.table else BENCHMARKS)
    ]
    if arguments.table:
        file, target = read_table(arguments.table[0]), arguments.table[1]
        table = LabeledTable.from_frame(
            file.name,
            file.frame.drop(columns=target),
            EncodedTarget.from_binary_column(file.frame[target]),
        )
        dataset = table.prepare().dataset
        preprocessor = TREE.make_preprocessor(dataset)
        X = dataset.X if preprocessor == "passthrough" else preprocessor.fit_transform(dataset.X)
        speedup_args = (
            f"a tree grid on {file.name}",
            searches.make_tree_search(),
            X,
            dataset.y,
            12,
            30,
        )
        selected_benchmarks.append(
            lambda: [
                searches.measure_speedup(*speedup_args),
                *tuning.measure_model_speedups(dataset, n_splits=2),
            ]
        )

    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print("| What | Measured | Must | Goal | Detail |\n|---|--:|--:|--:|---|", flush=True)
    has_failure = False
    for run_benchmark in selected_benchmarks:
        for measurement in run_benchmark():
            print(measurement, flush=True)
            has_failure |= not measurement.meets_target(measurement.requirement)
    return int(has_failure)


if __name__ == "__main__":
    sys.exit(main())
