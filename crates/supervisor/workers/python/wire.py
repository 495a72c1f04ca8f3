"""The one form of HTTP that the supervisor sends to a handler, and the responses to it."""

from __future__ import annotations

import re

from .errors import HandlerError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .answers import Head

LISTENER = 3
CONTROL = 4
BACKLOG = 4096
HEAD_END = b"\r\n\r\n"
FAILED = b"HTTP/1.1 500 \r\nx-console-failed: 1\r\ncontent-length: 0\r\n\r\n"
NO_BODY = (204, 304)
# A handler's own copies are dropped.
OUR_HEADERS = {
    "connection",
    "content-length",
    "transfer-encoding",
    "x-console-done",
    "x-console-failed",
}

_find_call = re.compile(rb"\nx-console-call: ([^\r]*)").search
_find_length = re.compile(rb"\ncontent-length: (\d+)").search
_is_name = re.compile(r"[-!#$%&'*+.^_`|~0-9a-z]+").fullmatch
_find_control = re.compile(r"[\0-\x08\n-\x1f\x7f]").search


def call_and_length(request: bytes) -> tuple[bytes, int]:
    """All that every call needs of a request's head: its id, and the length of its body."""
    length = _find_length(request)
    return _find_call(request)[1], int(length[1]) if length else 0  # type: ignore[index]


def decode(request: bytes) -> dict[str, Any]:
    """The rest of the head, for a handler that asks."""
    first_line, call, *lines = request.decode(errors="replace").split("\r\n")
    method, target, _ = first_line.split(" ")
    path, _, query = target.partition("?")
    headers, params = [], {}
    for line in lines:
        name, _, value = line.partition(": ")
        if name == "x-console-params":
            from urllib.parse import parse_qsl

            params = dict(parse_qsl(value, keep_blank_values=True))
        else:
            headers.append((name, value))
    return {
        "id": call.partition(": ")[2],
        "method": method,
        "path": path,
        "query": query,
        "headers": headers,
        "params": params,
    }


def whole_response(request: bytes, head: Head, body: bytes, is_done: bool) -> bytes:
    start = head.encoded or _encode(head)
    done = b"x-console-done: 1\r\n" if is_done else b""
    if head.status in NO_BODY:
        return b"%b%b\r\n" % (start, done)
    length = len(body)
    if request.startswith(b"HEAD "):
        length, body = length or _declared_length(head) or 0, b""
    return b"%b%bcontent-length: %d\r\n\r\n%b" % (start, done, length, body)


class StreamedResponse:
    """Frames a stream's chunks. The head goes with the first, so an early failure is a 500."""

    def __init__(self, request: bytes, head: Head) -> None:
        self.is_started = self.is_finished = False
        self._has_body = head.status not in NO_BODY and not request.startswith(b"HEAD ")
        self._length = _declared_length(head)
        self._sent = 0
        self._last_chunk = b""
        self._head = head

    def encode(self, chunk: bytes | None) -> bytes:
        """`None` is the stream's end."""
        data = self._frame(chunk) if self._has_body else b""
        is_last = chunk is None or not self._has_body
        if not self.is_started and (data or is_last or self._length is None):
            if self._head.status in NO_BODY:
                framing = b""
            elif self._length is None:
                framing = b"transfer-encoding: chunked\r\n"
            else:
                framing = b"content-length: %d\r\n" % self._length
            data = b"%b%b\r\n%b" % (self._head.encoded or _encode(self._head), framing, data)
            self.is_started = True
        self.is_finished = is_last
        return data

    def _frame(self, chunk: bytes | None) -> bytes:
        if self._length is None:
            if chunk is None:
                return b"0\r\n\r\n"
            return chunk and b"%x\r\n%b\r\n" % (len(chunk), chunk)
        self._sent += len(chunk or b"")
        if self._sent > self._length or (chunk is None and self._sent < self._length):
            raise HandlerError("the stream's length is not the one in its content-length header")
        if chunk and self._sent == self._length:
            self._last_chunk = chunk  # It would end the response, and the stream may yet fail.
            return b""
        return self._last_chunk if chunk is None else chunk


def _declared_length(head: Head) -> int | None:
    length = dict(head.headers).get("content-length", "")
    return int(length) if length.isdecimal() else None


def _encode(head: Head) -> bytes:
    lines = [f"HTTP/1.1 {head.status} \r\n"]
    for name, value in head.headers:
        if not _is_name(name) or _find_control(value):
            raise HandlerError(f"the response's header {name!r} has an invalid name or value")
        if name not in OUR_HEADERS:
            lines.append(f"{name}: {value}\r\n")
    head.encoded = "".join(lines).encode()
    return head.encoded
