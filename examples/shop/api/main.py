"""Shows one product, and counts how often it was seen."""

import os
from typing import Any

from catalog import PRODUCTS, in_stock, key


def main(event: Any, context: Any) -> tuple[dict[str, Any], int]:
    name = context.request.params["id"]
    product = PRODUCTS.get(name)
    if product is None:
        return {"error": "there is no such product"}, 404
    price = f"{product.cents / 100:.2f} {os.environ['CURRENCY']}"
    stock, views = in_stock(context.kv, name), context.kv.add(key(f"views/{name}"))
    return {"title": product.title, "price": price, "stock": stock, "views": views}, 200
