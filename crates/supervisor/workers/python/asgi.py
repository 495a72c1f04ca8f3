"""Makes each request to an ASGI application a call: with its log, its errors and its end."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from . import events
from .environ import split_host
from .errors import HandlerError
from .events import CALL, unfinished
from .loop import Timeouts
from .wire import NO_BODY

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

FAILED_HEADERS = [(b"x-console-failed", b"1"), (b"content-length", b"0")]
REFUSAL = (
    b"HTTP/1.1 400 Bad Request\r\nx-console-done: 1\r\nconnection: close\r\n"
    b"content-type: text/plain; charset=utf-8\r\ncontent-length: %d\r\n\r\n%b"
)
FRAMING_HEADERS = (b"content-length", b"transfer-encoding")
# For a framework that listens for `http.disconnect` to stop its stream in its own way.
DISCONNECT_GRACE = 0.1


class ReportedError(Exception):
    """Has uvicorn cut a connection, for an error that is in the call's history already."""


class Calls:
    """The application that uvicorn runs."""

    def __init__(self, application: Any, timeouts: Timeouts) -> None:
        self.startup_error: BaseException | None = None
        # The calls that ask for a WebSocket, until they reach the application.
        self.handshakes: set[bytes] = set()
        self._application = application
        self._timeouts = timeouts
        self._ended: list[bytes] = []
        self._path_has_prefix = _wants_prefix_in_path(application)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._lifespan(scope, receive, send)
        call = _apply_our_headers(scope, self._path_has_prefix)
        CALL.set(call)
        task: Any = asyncio.current_task()
        self._timeouts.add(task)
        response = _Response(call, scope.get("method"), send)
        is_http = scope["type"] == "http"
        if not is_http:
            self.handshakes.discard(call)
        try:
            await self._application(scope, receive, response.send if is_http else send)
            if is_http and not response.is_finished:
                what = "finishing its response" if response.is_started else "a response"
                raise HandlerError(f"the application returned without {what}")
        except BaseException as error:
            if isinstance(error, asyncio.CancelledError) and self._timeouts.has_passed(task):
                error = HandlerError("the call passed its timeout")
            if not response.is_caused_by_leaving(error):
                events.report(error, call)
            if is_http and not response.is_started:
                await send(
                    {"type": "http.response.start", "status": 500, "headers": FAILED_HEADERS}
                )
                await send({"type": "http.response.body"})
            elif not response.is_finished:
                raise ReportedError from None
        finally:
            self._timeouts.remove(task)
            if events.is_forked:
                events.exit_if_forked()
            if unfinished:
                events.flush(call)
            # One write for all that end in this turn of the loop.
            if not self._ended:
                task.get_loop().call_soon(self._send_done)
            self._ended.append(call)

    def _send_done(self) -> None:
        events.all_done(self._ended)
        self._ended.clear()

    async def _lifespan(self, scope: Message, receive: Receive, send: Send) -> None:
        async def watching_send(message: Message) -> None:
            if message["type"] == "lifespan.startup.failed":
                # Starlette says so while it handles the exception, and others give only a text.
                cause = (message.get("message") or "no cause given").strip().split("\n")[-1]
                told = HandlerError(f"the application's startup failed: {cause}")
                self.startup_error = sys.exc_info()[1] or told
            await send(message)

        await self._application(scope, receive, watching_send)


def http_protocol() -> Any:
    """uvicorn's own, but a request that it cannot parse ends its call."""
    from uvicorn.protocols.http.auto import AutoHTTPProtocol

    class Protocol(AutoHTTPProtocol):  # type: ignore[misc, valid-type]
        def send_400_response(self, msg: str) -> None:
            self.transport.write(REFUSAL % (len(msg), msg.encode("ascii")))
            self.transport.close()

    return Protocol


