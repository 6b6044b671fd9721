import asyncio
from dataclasses import replace

import pytest

from honest_tuning.dashboard.server import internals, resource_limits, upload_store, workers
from honest_tuning.dashboard.server.resource_limits import (
    IDLE_MEGABYTES,
    ResourceLimits,
    get_resource_limits,
)
from honest_tuning.data.files.table import MEGABYTE
from honest_tuning.errors import InputError
from tests.support.pages import AppDriver
from tests.support.scripted import crash_process, exceed_memory_limit, exceed_timeout


@pytest.mark.parametrize(
    ("reader", "expected_message"),
    [
        (exceed_memory_limit, "over 100 MB of memory"),
        (exceed_timeout, "over 2 seconds"),
        (crash_process, "stopped the reader"),
    ],
)
def test_a_failed_reader_raises_input_error_and_the_next_file_is_parsed(
    monkeypatch, reader, expected_message
):
    workers.run_in_worker(int)
    limits = replace(get_resource_limits(), worker_bytes=100 * MEGABYTE)
    with monkeypatch.context() as patch:
        patch.setattr(upload_store, "read_table", reader)
        patch.setattr(upload_store, "get_resource_limits", lambda: limits)
        patch.setattr(upload_store, "SMALL_PARSE_TIMEOUT_SECONDS", 1)
        patch.setattr(upload_store, "PARSE_TIMEOUT_SECONDS", 2 if reader is exceed_timeout else 90)
        with pytest.raises(InputError, match=expected_message):
            upload_store.parse_file(b"a,b\n1,2\n", "x.csv")
    assert upload_store.parse_file(b"a,b\n1,2\n", "x.csv").frame.shape == (1, 2)


def test_a_worker_preloads_scikit_learn_but_not_streamlit():
    module_names = workers.run_in_worker(eval, "list(__import__('sys').modules)")
    assert "sklearn" in module_names or not workers.CAN_FORK
    assert "streamlit" not in module_names


def test_large_uploads_are_queued_and_a_small_one_is_not(monkeypatch):
    limits = ResourceLimits.from_hardware(3_700, 2)
    monkeypatch.setattr(upload_store, "get_resource_limits", lambda: limits)
    monkeypatch.setattr(internals, "get_received_file_sizes", dict)

    async def send_uploads():
        admitted_sizes, unblocked = [], asyncio.Event()

        async def handle_request(scope, _receive, _send):
            admitted_sizes.append(int(scope["headers"][0][1]) // MEGABYTE)
            await unblocked.wait()

        def start_upload(megabytes):
            headers = [(b"content-length", b"%d" % (megabytes * MEGABYTE))]
            scope = {"method": "PUT", "path": "/lab/_stcore/upload_file/a/b", "headers": headers}
            return asyncio.create_task(middleware(scope, None, None))

        middleware = upload_store.UploadQueueMiddleware(handle_request)
        tasks = [start_upload(megabytes) for megabytes in (197, 196, 195, 194, 1)]
        await asyncio.sleep(0.05)
        initial_sizes = list(admitted_sizes)
        unblocked.set()
        await asyncio.gather(*tasks)
        return initial_sizes, admitted_sizes

    assert asyncio.run(send_uploads()) == ([197, 196, 1], [197, 196, 1, 195, 194])


def test_an_upload_over_the_store_budget_is_rejected_until_another_is_removed(monkeypatch):
    limits = replace(get_resource_limits(), upload_store_bytes=10_000)
    monkeypatch.setattr(upload_store, "_stores_by_token", {})
    monkeypatch.setattr(upload_store, "get_resource_limits", lambda: limits)
    content = b"label,score\n" + b"0,0.25\n1,0.75\n" * 40
    first_session = AppDriver("classifier", source="upload").upload_file(content)
    second_session = AppDriver("classifier", source="upload").upload_file(content)
    assert first_session.metrics
    assert "no room for a table of this size" in second_session.text
    first_session.click_button("Remove")
    assert second_session.upload_file(content).metrics


@pytest.mark.parametrize("megabytes", [690, 1_024, 2_700, 3_700, 16_000])
def test_the_memory_budgets_sum_to_less_than_the_available_memory(megabytes):
    limits = ResourceLimits.from_hardware(megabytes, 16)
    total_bytes = (
        limits.receive_bytes
        + limits.worker_bytes
        + limits.upload_store_bytes
        + limits.result_store_bytes
    )
    assert IDLE_MEGABYTES * MEGABYTE + total_bytes < megabytes * MEGABYTE
    assert 6 * limits.file_limits.max_bytes < limits.worker_bytes
    assert (limits.n_workers == 1) == (megabytes == 690)


def test_a_cgroup_limit_overrides_the_physical_memory(monkeypatch, tmp_path):
    paths = [tmp_path / name for name in ("unlimited", "limited", "missing")]
    paths[0].write_text("max\n")
    paths[1].write_text(f"{690 * MEGABYTE}\n")
    monkeypatch.setattr(resource_limits, "_CGROUP_LIMIT_PATHS", paths)
    assert get_resource_limits.__wrapped__().file_limits.megabytes == 15
