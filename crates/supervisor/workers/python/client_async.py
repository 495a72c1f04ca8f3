"""The client of `CONSOLE_SOCKET` for coroutines, which is imported as `fission_console.aio`."""

from __future__ import annotations

import asyncio
import contextlib
import socket
from collections.abc import Callable
from typing import Any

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

__all__ = ["ConsoleError", "invoke", "jobs", "kv"]

# Plain sockets, so that any loop can use them.
_idle = IdleConnections()


async def _send(request: bytes, read: Callable[[Answer], Any]) -> Any:
    loop, answer, is_reusable = asyncio.get_running_loop(), Answer(), False
    idle = _idle.take()
    connection = idle or socket.socket(socket.AF_UNIX)
    try:
        if idle is None:
            connection.setblocking(False)
            await loop.sock_connect(connection, socket_path())
        # The server may have answered before the body's end.
        with contextlib.suppress(ConnectionError):
            await loop.sock_sendall(connection, request)
        while not answer.add(await loop.sock_recv(connection, READ_SIZE)):
            pass
        is_reusable = answer.keeps_connection()
    except OSError as error:
        raise unreachable(error) from None
    finally:
        _idle.release(connection, is_reusable)
    return read(answer)


kv, jobs, invoke = Kv(_send), Jobs(_send), invoker(_send)
