"""What a handler is given: its event and its context. Nothing is parsed until it is read."""

from __future__ import annotations

import json
from functools import cached_property
from time import monotonic

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from .frames import Head


def parse_event(body: bytes) -> object:
    if not body:
        return {}
    text = body.decode(errors="replace").removeprefix("\ufeff")
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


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
    def __init__(self, head: Head, body: bytes) -> None:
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
    def __init__(self, function_name: str, encoded_head: bytes, body: bytes) -> None:
        self.function_name = function_name
        self._encoded_head = encoded_head
        self._body = body
        self._started = monotonic()

    @cached_property
    def head(self) -> Head:
        head: Head = json.loads(self._encoded_head.decode())
        return head

    @cached_property
    def request(self) -> Request:
        return Request(self.head, self._body)

    @property
    def request_id(self) -> str:
        return str(self.head["id"])

    def get_remaining_time_in_millis(self) -> int:
        return max(0, int(self.head["timeout_ms"] - (monotonic() - self._started) * 1000))
