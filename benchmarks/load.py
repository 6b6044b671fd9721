"""Load tests of a real server on loopback. Each is bounded in client count and duration."""

import asyncio
import random
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from itertools import cycle, islice, product
from pathlib import Path

import numpy as np
import psutil

from benchmarks.client import StreamlitClient
from benchmarks.inputs import make_predictions_csv, make_table_csv
from benchmarks.measurement import Measurement
from honest_tuning.data.builtin import BUILTIN_LOADERS
from honest_tuning.model_selection.model_registry import LESSON_MODELS
from tests.support.server import Server

BUDGETS = [4, 9, 16, 25, 36, 49, 64, 81, 100, 110]
PAGE_INTERACTIONS = [
    ("", "", "Budget", BUDGETS),
    ("splits", "", "Splits", range(5, 51)),
    ("seeds", "", "Seeds tried", range(1, 21)),
    ("honest", "", "Outer fold", range(1, 6)),
    ("luck", "", "Settings compared", [10, 20, 30, 50, 100, 200]),
    ("remedies", "guess=50", "Data sets", range(5, 51, 5)),
    ("classifier", "", "Threshold", None),
    ("intervals", "", "Data sets", range(5, 41, 5)),
    ("leaks", "", "Data sets", range(5, 51, 5)),
]
"""Page, query string, widget label and values. `None` means all values of the slider."""


@contextmanager
def start_cold_server() -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as directory, Server(Path(directory, "home")) as server:
        yield server


@contextmanager
def start_warm_server() -> Iterator[Server]:
    """Yield a server that has cached the default results of each page in `PAGE_INTERACTIONS`."""

    async def open_all_pages(port: int) -> None:
        for page, query, _label, _values in PAGE_INTERACTIONS:
            async with StreamlitClient(port, page, query) as client:
                await client.wait_until_idle()

    with start_cold_server() as server:
        asyncio.run(open_all_pages(server.port))
        yield server


def measure_memory_mb(server: Server) -> float:
    """Return the memory of the server and its workers: PSS if available, otherwise RSS."""
    root, total = psutil.Process(server.process.pid), 0
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.Error):
            memory = process.memory_full_info()
            total += getattr(memory, "pss", memory.rss)
    return total / 1e6


@asynccontextmanager
async def _connect_clients(
    port: int, n_clients: int, n_pages: int
) -> AsyncIterator[list[StreamlitClient]]:
    async with AsyncExitStack() as stack:
        locations = (PAGE_INTERACTIONS[index % n_pages][:2] for index in range(n_clients))
        yield [
            await stack.enter_async_context(StreamlitClient(port, *location))
            for location in locations
        ]


async def _measure_p95_latency(clients: list[StreamlitClient], duration: float) -> float:
    """Return the 95th percentile of latency in ms, while each client sets a widget every 5 s."""
    rng, latencies = random.Random(0), []
    deadline = time.monotonic() + duration

    async def run_client(index: int, client: StreamlitClient) -> None:
        _page, _query, label, values = PAGE_INTERACTIONS[index % len(PAGE_INTERACTIONS)]
        next_time = time.monotonic() + rng.uniform(0, 5)
        while next_time < deadline:
            await asyncio.sleep(next_time - time.monotonic())
            value = rng.choice(values or client.get_slider_values(label))
            latencies.append(await client.set_widget(label, value))
            next_time += 5

    await asyncio.gather(*(run_client(index, client) for index, client in enumerate(clients)))
    return float(np.percentile(latencies, 95)) * 1000


async def _run_large_upload(port: int, content: bytes, started_event: asyncio.Event) -> None:
    async with StreamlitClient(port, "splits", "data=upload") as client:
        await client.upload_file("large.csv", content)
        await client.click_button("Start")
        started_event.set()
        await client.wait_until_idle()


