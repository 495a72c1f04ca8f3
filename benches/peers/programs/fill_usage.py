"""Fills a server's database with a month's usage: 10,000 tenants, whose two functions are called each day."""

import sqlite3
import sys
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone

TENANTS = 10_000
DAYS = 28


def rows(month: datetime) -> Iterator[tuple[str, int, str, str, int]]:
    days = [month + timedelta(days=day) for day in range(DAYS)]
    periods = [("month", month, DAYS)] + [(period, day, 1) for period in ("day", "hour") for day in days]
    for period, start, length in periods:
        for tenant in range(TENANTS):
            for function in ("orders", "report"):
                yield period, int(start.timestamp()) * 1_000_000, f"fission-{tenant:016x}", function, 100 * length


def main(database: str, month: str) -> None:
    with sqlite3.connect(database) as connection:
        connection.executemany(
            "INSERT INTO usage_counts VALUES (?1, ?2, ?3, ?4, 0, ?5, 1, ?5 * 1234, ?5 * 321, ?5 * 99, 0)",
            rows(datetime.strptime(month, "%Y-%m").replace(tzinfo=timezone.utc)),
        )
    connection.close()


main(*sys.argv[1:])
