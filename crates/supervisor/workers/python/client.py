"""The blocking client of `CONSOLE_SOCKET`, which a function imports as `fission_console`."""

from __future__ import annotations

import _socket
import os

from .client_api import (
    MAX_IDLE,
    READ_SIZE,
    Answer,
    ConsoleError,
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

_idle: list[_socket.socket] = []
os.register_at_fork(after_in_child=_idle.clear)


def _send(request: bytes, read: Callable[[Answer], Any]) -> Any:
    answer, is_reusable = Answer(), False
    try:
        connection, is_new = _idle.pop(), False
    except IndexError:
        connection, is_new = _socket.socket(_socket.AF_UNIX), True
    try:
        if is_new:
            connection.setblocking(True)
            connection.connect(socket_path())
        try:  # noqa: SIM105  (`contextlib` is slow to import)
            connection.sendall(request, getattr(_socket, "MSG_NOSIGNAL", 0))
        except ConnectionError:
            pass  # The server may have answered before the body's end.
        while not answer.add(connection.recv(READ_SIZE)):
            pass
        is_reusable = answer.keeps_connection() and len(_idle) < MAX_IDLE
    except OSError as error:
        raise unreachable(error) from None
    finally:
        _idle.append(connection) if is_reusable else connection.close()
    return read(answer)


kv, jobs, invoke = Kv(_send), Jobs(_send), invoker(_send)
