"""Load test: a whole class plays a round and a poll concurrently against a real server."""

import asyncio
import random
import statistics
import tempfile
import time
from collections.abc import Awaitable, Iterable, Iterator
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from streamlit.proto.WidgetStates_pb2 import WidgetState

from benchmarks.client import StreamlitClient
from benchmarks.measurement import Measurement
from honest_tuning.classroom.store import ClassroomStore
from honest_tuning.dashboard.views.classroom.store_client import (
    CLASS_REFRESH_SECONDS,
    IDLE_REFRESH_SECONDS,
)
from honest_tuning.model_selection.model_registry import TREE
from tests.support.server import Server

N_TRIALS = 5


class ClassroomClient(StreamlitClient):
    """A client that also submits forms and polls for changes, as the classroom pages do."""

    _refresh_fragment_id = ""

    async def submit_form(self, button_label: str, **fields: object) -> float:
        """Set `fields`, each named by a substring of its label, and send them with the click."""
        for label_part, value in fields.items():
            widget_type, widget = next(
                entry
                for label, entry in self._widgets.items()
                if label_part in label.replace("\\", "")
            )
            state = self._states[widget.id] = WidgetState(id=widget.id)
            if widget_type == "button_group":
                state.string_array_value.data.append(str(value))
            else:
                state.string_value = str(value)
        return await self.click_button(button_label)

    async def poll_once(self) -> None:
        request = {
            "page_script_hash": self._page_hash,
            "query_string": self.query,
            "fragment_id": self._refresh_fragment_id,
            "is_auto_rerun": True,
        }
        previous_state = self.elements, self._widgets
        await self._socket.send(BackMsg(rerun_script=request).SerializeToString())
        while not self._handle_message(await self._receive_message()):
            pass
        if not self.elements:  # Only the fragment ran, so the page is unchanged.
            self.elements, self._widgets = previous_state

    async def poll_until(self, done: asyncio.Event, interval_seconds: float) -> None:
        await asyncio.sleep(random.uniform(0, interval_seconds))
        while not done.is_set():
            await asyncio.gather(self.poll_once(), asyncio.sleep(interval_seconds))

    def has_metric(self, label: str) -> bool:
        return any(label in element.metric.label for element in self.elements)

    def _handle_message(self, message: ForwardMsg) -> bool:
        self._refresh_fragment_id = message.auto_rerun.fragment_id or self._refresh_fragment_id
        return super()._handle_message(message)


async def _submit_trials(
    student: ClassroomClient, candidate_indices: list[int], think_seconds: float
) -> list[float]:
    """Submit the trials, the first one twice, and lock the best. Return each click's latency."""
    clicks = [
        ("Try this setting", TREE.candidate_params[index])
        for index in (candidate_indices[0], *candidate_indices)
    ]
    latencies = []
    for button_label, fields in [*clicks, ("Lock in for good", {})]:
        if think_seconds:
            await asyncio.sleep(random.uniform(0, 2 * think_seconds))
            await student.poll_once()
        latencies.append(await student.submit_form(button_label, **fields))
    return latencies


async def _measure_reveal_latency(student: ClassroomClient, reveal_time: float) -> float:
    await asyncio.sleep(random.uniform(0, IDLE_REFRESH_SECONDS))
    await student.poll_once()
    assert student.has_metric("Your test")
    return time.perf_counter() - reveal_time


async def _run_poll(teacher: ClassroomClient, students: list[ClassroomClient]) -> None:
    """Student n votes n in the first stage and n + 1 in the second. Each vote is sent twice."""

    async def cast_vote(student: ClassroomClient, value: int) -> None:
        await student.poll_once()
        for _click in range(2):
            await student.submit_form("Vote", guess=value % 200)

    for stage_index, labels in enumerate((["Start the vote"], ["Close the vote", "Vote again"])):
        for label in labels:
            await teacher.click_button(label)
        await asyncio.gather(
            *(cast_vote(student, n + stage_index) for n, student in enumerate(students))
        )
    await teacher.wait_until_idle()
    await teacher.click_button("Close and show the answer")


async def _run_while_polling(
    task: Awaitable[Any], clients: Iterable[ClassroomClient], interval_seconds: float
) -> Any:
    done = asyncio.Event()
    async with asyncio.TaskGroup() as group:
        for client in clients:
            group.create_task(client.poll_until(done, interval_seconds))
        result = await task
        done.set()
    return result


