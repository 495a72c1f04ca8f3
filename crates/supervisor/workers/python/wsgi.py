"""Runs a WSGI application as an ASGI one, on a bounded pool of threads.

A sized response crosses between the loop and a thread once each way. The usual bridges cross for
each message, and go on reading a stream whose caller has left.
"""

from __future__ import annotations

import asyncio
import contextvars
import io
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from .environ import make_environ
from .errors import HandlerError
from .loop import outlast, wait_from_thread

if TYPE_CHECKING:
    from .asgi import Message, Receive, Send

# This much of a sized body is read before the application starts, and the rest as it asks.
READ_AHEAD = 65536


class WsgiBridge:
    takes_bare_path = True

    def __init__(self, application: Any, max_threads: int) -> None:
        self._application = application
        self._max_threads = max_threads
        self._queue: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._threads = self._calls = 0

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        headers = [(name.decode(), value.decode("latin-1")) for name, value in scope["headers"]]
        path = scope["raw_path"].decode("latin-1")
        environ = make_environ(scope["method"], path, scope["query_string"], headers)
        await _add_body(environ, receive)

        exchange, variables = _Exchange(send), contextvars.copy_context()
        if self._threads <= self._calls and self._threads < self._max_threads:
            self._add_thread()
        self._calls += 1
        self._queue.put(lambda: variables.run(exchange.run, self._application, environ))
        try:
            await exchange.wait()
        finally:
            self._calls -= 1

    def _add_thread(self) -> None:
        def work() -> None:
            while True:
                self._queue.get()()

        try:
            threading.Thread(target=work, daemon=True).start()
            self._threads += 1
        except RuntimeError:  # At the limit of threads or memory, those that run carry on.
            if not self._threads:
                raise


class _Exchange:
    """One call. `wait` runs on the loop and `run` on a thread."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._loop = asyncio.get_running_loop()
        self._claim = threading.Lock()  # Taken by the thread to run, or by a timeout to skip.
        self._is_cancelled = False
        self._start: Message | None = None
        self._is_start_sent = False
        self._left: int | None = None  # Of the declared length.
        # The last chunk is the loop's to send, while the thread goes on to `close`.
        self._last_chunk: asyncio.Future[bytes | None] = self._loop.create_future()
        self._is_answered = False
        self._end: asyncio.Future[BaseException | None] = self._loop.create_future()

    async def wait(self) -> None:
        try:
            if (chunk := await self._last_chunk) is not None:
                await self._send_chunk(chunk, False)
            error = self._end.result() if self._end.done() else await asyncio.shield(self._end)
        except BaseException:
            self._is_cancelled = True
            if not self._claim.acquire(blocking=False):
                await outlast(self._end)
            raise
        if error:
            raise error

    def run(self, application: Any, environ: dict[str, Any]) -> None:
        if not self._claim.acquire(blocking=False):
            return
        failure = None
        try:
            chunks = application(environ, self._start_response)
            try:
                for chunk in chunks:
                    self._write(chunk)
                self._write(b"", is_last=True)
            finally:
                if hasattr(chunks, "close"):
                    chunks.close()
        except BaseException as error:
            failure = error
        self._loop.call_soon_threadsafe(self._finish, failure)

    def _start_response(
        self, status: str, headers: list[tuple[str, str]], exc_info: Any = None
    ) -> Callable[[bytes], None]:
        if exc_info and (self._is_start_sent or self._is_answered):
            raise exc_info[1].with_traceback(exc_info[2])
        encoded = [
            (name.lower().encode(), value.strip().encode("latin-1")) for name, value in headers
        ]
        self._start = {"type": "http.response.start", "status": int(status[:3]), "headers": encoded}
        length = dict(encoded).get(b"content-length")
        self._left = None if length is None else int(length)
        return self._write

    def _write(self, chunk: bytes, is_last: bool = False) -> None:
        if not isinstance(chunk, bytes):
            raise HandlerError(f"a WSGI body must be bytes, and it has {type(chunk).__name__}")
        if self._is_cancelled:
            raise BrokenPipeError("the call is over")
        if self._is_answered or not (chunk or is_last):
            return
        if not self._start:
            raise HandlerError("the application did not call start_response")
        if self._left is not None:
            self._left -= len(chunk)
            is_last = is_last or self._left <= 0
        if is_last:
            self._is_answered = True
            self._loop.call_soon_threadsafe(self._answer, chunk)
        else:
            wait_from_thread(self._send_chunk(chunk, True), self._loop)

    async def _send_chunk(self, chunk: bytes, more: bool) -> None:
        if self._start and not self._is_start_sent:
            self._is_start_sent = True
            await self._send(self._start)
        await self._send({"type": "http.response.body", "body": chunk, "more_body": more})

    def _answer(self, chunk: bytes | None) -> None:
        if not self._last_chunk.done():
            self._last_chunk.set_result(chunk)

    def _finish(self, failure: BaseException | None) -> None:
        self._answer(None)
        self._end.set_result(failure)


async def _add_body(environ: dict[str, Any], receive: Receive) -> None:
    # Django reads no body without a length, so a chunked one is read whole.
    is_chunked = environ.pop("HTTP_TRANSFER_ENCODING", None)
    body, has_more = bytearray(), bool(is_chunked or environ.get("CONTENT_LENGTH"))
    while has_more and (is_chunked or len(body) < READ_AHEAD):
        chunk, has_more = await _receive_chunk(receive)
        body += chunk
    if is_chunked:
        environ["CONTENT_LENGTH"] = str(len(body))
    environ["wsgi.input"] = (
        io.BufferedReader(_Body(body, receive)) if has_more else io.BytesIO(body)
    )


async def _receive_chunk(receive: Receive) -> tuple[bytes, bool]:
    message = await receive()
    if message["type"] == "http.disconnect":
        raise BrokenPipeError("the caller left before the end of its request")
    return message.get("body", b""), message.get("more_body", False)


class _Body(io.RawIOBase):
    def __init__(self, start: bytearray, receive: Receive) -> None:
        self._unread = memoryview(start)
        self._has_more = True
        self._receive = receive
        self._loop = asyncio.get_running_loop()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while self._has_more and not self._unread:
            chunk, self._has_more = wait_from_thread(_receive_chunk(self._receive), self._loop)
            self._unread = memoryview(chunk)
        size = min(len(buffer), len(self._unread))
        buffer[:size], self._unread = self._unread[:size], self._unread[size:]
        return size
