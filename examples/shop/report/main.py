"""Lists the products that are running out. The event says what counts as few."""

from typing import Any

from catalog import PRODUCTS, in_stock


def main(event: Any, context: Any) -> dict[str, list[str]]:
    return {"reorder": [name for name in PRODUCTS if in_stock(context.kv, name) < event["below"]]}
