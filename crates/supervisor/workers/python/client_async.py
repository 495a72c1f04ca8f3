"""The client of `CONSOLE_SOCKET` for coroutines, which is imported as `fission_console.aio`."""

from __future__ import annotations

import asyncio
import contextlib
import os
import socket
from collections.abc import Callable
from typing import Any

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

__all__ = ["ConsoleError", "invoke", "jobs", "kv"]

# Plain sockets, so that any loop can use them.
_idle: list[socket.socket] = []
os.register_at_fork(after_in_child=_idle.clear)


async def _send(request: bytes, read: Callable[[Answer], Any]) -> Any:
    loop, answer, is_reusable = asyncio.get_running_loop(), Answer(), False
    try:
        connection, is_new = _idle.pop(), False
    except IndexError:
        connection, is_new = socket.socket(socket.AF_UNIX), True
    try:
        if is_new:
            connection.setblocking(False)
            await loop.sock_connect(connection, socket_path())
        # The server may have answered before the body's end.
        with contextlib.suppress(ConnectionError):
            await loop.sock_sendall(connection, request)
        while not answer.add(await loop.sock_recv(connection, READ_SIZE)):
            pass
        is_reusable = answer.keeps_connection() and len(_idle) < MAX_IDLE
    except OSError as error:
        raise unreachable(error) from None
    finally:
        _idle.append(connection) if is_reusable else connection.close()
    return read(answer)


kv, jobs, invoke = Kv(_send), Jobs(_send), invoker(_send)
