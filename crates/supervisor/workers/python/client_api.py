"""The requests on `CONSOLE_SOCKET`, and what their answers mean. A client adds the sending."""

from __future__ import annotations

import json
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import builtins
    from collections.abc import Callable
    from datetime import datetime
    from typing import Any

    # Sends a request, and gives what the second argument makes of the answer, or an awaitable.
    Send = Callable[[bytes, "Callable[[Answer], Any]"], Any]

# Further connections are closed after their request.
MAX_IDLE = 64
READ_SIZE = 65536
ESCAPES = {byte: f"%{byte:02X}" for byte in range(256) if byte > 127 or not chr(byte).isalnum()}

_to_json = json.JSONEncoder(allow_nan=False, separators=(",", ":")).encode


class ConsoleError(Exception):
    """The server refused a request or cannot be reached, or an invoked function failed."""

    __module__ = "fission_console"

    def __init__(
        self, message: str, code: str = "upstream_unavailable", status: int = 502, body: Any = None
    ) -> None:
        super().__init__(message)
        self.code, self.status, self.body = code, status, body


class IdleConnections:
    """A client's sockets between requests. A forked child starts with none."""

    def __init__(self) -> None:
        self._idle: list[Any] = []
        os.register_at_fork(after_in_child=self._idle.clear)

    def take(self) -> Any:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def release(self, connection: Any, is_reusable: bool) -> None:
        if is_reusable and len(self._idle) < MAX_IDLE:
            self._idle.append(connection)
        else:
            connection.close()


class Answer:
    """Gathers one, which is always sized."""

    def __init__(self) -> None:
        self.status = 0
        self.body = b""
        self._head = b""
        self._parts: list[bytes] = []
        self._missing = 0

    def add(self, data: bytes) -> bool:
        """Whether it is whole now."""
        if not data:
            raise ConnectionResetError("the connection was closed")
        if not self.status:
            self._head, found, data = (self._head + data).partition(b"\r\n\r\n")
            if not found:
                return False
            self._head = self._head.lower()
            self.status = int(self._head[9:12])
            self._missing = int(self.header(b"content-length") or 0)
        self._parts.append(data)
        self._missing -= len(data)
        if self._missing > 0:
            return False
        self.body = b"".join(self._parts)
        return True

    def header(self, name: bytes) -> bytes:
        return self._head.partition(b"\r\n%b: " % name)[2].partition(b"\r\n")[0]

    def keeps_connection(self) -> bool:
        return b"\r\nconnection: close" not in self._head

    def json(self) -> Any:
        """Raises the server's refusal."""
        value = json.loads(self.body.decode()) if self.body else {}
        if self.status >= 400:
            message = value.get("error", f"the server answered {self.status}")
            raise ConsoleError(message, value.get("code", "invalid_input"), self.status)
        return value

    def is_done_unless(self, status: int) -> bool:
        if self.status != status:
            self.json()
        return self.status != status


def socket_path() -> str:
    if path := os.environ.get("CONSOLE_SOCKET"):
        return path
    raise ConsoleError("this function has no server behind it: CONSOLE_SOCKET is not set")


def unreachable(error: OSError) -> ConsoleError:
    return ConsoleError(f"the server gave no answer on CONSOLE_SOCKET: {error}")


class Kv:
    """The tenant's keys, with JSON values. A `ttl` is seconds, or text such as `15m`."""

    def __init__(self, send: Send) -> None:
        self._send = send

    def get(self, key: str, default: Any = None) -> Any:
        request = _request("GET", _key_path(key))
        return self._send(request, lambda answer: _stored(answer, key, default))

    def entry(self, key: str) -> Any:
        """The value and its ETag, for `if_match`. A missing key has `None` and an empty ETag."""

        def read(answer: Answer) -> tuple[Any, str]:
            return _stored(answer, key, None), answer.header(b"etag").decode().strip('"')

        return self._send(_request("GET", _key_path(key)), read)

    def put(
        self,
        key: str,
        value: Any,
        *,
        ttl: int | str | None = None,
        if_absent: bool = False,
        if_match: str | None = None,
    ) -> Any:
        """False if a condition did not hold."""
        headers = "if-none-match: *\r\n" if if_absent or if_match == "" else ""
        if if_match is not None and if_match != "":
            headers += f'if-match: "{_escape(if_match)}"\r\n'
        request = _request("PUT", _key_path(key) + _query(ttl=ttl), _to_json(value), headers)
        return self._send(request, lambda answer: answer.is_done_unless(412))

    def delete(self, key: str) -> Any:
        """False if there was no such key."""
        request = _request("DELETE", _key_path(key))
        return self._send(request, lambda answer: answer.is_done_unless(404))

    def add(self, key: str, amount: int = 1, *, ttl: int | str | None = None) -> Any:
        """The new value. `ttl` counts only if this makes the key."""
        request = _request("POST", _key_path(key) + _query(ttl=ttl), _to_json({"add": amount}))
        return self._send(request, lambda answer: answer.json()["value"])

    def list(self, prefix: str = "", *, after: str | None = None, limit: int | None = None) -> Any:
        """One page of keys, in order."""

        def read(answer: Answer) -> builtins.list[str]:
            return [entry["key"] for entry in answer.json()]

        query = _query(prefix=prefix or None, after=after, limit=limit)
        return self._send(_request("GET", f"/v1/kv{query}"), read)


