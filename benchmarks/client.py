"""A headless client for Streamlit's websocket protocol, for a server on loopback."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import requests
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from streamlit.proto.WidgetStates_pb2 import WidgetState
from websockets.asyncio.client import connect

TIMEOUT_SECONDS = 120
_UPLOAD_EXECUTOR = ThreadPoolExecutor(20)
"""The server may queue an upload for a long time, so each upload blocks its own thread."""


class StreamlitClient:
    """One session, as an async context manager. Each action returns its duration in seconds."""

    def __init__(self, port: int, page: str = "", query: str = "") -> None:
        self.page, self.query = page, query
        self.elements: list[Any] = []
        """The elements of the last rerun."""
        self.has_pending_results = False
        """Whether the page requested an automatic rerun."""
        self._address = f"127.0.0.1:{port}"
        self._page_hash = ""
        self._session_id = ""
        self._widgets: dict[str, Any] = {}
        self._states: dict[str, WidgetState] = {}

    async def __aenter__(self) -> Self:
        self._socket = await connect(
            f"ws://{self._address}/_stcore/stream", max_size=None, ping_interval=None, proxy=None
        )
        await self.rerun()
        return self

    async def __aexit__(self, *_error: object) -> None:
        await self._socket.close()

    async def set_widget(self, label: str, value: float | str) -> float:
        """Set the widget `label` and rerun. For a selection, `value` is an option's label."""
        element_type, widget = self._widgets[label]
        state = self._states[widget.id] = WidgetState(id=widget.id)
        if element_type == "slider" and not widget.options:
            state.double_array_value.data.append(float(value))
        elif element_type in ("slider", "button_group"):
            state.string_array_value.data.append(str(value))
        else:
            state.string_value = str(value)
        return await self.rerun()

    async def click_button(self, label: str) -> float:
        return await self.rerun(WidgetState(id=self._widgets[label][1].id, trigger_value=True))

    async def upload_file(self, name: str, content: bytes) -> float:
        """Send `content` to the page's file uploader, and rerun."""
        start_time = time.perf_counter()
        request = BackMsg(file_urls_request={"file_names": [name], "session_id": self._session_id})
        await self._socket.send(request.SerializeToString())
        while not (reply := await self._receive_message()).HasField("file_urls_response"):
            pass
        urls = reply.file_urls_response.file_urls[0]
        await asyncio.wrap_future(
            _UPLOAD_EXECUTOR.submit(self._put_file, urls.upload_url, name, content)
        )
        widget = next(
            element
            for element_type, element in self._widgets.values()
            if element_type == "file_uploader"
        )
        file_info = {"name": name, "size": len(content), "file_id": urls.file_id, "file_urls": urls}
        self._states[widget.id] = WidgetState(
            id=widget.id, file_uploader_state_value={"uploaded_file_info": [file_info]}
        )
        await self.rerun()
        return time.perf_counter() - start_time

    async def wait_until_idle(self, poll_interval: float = 1) -> None:
        """Rerun every `poll_interval` seconds, as a browser does, until no results are pending."""
        async with asyncio.timeout(10 * TIMEOUT_SECONDS):
            while self.has_pending_results:
                await asyncio.sleep(poll_interval)
                await self.rerun()

    def get_slider_values(self, label: str) -> list[float] | list[str]:
        slider = self._widgets[label][1]
        steps = range(round((slider.max - slider.min) / slider.step) + 1)
        return list(slider.options) or [slider.min + step * slider.step for step in steps]

    def has_widget(self, label: str) -> bool:
        return label in self._widgets

    @property
    def chart_count(self) -> int:
        return sum(element.HasField("vega_lite_chart") for element in self.elements)

    async def rerun(self, *triggers: WidgetState) -> float:
        request = BackMsg(
            rerun_script={
                "page_name": self.page,
                "page_script_hash": self._page_hash,
                "query_string": self.query,
                "widget_states": {"widgets": [*self._states.values(), *triggers]},
            }
        )
        start_time = time.perf_counter()
        await self._socket.send(request.SerializeToString())
        while not self._handle_message(await self._receive_message()):
            pass
        return time.perf_counter() - start_time

    def _handle_message(self, message: ForwardMsg) -> bool:
        """Update the client's state from `message`, and return whether the rerun has finished."""
        match message.WhichOneof("type"):
            case "new_session":
                self._session_id = message.new_session.initialize.session_id
                self.elements, self._widgets, self.has_pending_results = [], {}, False
            case "navigation":
                self._page_hash = message.navigation.page_script_hash
            case "page_info_changed":
                self.query = message.page_info_changed.query_string
            case "page_config_changed":
                self.has_pending_results |= message.page_config_changed.run_every > 0
            case "delta" if element_type := message.delta.new_element.WhichOneof("type"):
                self.elements.append(message.delta.new_element)
                element = getattr(message.delta.new_element, element_type)
                if element_type == "exception":
                    raise RuntimeError(
                        f"Page {self.page!r} with query {self.query!r} raised an exception."
                    )
                if getattr(element, "id", "") and hasattr(element, "label"):
                    self._widgets[element.label] = element_type, element
            case "script_finished":
                return bool(message.script_finished != ForwardMsg.FINISHED_EARLY_FOR_RERUN)
        return False

    async def _receive_message(self) -> ForwardMsg:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            return ForwardMsg.FromString(await self._socket.recv(decode=False))

    def _put_file(self, path: str, name: str, content: bytes) -> None:
        with requests.Session() as http_session:
            http_session.get(f"http://{self._address}/_stcore/health")
            headers = {"X-Xsrftoken": http_session.cookies["_streamlit_xsrf"]}
            url = f"http://{self._address}{path}"
            http_session.put(
                url, files={"file": (name, content)}, headers=headers
            ).raise_for_status()
