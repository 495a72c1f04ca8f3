"""The local worker: serves one function over the socket on descriptor 3."""

from __future__ import annotations

import json
import os
import site
import sys
from os import getpid, read, write
from time import monotonic

from .frames import LENGTHS, pack, to_json, unpack
from .function import Function

SOCKET = 3
READ_SIZE = 65536
BATCH_WINDOW = 0.010
BATCH_DROPPED = LENGTHS.pack(0, 0)
LOG_MARK = b"\0next call\0"


def serve() -> None:
    os.set_inheritable(SOCKET, False)
    if libraries := os.environ.pop("CONSOLE_LIBRARIES", None):
        sys.path.append(libraries)
        site.setquit()
    else:
        site.main()  # Left out by `-S`: the interpreter's own packages.
    stdout, stderr = sys.stdout, sys.stderr
    # By the line, so that what a call printed survives its being killed.
    stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    # Before the function's code can redirect it.
    log, pid = os.dup(1), getpid()
    write(SOCKET, pack({"ready": True}))

    # The first call may be right behind this frame, so nothing is read ahead.
    lengths = _read_up_to(b"", LENGTHS.size)
    load = json.loads(unpack(_read_up_to(lengths, LENGTHS.size + sum(LENGTHS.unpack(lengths))))[0])
    call = Function(load["load"], os.path.realpath(load["root"])).call

    last_head, encoded_head = None, b""
    batch, batch_closes, answered_at = b"", 0.0, 0.0
    while True:
        frame = batch or read(SOCKET, READ_SIZE)
        if len(frame) < 8:
            frame = _read_up_to(frame, 8)
        head_size, body_size = LENGTHS.unpack_from(frame)
        body_start = 8 + head_size
        end = body_start + body_size
        if len(frame) < end:
            frame = _read_up_to(frame, end)
        if not head_size:
            batch, batch_closes = frame[8:], answered_at + BATCH_WINDOW
            continue
        batch = frame[end:]

        head, body = call(frame[8:body_start], frame[body_start:end])

        stdout.flush()
        stderr.flush()
        if getpid() != pid:
            os._exit(0)  # A forked child must not answer, or take calls.
        if head is not last_head:
            last_head, encoded_head = head, to_json(head).encode()
        frame = LENGTHS.pack(len(encoded_head), len(body)) + encoded_head + body
        answered_at = monotonic()
        sent = write(SOCKET, frame)
        while sent < len(frame):
            sent += write(SOCKET, memoryview(frame)[sent:])

        # Only after the answer is out: the server takes the rest back if it finds none in time.
        if batch and monotonic() < batch_closes and "fatal" not in head:
            write(log, LOG_MARK)
        elif batch:
            batch = b""
            write(SOCKET, BATCH_DROPPED)


def _read_up_to(start: bytes, size: int) -> bytes:
    data = bytearray(start)
    while len(data) < size:
        chunk = read(SOCKET, min(size - len(data), 16 * READ_SIZE))
        if not chunk:
            os._exit(0)  # At once: a thread that the function left must not keep us alive.
        data += chunk
    return bytes(data)