class Jobs:
    def __init__(self, send: Send) -> None:
        self._send = send

    def start(
        self,
        function: str,
        event: Any = None,
        *,
        name: str | None = None,
        retries: int | None = None,
        delay: int | str | None = None,
        run_at: datetime | str | None = None,
    ) -> Any:
        """The job, once it is stored. A `delay` is seconds, or text such as `15m`."""
        fields = {
            "function": function,
            "event": event,
            "name": name,
            "retries": retries,
            "delay": f"{delay}s" if isinstance(delay, (int, float)) else delay,
            "run_at": run_at if run_at is None or isinstance(run_at, str) else run_at.isoformat(),
        }
        body = _to_json({name: value for name, value in fields.items() if value is not None})
        return self._send(_request("POST", "/v1/jobs", body), Answer.json)


def invoker(send: Send) -> Callable[..., Any]:
    def invoke(function: str, event: Any = None) -> Any:
        """What the function answered. A failure, or a status from 400 up, is a `ConsoleError`."""
        path = f"/v1/functions/{_escape(function)}/invoke"
        request = _request("POST", path, _to_json({} if event is None else event))
        return send(request, lambda answer: _result(answer.json(), function))

    return invoke


def _result(invoked: dict[str, Any], function: str) -> Any:
    status, text = invoked["status"], invoked["response_raw"]
    body = text or None
    if "response_base64" in invoked:
        from binascii import a2b_base64

        body = a2b_base64(invoked["response_base64"])
    elif text and invoked["headers"].get("content-type", "").partition(";")[0].endswith("json"):
        body = _json_or_text(text)
    if status < 400:
        return body
    cause = f"failed: {invoked['error']}" if "error" in invoked else f"answered {status}"
    raise ConsoleError(f"{function} {cause}", "function_error", status, body)


def _json_or_text(text: str) -> Any:
    """A function may label any text as JSON."""
    try:
        return json.loads(text)
    except ValueError:
        return text


def _stored(answer: Answer, key: str, default: Any) -> Any:
    if answer.status == 404:
        return default
    if answer.status != 200:
        return answer.json()
    try:
        return json.loads(answer.body.decode())
    except ValueError:
        raise ConsoleError(f"the value of {key!r} is not JSON", "conflict", 409) from None


def _request(method: str, path: str, body: str = "", headers: str = "") -> bytes:
    # A process that `multiprocessing` has spawned has no calls.
    events = sys.modules.get(f"{__package__}.events")
    if call := events and events.current_call():
        headers += f"x-console-call: {call.decode()}\r\n"
    if body:
        headers += f"content-type: application/json\r\ncontent-length: {len(body)}\r\n"
    return f"{method} {path} HTTP/1.1\r\nhost: localhost\r\n{headers}\r\n{body}".encode()


def _key_path(key: str) -> str:
    return f"/v1/kv/{_escape(key)}"


def _query(**values: object) -> str:
    given = [f"{name}={_escape(str(value))}" for name, value in values.items() if value is not None]
    return "?" + "&".join(given) if given else ""


def _escape(text: str) -> str:
    if not isinstance(text, str) or not text:
        raise TypeError(f"a key or a name must be text that is not empty, not {text!r}")
    return text.encode().decode("latin-1").translate(ESCAPES)
