"""Streams a reply word by word as server-sent events, as a chat with a language model does."""

import asyncio
import json
from collections.abc import AsyncIterator
from typing import Any

HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache"}


async def tokens(prompt: str) -> AsyncIterator[str]:
    """Stands in for a model's streaming API."""
    for word in f"You said: {prompt}".split():
        await asyncio.sleep(0.05)
        yield word


async def events(prompt: str) -> AsyncIterator[str]:
    sent = 0
    try:
        async for token in tokens(prompt):
            yield f"data: {json.dumps({'token': token})}\n\n"
            sent += 1
        yield "data: [DONE]\n\n"
    finally:  # Also when the caller leaves.
        print(f"sent {sent} tokens")


async def main(event: Any, context: Any) -> tuple[AsyncIterator[str], int, dict[str, str]]:
    return events(context.request.query.get("prompt", "nothing")), 200, HEADERS
