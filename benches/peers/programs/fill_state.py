"""Fills a server's database with one tenant's state: groups of 100 keys, such as user/42/07."""

import sqlite3
import sys


def main(database: str, namespace: str, count: str) -> None:
    keys = (f"user/{number // 100}/{number % 100:02}".encode() for number in range(int(count)))
    with sqlite3.connect(database) as connection:
        connection.executemany(
            "INSERT INTO state VALUES (?, ?, lower(hex(randomblob(16))), NULL, 100, randomblob(100))",
            ((namespace, key) for key in keys),
        )
    connection.close()


main(*sys.argv[1:])
