"""What the shop sells. Each function that lists this folder under `shared` gets a copy."""

import os
from typing import Any, NamedTuple


class Product(NamedTuple):
    title: str
    cents: int
    stock: int


PRODUCTS = {
    "tea": Product("Green tea", 450, 40),
    "pot": Product("Clay teapot", 2900, 3),
}


def key(name: str) -> str:
    """A tenant has one store, so each environment has its own keys in it."""
    return f"shop{os.environ['SUFFIX']}/{name}"


def in_stock(kv: Any, product: str) -> int:
    sold: int = kv.get(key(f"sold/{product}"), 0)
    return PRODUCTS[product].stock - sold