def websocket_protocol(handshakes: set[bytes]) -> Any:
    """uvicorn's own, but a handshake that it refuses ends its call."""
    from uvicorn.protocols.websockets.auto import AutoWebSocketsProtocol

    if AutoWebSocketsProtocol is None:
        return "none"

    class Protocol(AutoWebSocketsProtocol):  # type: ignore[misc, valid-type]
        _call: bytes | None = None

        def data_received(self, data: bytes) -> None:
            if self._call is None:  # The request's head comes first, and whole.
                self._call = data.partition(b"\nx-console-call: ")[2].partition(b"\r")[0]
                handshakes.add(self._call)
            super().data_received(data)

        def connection_lost(self, exc: Exception | None) -> None:
            if self._call in handshakes:
                handshakes.remove(self._call)
                events.done(self._call)
            super().connection_lost(exc)

    return Protocol


class _Response:
    __slots__ = ("_call", "_has_body", "_send", "is_finished", "is_started")

    def __init__(self, call: bytes, method: str | None, send: Send) -> None:
        self._call = call
        self._has_body = method != "HEAD"
        self._send = send
        self.is_started = self.is_finished = False

    async def send(self, message: Message) -> None:
        if unfinished:
            events.flush(self._call)
        if not self.is_started:
            if message.get("status") in NO_BODY:
                self._has_body = False
                given = message.get("headers", ())
                headers = [pair for pair in given if pair[0].lower() not in FRAMING_HEADERS]
                message = message | {"headers": headers}
            await self._send(message)
            self.is_started = True
            if not self._has_body:  # The connection is free for its next call now.
                await self._send({"type": "http.response.body"})
                self.is_finished = True
            return

        if self._has_body:
            await self._send(message)
        if not message.get("more_body"):
            self.is_finished = True
        elif self._caller_left():
            await asyncio.sleep(DISCONNECT_GRACE)
            raise BrokenPipeError("the caller has left")
        else:
            await asyncio.sleep(0)  # A stream that never waits must not stop the other calls.

    def is_caused_by_leaving(self, error: BaseException) -> bool:
        while group := getattr(error, "exceptions", None):
            error = group[0]
        is_usual = isinstance(error, (BrokenPipeError, HandlerError))
        return (is_usual or type(error).__name__ == "ClientDisconnect") and self._caller_left()

    def _caller_left(self) -> bool:
        if self.is_finished and not self._has_body:
            return True
        # uvicorn's `send` then drops what it is given, and says nothing.
        return getattr(getattr(self._send, "__self__", None), "disconnected", False)


def _apply_our_headers(scope: Message, path_has_prefix: bool) -> bytes:
    """Puts what the supervisor says of the caller in the scope, and returns the call's id."""
    headers = scope["headers"]
    call: bytes = headers.pop(0)[1]
    found = dict(headers)
    if b"x-console-params" in found:
        headers.remove((b"x-console-params", found[b"x-console-params"]))
    prefix = found.get(b"x-forwarded-prefix", b"")
    scope["scheme"], scope["server"], root_path = _origin(
        scope["type"], found.get(b"x-forwarded-proto"), found[b"host"], prefix
    )
    if address := found.get(b"x-forwarded-for"):
        scope["client"] = (address.decode(), 0)
    if root_path:
        scope["root_path"] = root_path
        if path_has_prefix:
            scope["path"] = root_path + scope["path"]
            scope["raw_path"] = prefix + scope["raw_path"]
    return call


@lru_cache(64)
def _origin(
    kind: str, proto: bytes | None, host: bytes, prefix: bytes
) -> tuple[str, tuple[str, int], str]:
    scheme = "https" if proto == b"https" else "http"
    server = split_host(host.decode("latin-1"), scheme)
    return scheme if kind == "http" else scheme.replace("http", "ws"), server, unquote(prefix)


def _wants_prefix_in_path(application: Any) -> bool:
    """ASGI's `path` starts with `root_path`, but not every application would take that off."""
    if hasattr(application, "takes_bare_path") or getattr(application, "root_path", None):
        return False
    version = getattr(sys.modules.get("starlette"), "__version__", "1.0").split(".")
    return version[0] != "0" or int(version[1]) >= 33
