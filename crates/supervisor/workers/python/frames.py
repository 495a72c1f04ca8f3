"""The adapter's frames: two lengths, a JSON head and a raw body."""

from __future__ import annotations

import struct

from .answers import to_json

LENGTHS = struct.Struct(">II")


def pack(head: dict[str, object], body: bytes) -> bytes:
    encoded = to_json(head).encode()
    return LENGTHS.pack(len(encoded), len(body)) + encoded + body


def unpack(frame: bytes) -> tuple[bytes, bytes]:
    """Splits a whole frame into its head, still encoded, and its body."""
    body_start = LENGTHS.size + LENGTHS.unpack_from(frame)[0]
    return frame[LENGTHS.size : body_start], frame[body_start:]
