"""Serves a blocking handler on a bounded pool of threads, which all wait on one `epoll`."""

from __future__ import annotations

import contextlib
import contextvars
import os
import select
import threading
from _socket import MSG_DONTWAIT, socket

from . import blocking, events
from .wire import CONTROL, HEAD_END, LISTENER, call_and_length

TYPE_CHECKING = False
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from collections.abc import Awaitable
    from typing import Any

    from .function import Function

NEXT_CALL = select.EPOLLIN | select.EPOLLONESHOT


class Server(blocking.Server):
    def __init__(self, function: Function, max_threads: int) -> None:
        super().__init__(function)
        function.wait = self._wait
        self._epoll = select.epoll()
        self._connections: dict[int, socket] = {}
        self._loaded = contextvars.copy_context()  # With, say, the function's decimal precision.
        self._lock = threading.Lock()
        self._unstarted = max_threads
        self._idle: list[None] = []  # Counts threads with no lock: `append` and `pop` are atomic.
        self._loop: AbstractEventLoop | None = None

    def serve(self) -> None:
        self._add_thread()
        while CONTROL not in select.select([LISTENER, CONTROL], [], [])[0]:
            connection = self._accept()
            self._connections[connection.fileno()] = connection
            self._epoll.register(connection, NEXT_CALL)

    def _answered(self, connection: socket) -> None:
        self._epoll.modify(connection, NEXT_CALL)

    def _add_thread(self) -> None:
        # At the limit of threads or memory, those that run carry on.
        with self._lock, contextlib.suppress(RuntimeError):
            if self._unstarted and not self._idle:
                run = self._loaded.copy().run
                threading.Thread(target=run, args=[self._work], daemon=True).start()
                self._unstarted -= 1

    def _work(self) -> None:
        poll, idle = self._epoll.poll, self._idle
        try:
            while True:
                idle.append(None)
                [(descriptor, state)] = poll(None, 1)
                idle.pop()
                if not idle and self._unstarted:
                    self._add_thread()
                connection = self._connections[descriptor]
                if state & select.EPOLLHUP:
                    _skip_call(connection)
                elif self._serve_call(connection):
                    continue
                self._epoll.unregister(descriptor)
                self._connections.pop(descriptor).close()
        except BaseException as error:
            events.report(error, events.CALL.get())
            os._exit(1)

    def _wait(self, awaitable: Awaitable[Any]) -> Any:
        """On one loop for all threads, since clients that a handler keeps are bound to it."""
        from .loop import start_loop_thread, wait_from_thread

        with self._lock:
            self._loop = self._loop or start_loop_thread()
        return wait_from_thread(awaitable, self._loop)


def _skip_call(connection: socket) -> None:
    """A call that timed out while it waited for a thread is not run."""
    with contextlib.suppress(OSError):
        request, end, _ = connection.recv(blocking.READ_SIZE, MSG_DONTWAIT).partition(HEAD_END)
        if end:
            events.done(call_and_length(request)[0])
