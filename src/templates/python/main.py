from typing import Any


def main(event: dict[str, Any], context: Any) -> dict[str, str]:
    """`event` is the request's JSON body, and a returned dict is sent as JSON."""
    name = event.get("name", "world")
    print(f"greeting {name}")  # What you print is this call's log.
    return {"message": f"Hello, {name}!"}
