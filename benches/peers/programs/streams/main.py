"""A bare ASGI application: /events?<count>, /large?<megabytes>, /idle and a WebSocket."""

import asyncio
import time
from typing import Any

START = {"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"text/event-stream")]}
BLOCK = bytes(1 << 16)


async def app(scope: dict[str, Any], receive: Any, send: Any) -> None:
    async def write(body: bytes) -> None:
        await send({"type": "http.response.body", "body": body, "more_body": True})

    async def until_closed() -> None:
        while not (await receive())["type"].endswith("disconnect"):
            pass

    if scope["type"] == "websocket":
        await send({"type": "websocket.accept"})
        await send({"type": "websocket.send", "text": "open"})
        await until_closed()
    elif scope["type"] == "http":
        await send(START)
        if scope["path"].endswith("/events"):
            for _ in range(int(scope["query_string"])):
                await asyncio.sleep(0.004)
                await write(b"data: %d\n\n" % time.time_ns())
        elif scope["path"].endswith("/large"):
            for _ in range(int(scope["query_string"]) * 16):
                await write(BLOCK)
        elif scope["path"].endswith("/idle"):
            await write(b"data: open\n\n")
            await until_closed()
        await send({"type": "http.response.body"})
