"""The event loop that calls share, their timeouts on it, and its dealings with threads."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import sys
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from time import monotonic
from typing import Any, TypeVar

from . import events
from .wire import CONTROL

T = TypeVar("T")

# The supervisor notices a timeout first. A handler that it cancels has this long to clean up.
TIMEOUT_MARGIN = 0.25
TIMER_STEP = 0.05


def new_loop(is_concurrent: bool, threads: int) -> asyncio.AbstractEventLoop:
    loop: asyncio.AbstractEventLoop | None = None
    if is_concurrent:
        with contextlib.suppress(ImportError):
            import uvloop

            loop = uvloop.new_event_loop()
    loop = loop or asyncio.new_event_loop()
    if is_concurrent:
        loop.set_default_executor(ThreadPoolExecutor(max(threads, 4)))
    asyncio.set_event_loop(loop)
    return loop


def loop_after_loading(is_concurrent: bool, threads: int) -> asyncio.AbstractEventLoop:
    if sys.version_info < (3, 10):
        # There a module's `asyncio.Lock()` is already bound to the default loop.
        with contextlib.suppress(RuntimeError):
            if not (loop := asyncio.get_event_loop()).is_closed():
                return loop
    return new_loop(is_concurrent, threads)


def run_until(loop: asyncio.AbstractEventLoop, end: asyncio.Future[Any]) -> None:
    while not end.done():
        # A task's `sys.exit` stops the loop, and also reaches the call that awaits the task.
        with contextlib.suppress(SystemExit, KeyboardInterrupt):
            loop.run_until_complete(asyncio.wait([end]))


def control_closed(loop: asyncio.AbstractEventLoop) -> asyncio.Future[None]:
    closed: asyncio.Future[None] = loop.create_future()

    def notice() -> None:
        loop.remove_reader(CONTROL)
        closed.set_result(None)

    loop.add_reader(CONTROL, notice)
    return closed


class Timeouts:
    """Cancels the tasks that pass the timeout. It is the same for all, so one timer serves."""

    def __init__(self, loop: asyncio.AbstractEventLoop, timeout_ms: int) -> None:
        self._loop = loop
        self._seconds = timeout_ms / 1000 + TIMEOUT_MARGIN
        self._deadlines: dict[asyncio.Task[Any], float] = {}
        self._has_timer = False

    def add(self, task: asyncio.Task[Any]) -> None:
        self._deadlines[task] = monotonic() + self._seconds
        if not self._has_timer:
            self._has_timer = True
            self._loop.call_later(self._seconds, self._cancel_late)

    def remove(self, task: asyncio.Task[Any]) -> None:
        self._deadlines.pop(task, None)

    def has_passed(self, task: asyncio.Task[Any]) -> bool:
        return task not in self._deadlines

    def _cancel_late(self) -> None:
        now = monotonic()
        for task, deadline in list(self._deadlines.items()):
            if deadline > now:
                self._loop.call_later(max(deadline - now, TIMER_STEP), self._cancel_late)
                return
            del self._deadlines[task]
            task.cancel()
        self._has_timer = False


async def in_thread(work: Callable[[], T], context: contextvars.Context) -> T:
    """A thread cannot be cancelled, and its call is not done before it is."""
    future = asyncio.get_running_loop().run_in_executor(None, context.run, work)
    try:
        return await asyncio.shield(future)
    finally:
        await outlast(future)


async def outlast(future: asyncio.Future[Any]) -> None:
    while not future.done():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.wait([future])


def start_loop_thread() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()

    def run() -> None:
        events.CALL.set(b"")  # Not the call that happened to start it.
        run_until(loop, loop.create_future())

    threading.Thread(target=run, daemon=True).start()
    return loop


def wait_from_thread(awaitable: Awaitable[T], loop: asyncio.AbstractEventLoop) -> T:
    async def wait() -> T:
        return await awaitable

    return asyncio.run_coroutine_threadsafe(wait(), loop).result()
