"""The calling rules: loads a user's handler, and answers calls with it."""

from __future__ import annotations

from contextvars import ContextVar
from types import CoroutineType, FunctionType

from .answers import BINARY, TEXT, Head, plain_answer
from .context import parse_event
from .errors import RequestError
from .lambda_result import as_tuple, is_lambda_result
from .loading import is_async, load_handler, prepare
from .modules import after_each_import, when_imported
from .vendor import STYLES, Vendor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from collections.abc import Awaitable, Callable
    from typing import Any

    from .answers import Answer, Stream
    from .context import Context
    from .flask_bridge import FlaskBridge

CURRENT: ContextVar[Context | None] = ContextVar("context", default=None)


class Function:
    """A call is `call` or `call_async`, then its stream and its later work if any, then `end`."""

    def __init__(self, config: dict[str, Any], root: str, memory_mb: int) -> None:
        self.name: str = config["function_name"]
        self.timeout_ms: int = config["timeout_ms"]
        self.is_concurrent: bool = (config.get("concurrency") or 1) > 1
        # How blocking code waits for an awaitable.
        self.wait: Callable[[Awaitable[Any]], Any] = self._run_loop
        self._root = root
        self._flask: FlaskBridge | None = None
        self._loop: AbstractEventLoop | None = None
        self._is_loading = True

        style = config.get("handler_style")
        # First, so that the function's own variables win.
        self._vendor = Vendor(config, root, memory_mb) if style in STYLES else None
        prepare(config, root)
        when_imported("logging", _enable_info_logs)
        when_imported("flask", self._start_flask)
        try:
            self._handler = load_handler(config["file"], config["symbol"])
        finally:
            self._is_loading = False
            if self._flask:
                self._flask.end_loading()
        self.is_async = is_async(self._handler)
        self._arity = _arity(self._handler, style != "fission")
        self._bytes_head = BINARY if self._arity else TEXT
        if self.is_concurrent and not self._flask:
            # Several calls may be running when one of them first imports Flask.
            after_each_import(self._enter_flask)

    def call(self, context: Context) -> Answer:
        try:
            result = self._call_handler(context)
            return self._answer(
                context, self.wait(result) if type(result) is CoroutineType else result
            )
        except Exception as error:
            if answer := self._answer_to_refusal(error):
                return answer
            raise

    async def call_async(self, context: Context) -> Answer:
        try:
            result = self._call_handler(context)
            return self._answer(context, await result if type(result) is CoroutineType else result)
        except Exception as error:
            if answer := self._answer_to_refusal(error):
                return answer
            raise

    def read(self, stream: Stream) -> bytes | None:
        chunk: bytes | None = self.wait(stream.read_async()) if stream.is_async else stream.read()
        return chunk

    def close(self, stream: Stream) -> None:
        closing = stream.close()
        if hasattr(closing, "__await__"):
            self.wait(closing)

    def do_work(self, context: Context, report: Callable[[BaseException], None]) -> None:
        """Does what was given to `wait_until`, which may add more."""
        for work in context._work or ():
            try:
                result = work if hasattr(work, "__await__") else work()
                if hasattr(result, "__await__"):
                    self.wait(result)
            except BaseException as error:
                report(error)

    def end(self, context: Context) -> None:
        context._is_over = True
        if self._flask:
            self._flask.leave(context)

    def _call_handler(self, context: Context) -> Any:
        CURRENT.set(context)
        if self._flask:
            self._flask.enter(context)
        if self._vendor:
            self._vendor.complete(context)
        if self._arity == 2:
            return self._handler(parse_event(context), context)
        return self._handler(parse_event(context)) if self._arity else self._handler()

    def _answer(self, context: Context, result: object) -> Answer:
        if self._vendor:
            result = self._vendor.response(context, result)
        if is_lambda_result(result):
            result = as_tuple(result)
        return plain_answer(result, self._bytes_head) or self._start_flask().answer(result)

    def _answer_to_refusal(self, error: Exception) -> Answer | None:
        if isinstance(error, RequestError):
            headers = [("content-type", "text/plain; charset=utf-8")]
            return Head(error.status, headers), str(error).encode()
        return self._flask.answer_to_abort(error) if self._flask else None

    def _start_flask(self) -> FlaskBridge:
        import flask  # noqa: F401  (a first import comes back here, through the watch)

        from .flask_bridge import FlaskBridge

        if not self._flask:
            self._flask = FlaskBridge(self._root, self._is_loading)
        self._enter_flask()
        return self._flask

    def _enter_flask(self) -> None:
        if self._flask and (context := CURRENT.get()) and not context._is_over:
            self._flask.enter(context)

    def _run_loop(self, awaitable: Awaitable[Any]) -> Any:
        # One loop for all calls, since clients that a handler keeps are bound to it.
        if not self._loop:
            import asyncio

            self._loop = asyncio.new_event_loop()
            asyncio.set_event_loop(self._loop)
        return self._loop.run_until_complete(awaitable)


def _enable_info_logs() -> None:
    import logging

    logging.getLogger().setLevel(logging.INFO)


def _arity(handler: Callable[..., object], event_style: bool) -> int:
    """How many of `event` and `context` the handler takes."""
    if type(handler) is FunctionType and not hasattr(handler, "__wrapped__"):
        code = handler.__code__
        if code.co_argcount and not handler.__defaults__:
            return min(code.co_argcount, 2)
        if not code.co_argcount and not event_style:
            return 0

    import inspect  # Slow to import, so kept for the handlers that need it.

    parameters = inspect.signature(handler).parameters.values()
    named = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    if event_style and any(p.kind is p.VAR_POSITIONAL for p in parameters):
        return 2
    # Fission passes nothing, so its handlers may have optional parameters of their own.
    if event_style or any(p.default is p.empty or p.name == "event" for p in named):
        return min(len(named), 2)
    return 0
