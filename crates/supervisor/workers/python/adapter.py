"""The Fission adapter: `handle` is the function that Fission's Python server calls."""

from __future__ import annotations

import glob
import io
import json
import os
import socket
import sys
import time
import urllib.request
import uuid
from typing import TYPE_CHECKING, Any, BinaryIO
from urllib.parse import quote

from flask import Response, request

from .answers import Stream
from .context import Context
from .errors import HandlerError, explain, is_fatal
from .frames import pack, unpack
from .function import Function

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

    Head = dict[str, Any]
    Answer = tuple[Head, bytes]

FRAME_TYPE = "application/vnd.fission-console.frame"
MAX_LOG_BYTES = 65536
CUT_NOTE = b"\n[log cut at 64 KB]\n"
REPORT_TIMEOUT_SECONDS = 2
ROOT = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))


class Log(io.RawIOBase):
    """Passes output on to the pod's log, and keeps the start of it for the current call."""

    def __init__(self, pod_log: BinaryIO) -> None:
        self._pod_log = pod_log
        self._kept = b""

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._pod_log.fileno()

    def write(self, data: ReadableBuffer) -> int:
        chunk = bytes(data)
        self._kept += chunk[: MAX_LOG_BYTES + 1 - len(self._kept)]
        self._pod_log.write(chunk)
        self._pod_log.flush()
        return len(chunk)

    def take(self) -> str:
        kept, self._kept = self._kept, b""
        if len(kept) > MAX_LOG_BYTES:
            kept = kept[: MAX_LOG_BYTES - len(CUT_NOTE)] + CUT_NOTE
        return kept.decode(errors="ignore")


def read_config() -> Head:
    secrets = os.environ.get("CONSOLE_SECRETS_DIR", "/secrets")
    for path in glob.glob(f"{secrets}/*/*/config.json"):
        with open(path, "rb") as file:
            found: Head = json.load(file)
            return found
    raise FileNotFoundError(f"the function's configuration is not under {secrets}")


config = read_config()
function: Function | None = None
log = Log(sys.stdout.buffer)
sys.stdout = sys.stderr = io.TextIOWrapper(log, "utf-8", "backslashreplace", write_through=True)


def handle() -> Response:
    if request.mimetype != FRAME_TYPE:
        return serve_plain_request()
    encoded_call, body = unpack(request.get_data())
    if json.loads(encoded_call).get("revision") == config["revision"]:
        head, body = run(encoded_call, body)
    else:
        head, body = {"stale": True}, b""
    return Response(pack(head | {"pod": socket.gethostname()}, body), content_type=FRAME_TYPE)


def run(encoded_call: bytes, body: bytes) -> Answer:
    global function
    cold = function is None
    log.take()
    try:
        function = function or Function(config, ROOT)
        head, body = call_function(function, encoded_call, body)
    except BaseException as error:
        message, trace = explain(error, ROOT)
        head, body = {"error": {"message": message, "trace": trace}}, b""
        if is_fatal(error):
            head["fatal"] = True
    return head | {"logs": log.take(), "cold": cold}, body


def call_function(function: Function, encoded_call: bytes, body: bytes) -> Answer:
    call = json.loads(encoded_call)
    limit = call.get("max_response_bytes", float("inf"))
    context = Context(function.name, call["timeout_ms"], json.loads, encoded_call, body)
    try:
        head, content = function.call(context)
        body = collect(function, content, limit) if isinstance(content, Stream) else content
        if len(body) > limit:
            raise HandlerError(f"the response is {len(body)} bytes, over the limit of {limit}")
        return {"status": head.status, "headers": head.headers}, body
    finally:
        # A frame is the call's last word, so this work comes before the answer here.
        function.do_work(context, lambda error: print(*explain(error, ROOT), sep="\n"))
        function.end(context)


def collect(function: Function, stream: Stream, limit: float) -> bytes:
    body = bytearray()
    try:
        while (chunk := function.read(stream)) is not None:
            body += chunk
            if len(body) > limit:
                raise HandlerError(f"the streamed response is over the limit of {limit} bytes")
    finally:
        function.close(stream)
    return bytes(body)


def serve_plain_request() -> Response:
    call = {
        "id": str(uuid.uuid4()),
        "method": request.method,
        "path": quote(request.path),
        "query": request.query_string.decode(errors="replace"),
        "headers": [(name.lower(), value) for name, value in request.headers],
        "params": {},
        "timeout_ms": config["timeout_ms"],
    }
    started = time.time()
    head, body = run(json.dumps(call).encode(), request.get_data())
    if error := head.get("error"):
        print(error["message"], error["trace"], sep="\n")
        body = b"Internal Server Error"
    status = head.get("status", 500)

    if trigger := request.headers.get("X-Fission-Timer-Name"):
        report(
            {
                "id": call["id"],
                "trigger": trigger,
                "started_at_ms": int(started * 1000),
                "duration_ms": int((time.time() - started) * 1000),
                "status": status,
                "cold": head["cold"],
                "error": error,
                "logs": head["logs"],
                "revision": config["revision"],
            }
        )
        status = 200 if status == 404 else status
    return Response(body, status, head.get("headers"))


def report(call: Head) -> None:
    if not (target := config.get("report")):
        return
    headers = {"Content-Type": "application/json", "X-Console-Report-Key": target["key"]}
    post = urllib.request.Request(target["url"], json.dumps(call).encode(), headers)
    # Not through a proxy that the function's own variables may name.
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        opener.open(post, timeout=REPORT_TIMEOUT_SECONDS).close()
    except Exception as error:
        print(f"could not report a scheduled call: {error}")
