"""Is started when the report has failed for the last time. A real one would page someone."""

from typing import Any


def main(event: Any) -> None:
    print(f"{event['function']} failed: {event['error']}")
