"""The worker's events, and the `sys.stdout` that gives each line to the call that printed it."""

from __future__ import annotations

import io
import os
import select
import sys
from _thread import get_ident
from contextvars import ContextVar

from .errors import explain, is_fatal
from .modules import when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from _typeshed import ReadableBuffer

MAX_TEXT = 3968  # With its header, an event is within the 4,096 bytes that a pipe keeps whole.
PROVIDED = {"flask", "werkzeug", "requests", "redis", "httplib2", "dateutil", "gevent", "uvicorn"}

CALL: ContextVar[bytes | None] = ContextVar("call", default=None)

# For errors; set before the function loads.
root = ""
memory_mb = 0

is_forked = False
# Lines that have no end yet, by thread and call.
unfinished: dict[tuple[int, bytes | None], bytes] = {}

_mark = os.environ.pop("CONSOLE_MARK").encode()
_pipe = os.dup(1)  # The function may redirect descriptor 1.
_streams: list[object] = []


def send(kind: bytes, call: bytes | None = None, text: bytes = b"") -> None:
    while len(text) > MAX_TEXT:
        end = MAX_TEXT
        while end > MAX_TEXT - 3 and text[end] & 0xC0 == 0x80:  # Within a character.
            end -= 1
        send(kind, call, text[:end])
        text = memoryview(text)[end:]  # type: ignore[assignment]
    _write(b"\0%b %b %b %d\n%b" % (_mark, kind, call or b"-", len(text), text))


def done(call: bytes) -> None:
    if unfinished:
        flush(call)
    send(b"done", call)


def all_done(calls: list[bytes]) -> None:
    """The same for several calls, whose logs are flushed, in few writes."""
    data = b""
    for call in calls:
        if len(data) > MAX_TEXT:
            _write(data)
            data = b""
        data += b"\0%b done %b 0\n" % (_mark, call)
    _write(data)


def report(error: BaseException, call: bytes | None = None) -> None:
    """Says that a call failed, or loading did."""
    flush(call)
    exit_if_forked(error)
    message, trace = explain(error, root)
    if isinstance(error, MemoryError):
        message = f"the function ran out of memory: its limit is {memory_mb} MB"
    elif isinstance(error, ModuleNotFoundError) and error.name in PROVIDED:
        message += (
            ": add it to requirements.txt, or with the local engine run `fission-console setup`"
        )
    if call and is_fatal(error):
        send(b"retire")
    if trace:
        send(b"trace", call, trace.encode())
    send(b"error", call, message.encode()[:MAX_TEXT].decode(errors="ignore").encode())


def exit_if_forked(error: BaseException | None = None) -> None:
    """A forked child that comes back from the function's code must not answer, or take calls."""
    if is_forked:
        flush(None)
        code = error.code if isinstance(error, SystemExit) else error
        os._exit(code if isinstance(code, int) else int(code is not None))


def flush(call: bytes | None) -> None:
    thread = get_ident()
    for key in list(unfinished):
        if (key[0] == thread or key[1] == call) and (text := unfinished.pop(key, None)):
            _log(key[1], text)


def capture_output() -> None:
    def stream(descriptor: int) -> Any:
        text = io.TextIOWrapper(_Log(descriptor), "utf-8", "backslashreplace", write_through=True)
        text.mode = "w"  # type: ignore[misc]
        _streams.append(text)  # One that is collected closes the buffer, which others may wrap.
        return text

    sys.stdout = sys.__stdout__ = stream(1)  # type: ignore[misc]
    sys.stderr = sys.__stderr__ = stream(2)  # type: ignore[misc]
    os.register_at_fork(after_in_child=_note_fork)
    when_imported("threading", _follow_threads)
    when_imported("concurrent.futures.thread", _follow_executors)


class _Log(io.RawIOBase):
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self.name = "<stdout>" if descriptor == 1 else "<stderr>"

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def write(self, data: ReadableBuffer) -> int:
        chunk, call = bytes(data), current_call()
        key = get_ident(), call
        text = unfinished.pop(key, b"") + chunk
        # By the line, so that what a call printed survives its being killed.
        if b"\n" in chunk or len(text) > MAX_TEXT:
            _log(call, text)
        elif text:
            unfinished[key] = text
        return len(chunk)

    def flush(self) -> None:
        if unfinished:
            flush(current_call())


def current_call() -> bytes | None:
    if is_forked:
        return None  # A pool's process serves many calls.
    if (call := CALL.get()) is not None:
        return call or None
    current_thread = getattr(sys.modules.get("threading"), "current_thread", None)
    return current_thread and getattr(current_thread(), "_console_call", None)


def _log(call: bytes | None, text: bytes) -> None:
    if call:
        send(b"log", call, text)
    else:
        _write(text)


def _write(data: bytes) -> None:
    while data:
        try:
            data = data[os.write(_pipe, data) :]
        except BlockingIOError:  # A child process has made the pipe non-blocking.
            select.select([], [_pipe], [])


def _note_fork() -> None:
    global is_forked
    is_forked = True
    unfinished.clear()


def _follow_threads() -> None:
    """A thread prints for the call that started it."""
    from threading import Thread

    start = Thread.start

    def start_for_call(self: Any) -> None:
        self._console_call = current_call()
        start(self)

    Thread.start = start_for_call  # type: ignore[method-assign]


def _follow_executors() -> None:
    """A pool's thread outlives the call that started it, so it prints for each task's call."""
    pool = sys.modules["concurrent.futures.thread"].ThreadPoolExecutor
    submit = pool.submit

    def run(call: bytes | None, task: Callable[..., object], /, *args: Any, **named: Any) -> object:
        CALL.set(call or b"")
        return task(*args, **named)

    def submit_for_call(self: Any, task: Any, /, *args: Any, **named: Any) -> Any:
        # A subclass may send its tasks elsewhere, as the pool of interpreters does.
        if type(self) is not pool:
            return submit(self, task, *args, **named)
        return submit(self, run, current_call(), task, *args, **named)

    pool.submit = submit_for_call