async def _simulate_class(
    server: Server, home_directory: Path, student_count: int, think_seconds: float
) -> dict[str, float]:
    planned_indices = [
        random.Random(n).sample(range(len(TREE.candidate_params)), N_TRIALS)
        for n in range(student_count)
    ]
    async with AsyncExitStack() as connections:

        def connect_client(page: str, query: str = "") -> Awaitable[ClassroomClient]:
            return connections.enter_async_context(ClassroomClient(server.port, page, query))

        await (await connect_client("splits")).wait_until_idle()  # Excludes the server's warm-up.
        teacher = await connect_client("teach", f"tries={N_TRIALS}")
        await teacher.click_button("Open the round")
        store = ClassroomStore(home_directory / "rounds.sqlite3")
        code = store.get_teacher_round(parse_qs(teacher.query)["teacher"][0]).code
        observers = [teacher, await connect_client("projector", f"code={code}")]

        async def connect_student(index: int) -> ClassroomClient:
            """All students share one address. Every tenth first submits three incorrect codes."""
            if index % 10:
                return await connect_client("join", f"code={code}")
            student = await connect_client("join")
            for text in [*(f"{index}X{n}" for n in range(3)), code]:
                await student.submit_form("Continue", Code=text)
            return student

        students = await asyncio.gather(*map(connect_student, range(student_count)))
        join_latencies = await asyncio.gather(
            *(student.submit_form("Join", Nickname=n) for n, student in enumerate(students))
        )
        trials = asyncio.gather(
            *(
                _submit_trials(student, indices, think_seconds)
                for student, indices in zip(students, planned_indices, strict=True)
            )
        )
        latencies_by_student = await _run_while_polling(trials, observers, CLASS_REFRESH_SECONDS)
        reveal_time = time.perf_counter()
        await teacher.click_button("Reveal now")
        reveal_latencies = await asyncio.gather(
            *(_measure_reveal_latency(student, reveal_time) for student in students)
        )
        await _run_poll(teacher, students)

    expected_ballots = sorted((n % 200, (n + 1) % 200) for n in range(student_count))
    assert store.get_closed_ballots(code, 1) == expected_ballots
    stored_students = [result.student for result in store.get_results(code, 1).student_results]
    expected_trials = {(n, index) for n, indices in enumerate(planned_indices) for index in indices}
    stored_trials = [
        (int(student.nickname), trial.candidate_index)
        for student in stored_students
        for trial in student.trials
    ]
    locked_count = sum(student.locked_index is not None for student in stored_students)
    click_latencies = [latency for latencies in latencies_by_student for latency in latencies]
    return {
        "trial_count": len(stored_trials),
        "locked_count": locked_count,
        "lost_count": len(expected_trials - set(stored_trials)) + student_count - locked_count,
        "duplicate_count": len(stored_trials) - len(expected_trials & set(stored_trials)),
        "max_join_seconds": max(join_latencies),
        "p95_click_seconds": statistics.quantiles(click_latencies, n=20)[-1],
        "max_reveal_seconds": max(reveal_latencies),
    }


def measure_class_round() -> Iterator[Measurement]:
    """All students join simultaneously. `think_seconds` is their mean delay between clicks."""
    for student_count, think_seconds, description in (
        (100, 0, "all clicking without rest"),
        (300, 10, "a click in 10 s"),
    ):
        with (
            tempfile.TemporaryDirectory() as directory,
            Server(home_directory := Path(directory, "home")) as server,
        ):
            stats = asyncio.run(
                _simulate_class(server, home_directory, student_count, think_seconds)
            )
        detail = (
            "{lost_count} of {trial_count} tries and {locked_count} lock-ins lost, "
            "{duplicate_count} counted twice; slowest join {max_join_seconds:.1f} s, "
            "reveal {max_reveal_seconds:.1f} s"
        )
        assert not stats["lost_count"] + stats["duplicate_count"], stats
        name = f"A round of {student_count} students, {description}, p95"
        yield Measurement(
            name, stats["p95_click_seconds"] * 1000, "ms", detail=detail.format(**stats)
        )