async def _run_class_load(server: Server) -> list[Measurement]:
    async with _connect_clients(server.port, 30, n_pages=1) as clients:
        max_latencies = [
            max(await asyncio.gather(*(client.set_widget("Budget", budget) for client in clients)))
            for budget in (16, 36, 64)
        ]

        async def request_split(client: StreamlitClient, split: int) -> None:
            await client.set_widget("Split", split)
            await client.wait_until_idle()
            assert client.chart_count

        start_time = time.perf_counter()
        await asyncio.gather(
            *(request_split(client, split) for split, client in enumerate(clients, 100))
        )
        new_split_seconds = time.perf_counter() - start_time

    content = make_table_csv(50_000, 100)
    async with _connect_clients(server.port, 200, n_pages=len(PAGE_INTERACTIONS)) as clients:
        baseline_p95 = await _measure_p95_latency(clients, 40)
        memory = measure_memory_mb(server)
        upload_task = asyncio.create_task(
            _run_large_upload(server.port, content, started_event := asyncio.Event())
        )
        p95_during_upload = await _measure_p95_latency(clients, 40)
        assert started_event.is_set()
        assert not upload_task.done()
        upload_task.cancel()
    detail = f"{p95_during_upload:.0f} ms, from the upload of 50,000 × 100 onwards"
    return [
        Measurement(
            "30 students move a slider at once, slowest", np.median(max_latencies), "s", 1.5, 0.7
        ),
        Measurement(
            "30 students each ask for a new split, slowest", new_split_seconds, "s", 1.5, 0.8
        ),
        Measurement(
            "200 students on mixed pages, a move every 5 s, p95", baseline_p95, "ms", 250, 150
        ),
        Measurement(
            "… while one visitor runs a large upload",
            p95_during_upload / baseline_p95,
            "times that",
            2,
            1.1,
            detail,
        ),
        Measurement("Memory of server and workers with 200 students", memory, "MB", 850, 600),
    ]


def measure_uncached_splits() -> list[Measurement]:
    async def time_splits_page(port: int) -> float:
        start_time = time.perf_counter()
        async with StreamlitClient(port, "splits", "splits=200&data=diabetes") as client:
            await client.wait_until_idle()
        return time.perf_counter() - start_time

    async def time_leaks_redraw(port: int) -> float:
        async with StreamlitClient(port, "leaks", "noise=100") as client:
            return max([await client.click_button("Draw again") for _draw in range(4)])

    with start_warm_server() as server:
        splits_seconds = asyncio.run(time_splits_page(server.port))
        leaks_seconds = asyncio.run(time_leaks_redraw(server.port))
    return [
        Measurement("`/splits`, 200 new splits", splits_seconds, "s", 5, 2),
        Measurement("`/leaks`, first result on new tables", leaks_seconds, "s", 1),
    ]


def measure_class_load() -> list[Measurement]:
    with start_warm_server() as server:
        return asyncio.run(_run_class_load(server))


def measure_saturated_queue() -> list[Measurement]:
    """Time new sessions while 30 clients each request 200 uncached splits, across all configs."""

    async def run_scenario(port: int) -> list[Measurement]:
        async with AsyncExitStack() as stack:
            combinations = islice(cycle(product(LESSON_MODELS, BUILTIN_LOADERS)), 30)
            queries = (f"splits=200&model={model}&data={data}" for model, data in combinations)
            connections = (
                stack.enter_async_context(StreamlitClient(port, "splits", query))
                for query in queries
            )
            pending_tasks = [
                asyncio.create_task(client.wait_until_idle())
                for client in await asyncio.gather(*connections)
            ]
            chart_latencies, round_latencies = [], []
            for split in range(190, 195):
                start_time = time.perf_counter()
                async with StreamlitClient(port, "", f"split={split}") as new_client:
                    await new_client.wait_until_idle()
                    assert new_client.chart_count
                chart_latencies.append(time.perf_counter() - start_time)
                async with StreamlitClient(port, "teach") as teacher:
                    round_latencies.append(await teacher.click_button("Open the round"))
                    assert "teacher=" in teacher.query
            assert not all(task.done() for task in pending_tasks)
            for task in pending_tasks:
                task.cancel()
        return [
            Measurement(
                "Beside 30 students who want 200 splits: a round opens",
                max(round_latencies),
                "s",
                3,
            ),
            Measurement(
                "… and a newcomer's chart of a new split appears", max(chart_latencies), "s", 5
            ),
        ]

    with start_cold_server() as server:
        return asyncio.run(run_scenario(server.port))


