"""Receives uploads as memory allows, parses them in a worker, and stores them per browser.

An upload never reaches the disk or a shared cache, and is deleted soon after its browser leaves.
"""

import asyncio
import gc
import hashlib
import logging
import os
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa
from pebble import ProcessExpired
from starlette import types as asgi

from honest_tuning.dashboard.server import internals, workers
from honest_tuning.dashboard.server.resource_limits import get_resource_limits
from honest_tuning.data.files import Table, read_table
from honest_tuning.data.files.table import MEGABYTE
from honest_tuning.errors import InputError
from honest_tuning.i18n import Message

COOKIE_NAME = "uploads"
RETENTION_MINUTES = float(os.environ.get("HONEST_TUNING_UPLOAD_MINUTES", 5))
SMALL_FILE_BYTES = 2 * MEGABYTE
"""Files up to this size have their own queues, unless parsing exceeds the next two limits."""
SMALL_PARSE_TIMEOUT_SECONDS = 5
SMALL_PARSE_MAX_BYTES = 400 * MEGABYTE
PARSE_TIMEOUT_SECONDS = 90
RECEIVE_TIMEOUT_SECONDS = 30
UNCLAIMED_TIMEOUT_SECONDS = 60
MEMORY_FACTOR = 3
"""An upload's memory relative to its table: derived data takes about twice the table's size."""

type TableValidator = Callable[[pd.DataFrame], object]
"""Raises `InputError` for a table that the page cannot use."""

# Receiving

_reserved_bytes: dict[object, int] = {}
"""The size of each file that is being received or parsed."""
_received_at: dict[tuple[str, str], float] = {}


class UploadQueueMiddleware:
    """Delays reading an upload's request body until it fits into the `receive_bytes` budget."""

    def __init__(self, app: asgi.ASGIApp) -> None:
        self._app = app
        self._queue_locks = {is_small: asyncio.Lock() for is_small in (True, False)}

    async def __call__(self, scope: asgi.Scope, receive: asgi.Receive, send: asgi.Send) -> None:
        if scope.get("method") != "PUT" or internals.UPLOAD_PATH not in scope["path"]:
            await self._app(scope, receive, send)
            return
        limits = get_resource_limits()
        max_bytes = limits.file_limits.max_bytes + MEGABYTE
        n_bytes = int(dict(scope["headers"]).get(b"content-length", max_bytes))
        if n_bytes > max_bytes:
            await send({"type": "http.response.start", "status": 413})
            await send({"type": "http.response.body"})
            return
        is_small = n_bytes <= SMALL_FILE_BYTES
        budget = limits.receive_bytes + (10 * SMALL_FILE_BYTES if is_small else 0)
        async with self._queue_locks[is_small]:
            while (pending_bytes := _count_pending_bytes()) and pending_bytes + n_bytes > budget:
                await asyncio.sleep(0.2)

        async def receive_with_timeout() -> asgi.Message:
            try:
                return await asyncio.wait_for(receive(), RECEIVE_TIMEOUT_SECONDS)
            except TimeoutError:
                return {"type": "http.disconnect"}

        with _reserve_bytes(n_bytes):
            await self._app(scope, receive_with_timeout, send)


@contextmanager
def _reserve_bytes(n_bytes: int) -> Iterator[None]:
    _reserved_bytes[key := object()] = n_bytes
    try:
        yield
    finally:
        del _reserved_bytes[key]


def _count_pending_bytes() -> int:
    return sum(_reserved_bytes.copy().values()) + sum(internals.get_received_file_sizes().values())


def delete_unclaimed_files() -> None:
    """Delete received files that no page has claimed, which would block the queue indefinitely."""
    now, file_sizes = time.monotonic(), internals.get_received_file_sizes()
    for key in _received_at.keys() - file_sizes:
        del _received_at[key]
    for key in file_sizes:
        if now - _received_at.setdefault(key, now) > UNCLAIMED_TIMEOUT_SECONDS:
            internals.delete_received_file(*key)


# Parsing

_small_parse_lock, _parse_lock = threading.Lock(), threading.Lock()


def parse_file(content: bytes, file_name: str) -> Table:
    """Return the table in `content`, or raise `InputError` past the time or memory limit."""
    max_bytes = get_resource_limits().worker_bytes
    if len(content) <= SMALL_FILE_BYTES:
        small_max_bytes = min(SMALL_PARSE_MAX_BYTES, max_bytes)
        with suppress(TimeoutError, MemoryError), _small_parse_lock:
            return _parse_in_worker(
                content, file_name, SMALL_PARSE_TIMEOUT_SECONDS, small_max_bytes
            )
    try:
        with _parse_lock:
            return _parse_in_worker(content, file_name, PARSE_TIMEOUT_SECONDS, max_bytes)
    except TimeoutError:
        raise InputError(
            "Reading it takes over {seconds:n} seconds. Keep only the rows and columns you need.",
            seconds=PARSE_TIMEOUT_SECONDS,
        ) from None
    except MemoryError:
        raise InputError(
            "Reading it takes over {limit:n} MB of memory. Keep only the rows and columns you "
            "need, or save it as Parquet.",
            limit=max_bytes / MEGABYTE,
        ) from None


