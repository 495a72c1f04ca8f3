"""A bare ASGI application that waits, as for a database."""

import asyncio
import os
from typing import Any

WAIT_SECONDS = int(os.environ["WAIT_MS"]) / 1000
HEADERS = [(b"content-type", b"text/plain"), (b"content-length", b"11")]


async def app(scope: dict[str, Any], receive: Any, send: Any) -> None:
    if scope["type"] == "http":
        await asyncio.sleep(WAIT_SECONDS)
        await send({"type": "http.response.start", "status": 200, "headers": HEADERS})
        await send({"type": "http.response.body", "body": b"hello world"})
