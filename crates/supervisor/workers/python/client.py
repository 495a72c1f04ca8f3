"""The blocking client of `CONSOLE_SOCKET`, which a function imports as `fission_console`."""

from __future__ import annotations

import _socket

from .client_api import (
    READ_SIZE,
    Answer,
    ConsoleError,
    IdleConnections,
    Jobs,
    Kv,
    invoker,
    socket_path,
    unreachable,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

__all__ = ["ConsoleError", "invoke", "jobs", "kv"]

_idle = IdleConnections()


def _send(request: bytes, read: Callable[[Answer], Any]) -> Any:
    answer, is_reusable = Answer(), False
    idle = _idle.take()
    connection = idle or _socket.socket(_socket.AF_UNIX)
    try:
        if idle is None:
            connection.setblocking(True)
            connection.connect(socket_path())
        try:  # noqa: SIM105  (`contextlib` is slow to import)
            connection.sendall(request, getattr(_socket, "MSG_NOSIGNAL", 0))
        except ConnectionError:
            pass  # The server may have answered before the body's end.
        while not answer.add(connection.recv(READ_SIZE)):
            pass
        is_reusable = answer.keeps_connection()
    except OSError as error:
        raise unreachable(error) from None
    finally:
        _idle.release(connection, is_reusable)
    return read(answer)


kv, jobs, invoke = Kv(_send), Jobs(_send), invoker(_send)
