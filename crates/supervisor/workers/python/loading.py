"""Finds what the entrypoint names, and tells an application from a handler."""

from __future__ import annotations

import os
import time
from types import FunctionType

from .errors import HandlerError
from .modules import add_to_path, enter_environment, import_entry, when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

USUAL_APPLICATIONS = ("app", "application")


def prepare(config: dict[str, Any], root: str, package_base: str | None = None) -> None:
    """Sets the variables, the working folder and the import path."""
    os.environ.update(config.get("env") or {})
    time.tzset()
    os.chdir(root)
    if not os.path.isfile(config["file"]):
        raise HandlerError(f"the entrypoint's file {config['file']} is missing")
    enter_environment(root)
    add_to_path(root, config["file"], package_base)
    when_imported("logging", _print_enabled_logs)


def load_handler(file: str, symbol: str) -> Any:
    module = import_entry(file)
    handler = getattr(module, symbol, None)
    if not callable(handler):
        names = ", ".join(_own_functions(module)) or "none"
        message = f"{file} does not define a function named {symbol}; it defines {names}"
        if found := _applications(module):
            message += f". To serve its application {found[0]}, name that and set handler_style app"
        elif symbol.endswith("()"):
            message += ". An application's factory needs handler_style app"
        raise HandlerError(message)
    if _is_application(handler):
        raise HandlerError(f"{symbol} in {file} is an application: set handler_style to app")
    return handler


def load_application(file: str, symbol: str, package_base: str | None) -> tuple[Any, bool]:
    """The application, and whether it is ASGI rather than WSGI."""
    module, name = import_entry(file, package_base), symbol.removesuffix("()")
    application = getattr(module, name, None)
    if not callable(application):
        message = f"{file} does not define an application named {name}"
        if found := _applications(module):
            message += f"; it defines {', '.join(found)}"
        elif _own_functions(module):
            message += ". For a handler, set handler_style to fission or event"
        raise HandlerError(message)
    if name != symbol:
        application = application()

    required = _required_parameters(application) if callable(application) else ()
    if required is None:
        return application, is_async(application)
    if len(required) == 3:
        return application, True
    is_handler = required[:1] == ("event",) or required[1:] in (("context",), ("ctx",))
    if len(required) == 2 and not is_handler and not is_async(application):
        return application, False
    raise HandlerError(
        f"{symbol} in {file} is no ASGI or WSGI application. For a handler, set handler_style to "
        f"fission or event; for a factory, end the entrypoint with {name}()"
    )


def is_async(target: Any) -> bool:
    if type(target) is FunctionType:
        coroutine_or_async_generator = 0x80 | 0x200
        return bool(target.__code__.co_flags & coroutine_or_async_generator)

    import inspect  # Slow to import, so kept for the handlers that need it.

    checks = inspect.iscoroutinefunction, inspect.isasyncgenfunction
    return any(check(each) for check in checks for each in (target, target.__call__))


def _is_application(target: Any) -> bool:
    required = (callable(target) and _required_parameters(target)) or ()
    return required[1:] in (("start_response",), ("receive", "send"))


def _required_parameters(target: Any) -> tuple[str, ...] | None:
    """`None` if it takes any number, or does not say."""
    takes_any_number = 0x04
    if type(target) is FunctionType and not target.__code__.co_flags & takes_any_number:
        code = target.__code__
        return code.co_varnames[: code.co_argcount - len(target.__defaults__ or ())]

    import inspect

    try:
        parameters = inspect.signature(target).parameters.values()
    except (TypeError, ValueError):
        return None
    if any(p.kind is p.VAR_POSITIONAL for p in parameters):
        return None
    return tuple(p.name for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL)


def _applications(module: ModuleType) -> list[str]:
    return [name for name in USUAL_APPLICATIONS if _is_application(getattr(module, name, None))]


def _own_functions(module: ModuleType) -> list[str]:
    return [
        name
        for name, value in vars(module).items()
        if type(value) is FunctionType and value.__module__ == module.__name__
    ]


def _print_enabled_logs() -> None:
    """With no handler, `logging` prints only warnings. One of ours would disable `basicConfig`."""
    import logging

    if logging.lastResort:
        logging.lastResort.setLevel(logging.NOTSET)
