"""The calling rules: loads a user's handler, and answers calls with it."""

from __future__ import annotations

import os
import time
from types import CoroutineType, FunctionType

from .answers import BINARY, TEXT, HandlerError, error_answer, plain_answer
from .context import Context, parse_event
from .lambda_result import as_tuple, is_lambda_result
from .modules import add_to_path, import_entry, when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

    from .flask_bridge import FlaskBridge
    from .frames import Answer, Head

# An answer this small is within any limit, so the call's head need not be parsed for it.
SMALL_ANSWER = 1024


class Function:
    def __init__(self, config: Head, root: str) -> None:
        self._name: str = config["function_name"]
        self._root = root
        self._context: Context | None = None
        self._flask: FlaskBridge | None = None
        self._loop: AbstractEventLoop | None = None
        self._load_failure: Answer | None = None
        try:
            self._handler = self._load(config)
            self._arity = _arity(self._handler, config.get("handler_style") == "event")
            self._bytes_head = BINARY if self._arity else TEXT
        except BaseException as error:
            self._load_failure = error_answer(error, root)
        if self._flask:
            self._flask.leave()

    def call(self, encoded_head: bytes, body: bytes) -> Answer:
        if self._load_failure:
            return self._load_failure
        context = self._context = Context(self._name, encoded_head, body)
        try:
            if self._flask:
                self._flask.enter(context.request)
            if self._arity == 2:
                result = self._handler(parse_event(body), context)
            elif self._arity == 1:
                result = self._handler(parse_event(body))
            else:
                result = self._handler()
            if type(result) is CoroutineType:
                result = self._await(result)
            if is_lambda_result(result):
                result = as_tuple(result)
            answer = plain_answer(result, self._bytes_head) or self._start_flask().answer(result)
            if len(answer[1]) > SMALL_ANSWER:
                _check_size(len(answer[1]), context.head.get("max_response_bytes"))
            return answer
        except BaseException as error:
            aborted = self._flask and self._flask.answer_to_abort(error)
            return aborted or error_answer(error, self._root)
        finally:
            if self._flask:
                self._flask.leave()

    def _load(self, config: Head) -> Callable[..., object]:
        os.environ.update(config.get("env") or {})
        time.tzset()
        os.chdir(self._root)
        file, symbol = config["file"], config["symbol"]
        if not os.path.isfile(file):
            raise HandlerError(f"the entrypoint's file {file} is missing")
        add_to_path(self._root, file)
        when_imported("logging", _show_info_logs)
        when_imported("flask", self._start_flask)
        module = import_entry(file)
        handler: Callable[..., object] | None = getattr(module, symbol, None)
        if not callable(handler):
            names = ", ".join(_own_functions(module)) or "none"
            message = f"{file} does not define a function named {symbol}; it defines {names}"
            raise HandlerError(message)
        return handler

    def _start_flask(self) -> FlaskBridge:
        import flask  # noqa: F401  (a first import comes back here, through the watch)

        from .flask_bridge import FlaskBridge

        if not self._flask:
            self._flask = FlaskBridge(self._root)
            self._flask.enter(self._context.request if self._context else None)
        return self._flask

    def _await(self, coroutine: CoroutineType[Any, Any, object]) -> object:
        # One loop for all calls, since clients that a handler keeps are bound to it.
        if not self._loop:
            import asyncio

            self._loop = asyncio.new_event_loop()
            asyncio.set_event_loop(self._loop)
        return self._loop.run_until_complete(coroutine)


def _own_functions(module: ModuleType) -> list[str]:
    return [
        name
        for name, value in vars(module).items()
        if type(value) is FunctionType and value.__module__ == module.__name__
    ]


def _show_info_logs() -> None:
    import logging

    logging.getLogger().setLevel(logging.INFO)


def _check_size(size: int, limit: int | None) -> None:
    if limit is not None and size > limit:
        raise HandlerError(f"the response is {size} bytes, over the limit of {limit}")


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
