"""What a handler is given: its event and its context. Nothing is parsed until it is read."""

from __future__ import annotations

import codecs
import json
import sys
from functools import cache, cached_property
from importlib import import_module
from time import monotonic

from .errors import RequestError
from .wire import decode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

# Read as UTF-8, with U+FFFD for other bytes: the handler may want only `request.body`.
LENIENT_CHARSETS = ("", "utf-8", "utf8", "us-ascii", "binary")
# Python's codecs that are no charsets.
OTHER_CODECS = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined")


class Headers(dict[str, str]):
    """Request headers, found by a name in any letter case. Repeated ones are joined."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        for name, value in pairs:
            separator = "; " if name == "cookie" else ", "
            self[name] = self[name] + separator + value if name in self else value

    def __getitem__(self, name: str) -> str:
        return super().__getitem__(name.lower())

    def __contains__(self, name: object) -> bool:
        return super().__contains__(str(name).lower())

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(name.lower(), default)


class Query(dict[str, str]):
    """Each query parameter's first value; `getlist` has them all."""

    def __init__(self, text: str) -> None:
        from urllib.parse import parse_qs

        self._values = parse_qs(text, keep_blank_values=True)
        super().__init__((name, values[0]) for name, values in self._values.items())

    def getlist(self, name: str) -> list[str]:
        return self._values.get(name, [])


class Request:
    def __init__(self, head: dict[str, Any], body: bytes) -> None:
        self._head = head
        self.method: str = head["method"]
        self.path: str = head["path"]
        self.query_string: str = head["query"]
        self.params: dict[str, str] = head["params"]
        self.body = body

    @cached_property
    def query(self) -> Query:
        return Query(self.query_string)

    @cached_property
    def headers(self) -> Headers:
        return Headers(self._head["headers"])


class Context:
    _work: list[Any] | None = None
    _is_over = False
    _flask_context: Any = None

    def __init__(self, function_name: str, timeout_ms: int, head: bytes, body: bytes) -> None:
        self.function_name = function_name
        self._deadline = monotonic() + timeout_ms / 1000
        self._head = head
        self._body = body

    @cached_property
    def request(self) -> Request:
        return Request(decode(self._head), self._body)

    @property
    def request_id(self) -> str:
        return str(self.request._head["id"])

    @property
    def kv(self) -> Any:
        return _client().kv

    @property
    def jobs(self) -> Any:
        return _client().jobs

    @property
    def invoke(self) -> Any:
        return _client().invoke

    def get_remaining_time_in_millis(self) -> int:
        return max(0, int((self._deadline - monotonic()) * 1000))

    def wait_until(self, work: Any) -> None:
        """Awaits or calls `work` after the answer, as a part of this call."""
        if not callable(work) and not hasattr(work, "__await__"):
            kind = type(work).__name__
            raise TypeError(f"wait_until takes an awaitable or a callable, not {kind}")
        if self._is_over:
            raise RuntimeError("wait_until was called after its call had ended")
        if self._work is None:
            self._work = []
        self._work.append(work)


def _client() -> Any:
    """The one whose results are awaited, for code that runs on an event loop."""
    running_loop = getattr(sys.modules.get("asyncio"), "_get_running_loop", None)
    return _imported(".client_async" if running_loop and running_loop() else ".client")


@cache
def _imported(name: str) -> Any:
    return import_module(name, __package__)


def parse_event(context: Context) -> object:
    body = context._body
    if not body:
        return {}
    if b"charset=" in context._head.lower():
        text = _decode(body, context.request.headers.get("content-type", ""))
    else:
        text = body.decode(errors="replace")
    text = text.removeprefix("\ufeff")
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _decode(body: bytes, content_type: str) -> str:
    charset = content_type.lower().partition("charset=")[2].partition(";")[0].strip('" ')
    if charset in LENIENT_CHARSETS or content_type.startswith("multipart/"):
        return body.decode(errors="replace")
    try:
        if codecs.lookup(charset).name in OTHER_CODECS:
            raise LookupError
        return body.decode(charset)
    except LookupError:
        raise RequestError(415, f"the body's charset {charset!r} is not known") from None
    except UnicodeError:
        raise RequestError(400, f"the body is not valid {charset}") from None