def _parse_in_worker(content: bytes, file_name: str, timeout: float, max_bytes: int) -> Table:
    reader = partial(read_table, limits=get_resource_limits().file_limits)
    try:
        return workers.run_in_worker(
            reader, content, file_name, timeout=timeout, max_memory_bytes=max_bytes
        )
    except ProcessExpired:
        raise InputError("It is damaged in a way that stopped the reader.") from None


# Storage


@dataclass(frozen=True, eq=False)
class Upload:
    table: Table
    fingerprint: str
    """A short hash of the content, for URLs. It only has to distinguish one user's files."""
    memory_bytes: int
    _cache: dict[object, tuple[tuple[Hashable, ...], Any]] = field(default_factory=dict)

    def compute_cached[Result](self, function: Callable[..., Result], *args: Hashable) -> Result:
        """Return `function(table, *args)`. Each function's last result is cached on the upload."""
        entry = self._cache.get(function)
        if entry is None or entry[0] != args:
            entry = self._cache[function] = args, function(self.table, *args)
        result: Result = entry[1]
        return result


@dataclass(eq=False)
class UploadStore:
    """One browser's uploads, and the sessions that prevent their expiry."""

    entries: dict[str, Upload | InputError | threading.Thread] = field(default_factory=dict)
    """By slot name: the upload, the error that rejected it, or the thread that is parsing it."""
    session_ids: set[str] = field(default_factory=set)

    def add_file(
        self, slot_name: str, content: bytes, file_name: str, validate: TableValidator
    ) -> None:
        """Start a thread that parses `content` and stores the outcome under `slot_name`."""
        self.entries[slot_name] = thread = threading.Thread(
            target=self._load_file, args=(slot_name, content, file_name, validate), daemon=True
        )
        thread.start()

    def remove_file(self, slot_name: str) -> None:
        self.entries.pop(slot_name, None)
        _needs_gc.set()

    def _load_file(
        self, slot_name: str, content: bytes, file_name: str, validate: TableValidator
    ) -> None:
        try:
            with _reserve_bytes(len(content)):
                table = parse_file(content, file_name)
            validate(table.frame)
            memory_bytes = MEMORY_FACTOR * int(table.frame.memory_usage(deep=True).sum())
            upload = Upload(table, hashlib.sha256(content).hexdigest()[:8], memory_bytes)
            with _stores_lock:
                _check_capacity(memory_bytes)
                self.entries[slot_name] = upload
            return
        except InputError as error:
            # The error itself is not stored, because its traceback references `content`.
            cause = Message(error.args[0], **error.values)
        except Exception:
            logging.getLogger(__name__).exception("An upload could not be parsed")
            cause = Message("It is damaged in a way that stopped the reader.")
        self.entries[slot_name] = InputError(
            "“{name}” was not read. {cause}", name=file_name, cause=cause
        )
        _needs_gc.set()


_stores_by_token: dict[str, UploadStore] = {}
_last_seen_by_session: dict[str, float] = {}
_stores_lock = threading.Lock()
_needs_gc = threading.Event()


def get_upload_store() -> UploadStore:
    """Return the current browser's store, and register the current session with it."""
    token = internals.get_cookie_token(COOKIE_NAME)
    assert token, "browsers without a token would share one store"
    with _stores_lock:
        store = _stores_by_token.setdefault(token, UploadStore())
        store.session_ids.add(internals.get_session_id())
    return store


def refresh_upload_expiry() -> None:
    """Register the current session, so that any open page retains the browser's uploads."""
    if internals.get_cookie_token(COOKIE_NAME) in _stores_by_token:
        get_upload_store()


def delete_expired_uploads() -> None:
    """Delete the uploads and downloads of sessions disconnected for `RETENTION_MINUTES`."""
    now = time.monotonic()
    with _stores_lock:
        session_ids = set(internals.get_sessions_with_downloads())
        session_ids.update(*(store.session_ids for store in _stores_by_token.values()))
        for session_id in session_ids:
            if internals.is_connected(session_id) or session_id not in _last_seen_by_session:
                _last_seen_by_session[session_id] = now
        expired_ids = [
            session_id
            for session_id, last_seen in _last_seen_by_session.items()
            if now - last_seen > 60 * RETENTION_MINUTES
        ]
        for session_id in expired_ids:
            del _last_seen_by_session[session_id]
        for token, store in list(_stores_by_token.items()):
            store.session_ids.difference_update(expired_ids)
            if not store.session_ids and _stores_by_token.pop(token).entries:
                store.entries.clear()
                _needs_gc.set()
    internals.delete_session_files(expired_ids)
    # A finished rerun's variables form reference cycles, which retain a deleted upload until a full
    # collection. That pauses every session, so it runs only after a deletion.
    if _needs_gc.is_set():
        _needs_gc.clear()
        gc.collect()
        pa.default_memory_pool().release_unused()


def _check_capacity(memory_bytes: int) -> None:
    """Raise `InputError` if `memory_bytes` exceeds the budget, 20% of which is for small tables."""
    used_bytes = sum(
        entry.memory_bytes
        for store in _stores_by_token.values()
        for entry in store.entries.copy().values()
        if isinstance(entry, Upload)
    )
    budget = get_resource_limits().upload_store_bytes
    if used_bytes + memory_bytes > budget * (1 if memory_bytes < budget / 100 else 0.8):
        raise InputError(
            "The server has no room for a table of this size beside the other uploads. Try again "
            "in a few minutes, or keep only the rows and columns you need."
        )
