"""Receives a webhook signed as GitHub signs them. Set WEBHOOK_SECRET, and make it public."""

import hashlib
import hmac
import os
from typing import Any

SECRET = os.environ["WEBHOOK_SECRET"].encode()


def main(event: Any, context: Any) -> tuple[dict[str, str], int]:
    request = context.request
    # The signature is of the bytes as they were sent, not of the parsed event.
    expected = "sha256=" + hmac.new(SECRET, request.body, hashlib.sha256).hexdigest()
    given = request.headers.get("X-Hub-Signature-256", "")
    if not hmac.compare_digest(given.encode(), expected.encode()):
        return {"error": "the signature does not match"}, 401

    kind = request.headers.get("X-GitHub-Event", "unknown")
    print(f"received {kind}: {event}")
    return {"received": kind}, 202
