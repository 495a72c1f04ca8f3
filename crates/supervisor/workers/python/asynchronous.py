"""Serves an asynchronous handler: each call is a task on one event loop."""

from __future__ import annotations

import asyncio
import contextvars
import socket
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import events
from .context import Context
from .errors import HandlerError
from .events import CALL, unfinished
from .loop import Timeouts, control_closed, in_thread, loop_after_loading, run_until
from .wire import (
    BACKLOG,
    FAILED,
    HEAD_END,
    LISTENER,
    StreamedResponse,
    call_and_length,
    whole_response,
)

if TYPE_CHECKING:
    from .answers import Stream
    from .function import Function


class Server:
    def __init__(self, function: Function, threads: int) -> None:
        self._loop = loop = loop_after_loading(function.is_concurrent, threads)
        timeouts = Timeouts(loop, function.timeout_ms)
        listening = loop.create_unix_server(
            lambda: _Connection(function, loop, timeouts),
            sock=socket.socket(fileno=LISTENER),
            backlog=BACKLOG,
        )
        self._server = loop.run_until_complete(listening)

    def serve(self) -> None:
        run_until(self._loop, control_closed(self._loop))


class _Connection(asyncio.Protocol):
    def __init__(
        self, function: Function, loop: asyncio.AbstractEventLoop, timeouts: Timeouts
    ) -> None:
        self._function = function
        self._loop = loop
        self._timeouts = timeouts
        self._is_lost = False
        # A request that is arriving in parts: what has come, and how much of its body has not.
        self._parts: list[bytes] = []
        self._missing = 0
        # The task whose handler is running and has not answered in full.
        self._answering: asyncio.Task[None] | None = None
        self._writable = asyncio.Event()
        self._writable.set()

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport

    def connection_lost(self, error: Exception | None) -> None:
        self._is_lost = True
        if self._answering:
            self._answering.cancel()
        if self._missing:
            call = call_and_length(self._parts[0].partition(HEAD_END)[0])[0]
            if isinstance(error, MemoryError):
                events.report(error, call)
            events.done(call)

    def eof_received(self) -> None:
        self._transport.abort()  # Closing would wait to write what nobody reads.

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    def data_received(self, data: bytes) -> None:
        if self._parts:
            self._parts.append(data)
            if len(data) < self._missing:
                self._missing -= len(data)
                return
            data = b"".join(self._parts)
            self._parts, self._missing = [], 0
        end = data.find(HEAD_END)
        if end < 0:
            self._parts = [data]
            return
        request = data[:end]
        call, length = call_and_length(request)
        if (missing := end + 4 + length - len(data)) > 0:
            self._parts, self._missing = [data], missing
            return
        function = self._function
        context = Context(function.name, function.timeout_ms, request, data[end + 4 :])
        self._task = self._loop.create_task(self._serve_call(call, request, context))
        self._timeouts.add(self._task)

    async def _serve_call(self, call: bytes, request: bytes, context: Context) -> None:
        CALL.set(call)
        function, task = self._function, self._task
        streamed, is_done = None, False
        # Only now: a task that is cancelled before it starts would never say that it is done.
        self._answering = task
        try:
            if self._is_lost:
                raise asyncio.CancelledError
            head, content = await function.call_async(context)
            if events.is_forked:
                events.exit_if_forked()
            if isinstance(content, bytes):
                response = whole_response(request, head, content, context._work is None)
                if context._work is None:
                    function.end(context)
                    is_done = not self._is_lost
                if unfinished:
                    events.flush(call)
                self._answering = None
                self._write(response)
            else:
                streamed = StreamedResponse(request, head)
                await self._stream(call, streamed, content)
        except BaseException as error:
            self._report(error, call, task)
            if not (streamed and streamed.is_finished):
                self._answering = None
                if not (streamed and streamed.is_started):
                    self._write(FAILED)
                elif not self._transport.is_closing():
                    self._transport.write_eof()  # A forked child would keep it from closing.
                    self._transport.close()

        if not context._is_over:
            await self._finish(call, context, task)
        self._timeouts.remove(task)
        if not is_done:
            events.done(call)

    async def _stream(self, call: bytes, response: StreamedResponse, stream: Stream) -> None:
        variables = contextvars.copy_context()
        try:
            while not response.is_finished:
                if stream.is_async:
                    data = response.encode(await stream.read_async())
                else:
                    data = response.encode(await self._run_blocking(stream.read, variables))
                if response.is_finished:
                    events.flush(call)
                    self._answering = None
                self._write(data)
                if not response.is_finished:
                    await self._writable.wait()
                    await asyncio.sleep(0)  # A stream that never waits must not stop the others.
        finally:
            if not stream.is_async:
                await self._run_blocking(stream.close, variables)
            elif hasattr(closing := stream.close(), "__await__"):
                await closing

    async def _finish(self, call: bytes, context: Context, task: asyncio.Task[None]) -> None:
        """Does what was given to `wait_until`, which may add more."""
        for work in context._work or ():
            try:
                if not context.get_remaining_time_in_millis():
                    getattr(work, "cancel", getattr(work, "close", list))()
                    continue
                if not hasattr(work, "__await__"):
                    work = await self._run_blocking(work, contextvars.copy_context())
                if hasattr(work, "__await__"):
                    await work
            except BaseException as error:
                self._report(error, call, task)
        try:
            events.exit_if_forked()
            self._function.end(context)
        except BaseException as error:
            events.report(error, call)

    async def _run_blocking(self, work: Callable[[], Any], variables: contextvars.Context) -> Any:
        return await in_thread(work, variables) if self._function.is_concurrent else work()

    def _write(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(data)

    def _report(self, error: BaseException, call: bytes, task: asyncio.Task[None]) -> None:
        if isinstance(error, asyncio.CancelledError):
            if self._is_lost:
                return
            if self._timeouts.has_passed(task):
                error = HandlerError("the call passed its timeout")
        events.report(error, call)
