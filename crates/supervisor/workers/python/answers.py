"""Turns what a handler returned into an answer: a head, and a whole or streamed body."""

from __future__ import annotations

import json
from types import AsyncGeneratorType, GeneratorType

from .errors import HandlerError

TYPE_CHECKING = False  # Importing `typing` would slow every start.
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Union

    Answer = tuple["Head", Union[bytes, "Stream"]]

NOT_JSON = "the result has NaN or an infinity, which JSON cannot hold: return None in its place"
to_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class Head:
    """A status, and headers with lower-case names. Never changed, so it is encoded once."""

    __slots__ = ("encoded", "headers", "status")

    def __init__(self, status: int, headers: list[tuple[str, str]]) -> None:
        if not 200 <= status <= 599:
            raise HandlerError(f"the handler returned the status {status}, which is not 200 to 599")
        self.status = int(status)
        self.headers = headers
        self.encoded = b""


class Stream:
    """A body that an iterator makes, or an asynchronous one. Whoever reads it calls `close`."""

    def __init__(self, source: Any, close: Callable[[], object] | None = None) -> None:
        self.is_async = hasattr(source, "__aiter__")
        self._chunks = source.__aiter__() if self.is_async else iter(source)
        # For an asynchronous source, this returns an awaitable.
        self.close: Callable[[], Any] = close or getattr(source, "aclose", None) or source.close

    def read(self) -> bytes | None:
        """The next chunk, which may be empty, or `None` at the end."""
        for chunk in self._chunks:
            return _as_bytes(chunk)
        return None

    async def read_async(self) -> bytes | None:
        try:
            return _as_bytes(await self._chunks.__anext__())
        except StopAsyncIteration:
            return None


EMPTY = Head(200, [])
TEXT = Head(200, [("content-type", "text/html; charset=utf-8")])
JSON = Head(200, [("content-type", "application/json")])
BINARY = Head(200, [("content-type", "application/octet-stream")])
GENERATORS = (GeneratorType, AsyncGeneratorType)


def plain_answer(result: object, bytes_head: Head) -> Answer | None:
    """Answers the common results without Flask. `None` leaves the result to Flask."""
    if isinstance(result, str):
        return TEXT, result.encode()
    if isinstance(result, (dict, list, int, float)):
        try:
            return JSON, to_json(result).encode()
        except TypeError:
            return None
        except ValueError as error:
            if str(error).startswith("Out of range float"):
                raise HandlerError(NOT_JSON) from None
            raise
    if result is None:
        return EMPTY, b""
    if isinstance(result, (bytes, bytearray)):
        return bytes_head, bytes(result)
    if isinstance(result, GENERATORS):
        return TEXT, Stream(result)
    if isinstance(result, tuple) and len(result) in (2, 3):
        if isinstance(result[1], int):
            answer = plain_answer(result[0], bytes_head)
            return answer and (_with_status(answer[0], *result[1:]), answer[1])
        if isinstance(result[0], GENERATORS) and isinstance(result[1], (dict, list)):
            return _with_status(TEXT, 200, *result[1:]), Stream(result[0])
    return None


def _with_status(head: Head, status: int, headers: Any = None) -> Head:
    given = [
        (str(name).lower(), str(value))
        for name, values in (headers.items() if hasattr(headers, "items") else headers or ())
        for value in (values if isinstance(values, (list, tuple)) else [values])
    ]
    return Head(status, [pair for pair in head.headers if pair[0] not in dict(given)] + given)


def _as_bytes(chunk: object) -> bytes:
    if isinstance(chunk, str):
        return chunk.encode()
    if isinstance(chunk, (bytes, bytearray, memoryview)):
        return bytes(chunk)
    raise HandlerError(f"a stream must yield str or bytes, and it yielded {type(chunk).__name__}")
