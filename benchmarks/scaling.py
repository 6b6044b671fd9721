"""Runtime of the four commands through each interface, at a base size and ten times that."""

import asyncio
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from sklearn.tree import DecisionTreeClassifier

from benchmarks.client import StreamlitClient
from benchmarks.inputs import make_cv_results_csv, make_predictions_csv, make_table_csv
from benchmarks.load import start_warm_server
from benchmarks.measurement import CLI_PATH, Measurement, time_call, time_command
from benchmarks.tuning import measure_model_speedups
from honest_tuning import audit, binary_report, evaluate, study
from honest_tuning.data.files import read_table
from honest_tuning.data.preparation.table import LabeledTable
from honest_tuning.data.preparation.target import EncodedTarget

N_SPLITS = 4
WORKLOADS = {
    "evaluate": (
        "rows",
        500,
        lambda n_samples: make_table_csv(n_samples, 10),
        lambda frame: evaluate("tree", frame, "target"),
        ["--target", "target"],
        ("evaluate", "evaluated=file"),
    ),
    "study": (
        "rows, 4 splits",
        500,
        lambda n_samples: make_table_csv(n_samples, 10),
        lambda frame: study(frame, "target", splits=N_SPLITS),
        ["--target", "target", "--splits", N_SPLITS],
        ("honest", "data=upload"),
    ),
    "metrics": (
        "rows",
        100_000,
        make_predictions_csv,
        lambda frame: binary_report(data=frame),
        [],
        ("classifier", "source=upload"),
    ),
    "audit": ("settings", 1_000, make_cv_results_csv, audit, [], ("audit", "audited=file")),
}
"""Size unit, base size, CSV generator, Python call, CLI options, and (page, query string)."""


async def _time_upload(port: int, page: tuple[str, str], content: bytes) -> float:
    async with StreamlitClient(port, *page) as client:
        start_time = time.perf_counter()
        await client.upload_file("input.csv", content)
        if client.has_widget("Start"):
            await client.click_button("Start")
        await client.wait_until_idle()
        assert client.chart_count
        return time.perf_counter() - start_time


def measure_scaling() -> Iterator[Measurement]:
    yield from _measure_interfaces()
    yield from _measure_tree_fits()


def _measure_tree_fits() -> Iterator[Measurement]:
    """Time plain tree fits, which are superlinear in `n_samples` through sorting and depth."""
    seconds = []
    for n_samples in (500, 5_000):
        frame = read_table(make_table_csv(n_samples, 10)).frame
        table = LabeledTable.from_frame(
            f"{n_samples:,} rows",
            frame.drop(columns="target"),
            EncodedTarget.from_binary_column(frame["target"]),
        )
        dataset = table.prepare().dataset
        tree = DecisionTreeClassifier(max_depth=12, random_state=0)
        seconds.append(min(time_call(tree.fit, dataset.X, dataset.y)[0] for _fit in range(9)))
        yield from measure_model_speedups(dataset, n_splits=2, model_keys=["tree"])
    name = "One plain tree of depth 12, on ten times the rows"
    yield Measurement(name, seconds[1] / seconds[0], "times as long")


def _measure_interfaces() -> Iterator[Measurement]:
    with start_warm_server() as server, tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "input.csv")
        for name, (unit, base_size, make_csv, call_api, options, page) in WORKLOADS.items():
            durations = []
            for size in (base_size, base_size, 10 * base_size):  # The first iteration is a warm-up.
                path.write_bytes(content := make_csv(size))
                durations.append(
                    (
                        time_call(call_api, read_table(path).frame)[0],
                        time_command(CLI_PATH, name, path, *options)[0],
                        asyncio.run(_time_upload(server.port, page, content)),
                    )
                )
            for interface, small_seconds, large_seconds in zip(
                ("API", "command", "page"), *durations[1:], strict=True
            ):
                label = f"`{name}` by {interface}, {base_size:,} {unit}, then ten times as many"
                yield Measurement(
                    label,
                    large_seconds / small_seconds,
                    "times as long",
                    detail=f"{small_seconds:.2f} s, then {large_seconds:.2f} s",
                )