def measure_large_uploads() -> list[Measurement]:
    """Measure ten concurrent uploads at the size limit, and the latency of a small upload."""
    content = make_predictions_csv(9_450_000)

    async def upload_large_file(stack: AsyncExitStack, port: int) -> bool:
        client = await stack.enter_async_context(
            StreamlitClient(port, "classifier", "source=upload")
        )
        await client.upload_file("large.csv", content)
        assert client.has_widget("Remove") or "no room" in str(client.elements), client.elements
        return client.has_widget("Remove")

    async def run_scenario(server: Server) -> list[Measurement]:
        async with AsyncExitStack() as stack:
            large_uploads = asyncio.gather(
                *(upload_large_file(stack, server.port) for _index in range(10))
            )
            peak_mb, max_latency = 0.0, 0.0

            async def upload_small_files() -> None:
                nonlocal max_latency
                while not large_uploads.done():
                    async with StreamlitClient(
                        server.port, "classifier", "source=upload"
                    ) as client:
                        latency = await client.upload_file("small.csv", make_predictions_csv(1_000))
                        max_latency = max(max_latency, latency)
                        assert client.chart_count
                    await asyncio.sleep(3)

            small_upload_task = asyncio.create_task(upload_small_files())
            while not large_uploads.done():
                peak_mb = max(peak_mb, await asyncio.to_thread(measure_memory_mb, server))
            await small_upload_task
            detail = f"{sum(await large_uploads)} kept, the others told why not"
        name = f"Peak memory while ten visitors upload {len(content) / 2**20:.0f} MB each"
        return [
            Measurement(name, peak_mb, "MB", 4000, detail=detail),
            Measurement("… a small upload meanwhile, slowest", max_latency, "s"),
        ]

    with start_warm_server() as server:
        return asyncio.run(run_scenario(server))


def measure_remedies_page() -> list[Measurement]:
    """Time the remedies page, opened as soon as a server with an empty cache has started."""

    async def run_scenario(port: int) -> tuple[float, float]:
        start_time = time.perf_counter()
        async with StreamlitClient(port, "remedies", "guess=50") as client:
            while not client.chart_count:
                await asyncio.sleep(1)
                await client.rerun()
            first_chart_seconds = time.perf_counter() - start_time
            await client.wait_until_idle()
        return first_chart_seconds, time.perf_counter() - start_time

    with start_cold_server() as server:
        first_chart_seconds, total_seconds = asyncio.run(run_scenario(server.port))
    return [
        Measurement(
            "*Which estimate can I trust?*, empty cache, first results", first_chart_seconds, "s", 3
        ),
        Measurement("… finished", total_seconds, "s", 30),
    ]


def measure_memory_growth(minutes: float = 15) -> list[Measurement]:
    """Run a soak test, in which clients repeatedly connect, upload and disconnect."""

    async def upload_table(port: int, seed: int) -> None:
        async with StreamlitClient(port, "", "data=upload&model=knn") as client:
            await client.upload_file("table.csv", make_table_csv(1_000, 30, seed))
            await client.wait_until_idle()

    async def upload_predictions(port: int, seed: int) -> None:
        async with StreamlitClient(port, "classifier", "source=upload") as client:
            await client.upload_file("predictions.csv", make_predictions_csv(100_000, seed))

    async def browse_pages(port: int, seed: int) -> None:
        n_pages = len(PAGE_INTERACTIONS)
        async with _connect_clients(port, n_pages, n_pages) as clients:
            await clients[0].set_widget("Split", seed % 50)

    async def sample_memory(server: Server) -> tuple[list[float], int]:
        memory_samples, deadline = [], time.monotonic() + 60 * minutes
        while time.monotonic() < deadline:
            seed = len(memory_samples)
            await asyncio.gather(
                upload_table(server.port, seed),
                upload_predictions(server.port, seed),
                browse_pages(server.port, seed),
                asyncio.sleep(2),
            )
            memory_samples.append(measure_memory_mb(server))
        return memory_samples, len(memory_samples) * (2 + len(PAGE_INTERACTIONS))

    with start_warm_server() as server:
        memory_samples, session_count = asyncio.run(sample_memory(server))
    medians = [np.median(part) for part in np.array_split(memory_samples, 3)]
    name = f"Memory growth in the last third of {minutes:g} minutes of visits"
    formatted_medians = ", ".join(f"{median:.0f}" for median in medians)
    detail = f"{session_count:,} visitors; by thirds {formatted_medians} MB"
    return [Measurement(name, medians[2] - medians[1], "MB", detail=detail)]
