"""Serves a blocking handler, one call at a time, on the main thread."""

from __future__ import annotations

import select
from _socket import MSG_WAITALL, SHUT_RDWR, socket

from . import events
from .context import Context
from .events import CALL, unfinished
from .wire import (
    CONTROL,
    FAILED,
    HEAD_END,
    LISTENER,
    StreamedResponse,
    call_and_length,
    whole_response,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .answers import Stream
    from .function import Function

READ_SIZE = 65536


class Server:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._listener = socket(fileno=LISTENER)
        self._listener.setblocking(True)  # Whatever default timeout the function has set.

    def serve(self) -> None:
        """Returns when the control socket closes."""
        while CONTROL not in select.select([LISTENER, CONTROL], [], [])[0]:
            connection = self._accept()
            while self._serve_call(connection):
                pass
            connection.close()

    def _accept(self) -> socket:
        # The `socket` module would slow every start, and gevent patches it.
        connection = socket(fileno=self._listener._accept()[0])  # type: ignore[attr-defined]
        connection.setblocking(True)
        return connection

    def _answered(self, connection: socket) -> None:
        """The connection is ready for its next call, though this one may have work left."""

    def _serve_call(self, connection: socket) -> bool:
        """Whether the connection is still of use."""
        data = _receive(connection, READ_SIZE)
        while (end := data.find(HEAD_END)) < 0:
            if not (more := _receive(connection, READ_SIZE)):
                return False
            data += more
        request, body = data[:end], data[end + 4 :]
        call, length = call_and_length(request)
        if len(body) < length and len(body := _read_body(connection, call, body, length)) < length:
            events.done(call)
            return False

        CALL.set(call)
        function = self._function
        context = Context(function.name, function.timeout_ms, request, body)
        is_done = False
        try:
            head, content = function.call(context)
            if events.is_forked:
                events.exit_if_forked()
            if isinstance(content, bytes):
                response = whole_response(request, head, content, context._work is None)
                if context._work is None:
                    function.end(context)
                    is_done = True
                if unfinished:
                    events.flush(call)
                is_open = _send(connection, response)
            else:
                is_open = self._stream(connection, call, StreamedResponse(request, head), content)
        except BaseException as error:
            events.report(error, call)
            is_open = _send(connection, FAILED)
        if is_open:
            self._answered(connection)

        if not context._is_over:
            try:
                function.do_work(context, lambda error: events.report(error, call))
                events.exit_if_forked()
                function.end(context)
            except BaseException as error:
                events.report(error, call)
        if not (is_done and is_open):
            events.done(call)
        return is_open

    def _stream(
        self, connection: socket, call: bytes, response: StreamedResponse, stream: Stream
    ) -> bool:
        try:
            try:
                while not response.is_finished:
                    data = response.encode(self._function.read(stream))
                    events.exit_if_forked()
                    if response.is_finished:
                        events.flush(call)
                    if not _send(connection, data):
                        return False
            finally:
                self._function.close(stream)
        except BaseException as error:
            if not response.is_started:
                raise
            events.report(error, call)
            if not response.is_finished:
                _cut(connection)
        return response.is_finished


def _read_body(connection: socket, call: bytes, body: bytes, length: int) -> bytes:
    """Less than `length` bytes, if the call must be given up."""
    try:
        while len(body) < length and (
            more := _receive(connection, length - len(body), MSG_WAITALL)
        ):
            body += more
    except MemoryError as error:
        events.report(error, call)
    return body


def _receive(connection: socket, size: int, flags: int = 0) -> bytes:
    try:
        return connection.recv(size, flags)
    except ConnectionError:
        return b""


def _send(connection: socket, data: bytes) -> bool:
    try:
        connection.sendall(data)
    except ConnectionError:
        return False
    return True


def _cut(connection: socket) -> None:
    """Closing it comes only after the call's work, and a forked child would keep it open."""
    connection.shutdown(SHUT_RDWR)
