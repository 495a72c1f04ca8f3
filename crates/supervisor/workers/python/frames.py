"""The worker protocol's frames: two lengths, a JSON head and a raw body."""

from __future__ import annotations

import json
import struct

TYPE_CHECKING = False  # Importing `typing` would slow every start.
if TYPE_CHECKING:
    from typing import Any

    Head = dict[str, Any]
    Answer = tuple[Head, bytes]

LENGTHS = struct.Struct(">II")
to_json = json.JSONEncoder(separators=(",", ":")).encode


def pack(head: Head, body: bytes = b"") -> bytes:
    encoded = to_json(head).encode()
    return LENGTHS.pack(len(encoded), len(body)) + encoded + body


def unpack(frame: bytes) -> tuple[bytes, bytes]:
    """Splits a whole frame into its head, still encoded, and its body."""
    body_start = LENGTHS.size + LENGTHS.unpack_from(frame)[0]
    return frame[LENGTHS.size : body_start], frame[body_start:]
