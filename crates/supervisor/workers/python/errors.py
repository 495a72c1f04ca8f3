"""Words what a function raised, for its owner."""

from __future__ import annotations

import importlib
import os

PLUMBING = (os.path.dirname(__file__) + "/", importlib.__file__, "<frozen ")
MAX_MESSAGE = 1000
MAX_TRACE = 16000


class HandlerError(Exception):
    """The function breaks a calling rule. Its message says it all, with no trace."""


class RequestError(Exception):
    """The request cannot be given to the handler. Its caller gets the status and the message."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def is_fatal(error: BaseException) -> bool:
    """Whether the process must take no more calls."""
    return isinstance(error, (MemoryError, SystemExit))


def explain(error: BaseException, root: str) -> tuple[str, str]:
    """One line with the cause, file and line; and the trace."""
    message, trace = (str(error), "") if isinstance(error, HandlerError) else _trace(error, root)

    def tidy(text: str) -> str:
        return text.replace(root + "/", "").encode(errors="replace").decode()

    return tidy(message), tidy(trace)[-MAX_TRACE:]


def _trace(error: BaseException, root: str) -> tuple[str, str]:
    import traceback

    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(PLUMBING)]
    places = [(frame.filename, frame.lineno) for frame in report.stack]
    cause = str(report)
    if isinstance(error, SyntaxError):
        cause = error.msg
        places.append((error.filename or "", error.lineno))
    elif isinstance(error, MemoryError):
        cause = "the function ran out of memory"
    elif isinstance(error, SystemExit):
        cause = f"the function exited with {error.code!r}"

    message = " ".join(f"{type(error).__name__}: {cause}".split()).rstrip(":")[:MAX_MESSAGE]
    own_places = [(file, line) for file, line in places if file.startswith(root + "/")]
    if len(own_places) > 1:
        from .modules import installed_files

        installed = installed_files(root)
        installed.update(file for file, _ in own_places if file.startswith(root + "/.venv/"))
        own_places = [place for place in own_places if place[0] not in installed] or own_places
    place = "".join(f" ({file}:{line})" for file, line in own_places[-1:])
    return message + place, "".join(report.format())
