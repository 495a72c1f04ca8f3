"""A nightly job: lists what is due for renewal, and posts it to CHAT_WEBHOOK_URL if that is set."""

import csv
import json
import os
from datetime import date, timedelta
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

NOTICE = timedelta(days=30)


def main(event: dict[str, Any]) -> dict[str, list[str]]:
    # A schedule sends an empty event; {"today": "2030-01-15"} tries another day.
    today = date.fromisoformat(event["today"]) if "today" in event else date.today()
    with Path(__file__).with_name("renewals.csv").open(encoding="utf-8-sig", newline="") as file:
        due = [
            f"{row['item']} expires on {row['expires']}"
            for row in csv.DictReader(file)
            if date.fromisoformat(row["expires"]) <= today + NOTICE
        ]

    print(f"{len(due)} due for renewal")
    if due and (url := os.environ.get("CHAT_WEBHOOK_URL")):
        message = json.dumps({"text": "\n".join(due)}).encode()
        urlopen(Request(url, message, {"Content-Type": "application/json"}), timeout=10).close()
    return {"due": due}
