"""Turns what a handler returned or raised into an answer."""

from __future__ import annotations

import importlib
import os

from .frames import to_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .frames import Answer, Head

PLUMBING = (os.path.dirname(__file__) + "/", importlib.__file__, "<frozen ")
MAX_MESSAGE = 1000
MAX_TRACE = 16000

# Shared and never changed, so that the worker encodes each once.
EMPTY: Head = {"status": 200, "headers": []}
TEXT: Head = {"status": 200, "headers": [("content-type", "text/html; charset=utf-8")]}
JSON: Head = {"status": 200, "headers": [("content-type", "application/json")]}
BINARY: Head = {"status": 200, "headers": [("content-type", "application/octet-stream")]}


class HandlerError(Exception):
    """The function breaks a calling rule. Its message says it all, with no trace."""


def plain_answer(result: object, bytes_head: Head) -> Answer | None:
    """Answers the common results without Flask. `None` leaves the result to Flask."""
    if isinstance(result, str):
        return TEXT, result.encode()
    if isinstance(result, (dict, list, int, float)):
        try:
            return JSON, to_json(result).encode()
        except TypeError:
            return None
    if result is None:
        return EMPTY, b""
    if isinstance(result, (bytes, bytearray)):
        return bytes_head, bytes(result)
    if isinstance(result, tuple) and len(result) in (2, 3) and isinstance(result[1], int):
        answer = plain_answer(result[0], bytes_head)
        return answer and (_with_status(answer[0], *result[1:]), answer[1])
    return None


def _with_status(head: Head, status: int, headers: Any = None) -> Head:
    if not 200 <= status <= 599:
        raise HandlerError(f"the handler returned the status {status}, which is not 200 to 599")
    given = [
        (str(name).lower(), str(value))
        for name, values in (headers.items() if hasattr(headers, "items") else headers or ())
        for value in (values if isinstance(values, (list, tuple)) else [values])
    ]
    defaults = [header for header in head["headers"] if header[0] not in dict(given)]
    return {"status": int(status), "headers": defaults + given}


def error_answer(error: BaseException, root: str) -> Answer:
    message, trace = (str(error), "") if isinstance(error, HandlerError) else _explain(error, root)

    def tidy(text: str) -> str:
        return text.replace(root + "/", "").encode(errors="replace").decode()

    head: Head = {"error": {"message": tidy(message), "trace": tidy(trace)[-MAX_TRACE:]}}
    if isinstance(error, (MemoryError, SystemExit)):
        head["fatal"] = True
    return head, b""


def _explain(error: BaseException, root: str) -> tuple[str, str]:
    import traceback

    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(PLUMBING)]
    places = [(frame.filename, frame.lineno) for frame in report.stack]
    cause = str(error)
    if isinstance(error, SyntaxError):
        cause = error.msg
        places.append((error.filename or "", error.lineno))
    elif isinstance(error, MemoryError):
        cause = "the function ran out of memory"
    elif isinstance(error, SystemExit):
        cause = f"the function exited with {error.code!r}"

    message = " ".join(f"{type(error).__name__}: {cause}".split()).rstrip(":")[:MAX_MESSAGE]
    own_places = [f" ({file}:{line})" for file, line in places if file.startswith(root + "/")]
    return message + "".join(own_places[-1:]), "".join(report.format())
