"""Hears of payments from a provider, which signs each body with WEBHOOK_SECRET."""

import hashlib
import hmac
import os
from typing import Any

from catalog import PRODUCTS, key

SECRET = os.environ["WEBHOOK_SECRET"].encode()


def main(event: Any, context: Any) -> tuple[dict[str, str], int]:
    expected = hmac.new(SECRET, context.request.body, hashlib.sha256).hexdigest()
    given = context.request.headers.get("X-Signature", "")
    if not hmac.compare_digest(given.encode(), expected.encode()):
        return {"error": "the signature does not match"}, 401

    title = PRODUCTS[event["product"]].title
    context.kv.add(key(f"sold/{event['product']}"))
    # As a job, so that the provider does not wait for it.
    context.jobs.start(f"report{os.environ['SUFFIX']}", {"below": 1}, retries=2)
    print(f"paid for: {title}")
    return {"paid": title}, 202
