"""A request as WSGI describes it, with the caller's own address, scheme, host and prefix."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

OUR_KEYS = ("HTTP_X_FORWARDED_", "HTTP_X_FISSION_", "HTTP_X_JOB_")


def make_environ(
    method: str, path: str, query: bytes, headers: Iterable[tuple[str, str]]
) -> dict[str, Any]:
    """`path` is still escaped, and `headers` are read as Latin-1. The body is left to add."""
    environ: dict[str, Any] = {}
    for name, value in headers:
        key = "HTTP_" + name.upper().replace("-", "_")
        # A caller's `x_forwarded_for` must not pass for the server's `x-forwarded-for`.
        if "_" in name and key.startswith(OUR_KEYS) and not name.startswith("x-fission-params-"):
            continue
        if key in environ:
            value = environ[key] + ("; " if name == "cookie" else ",") + value
        environ[key] = value
    for key in "CONTENT_TYPE", "CONTENT_LENGTH":
        if "HTTP_" + key in environ:
            environ[key] = environ.pop("HTTP_" + key)

    scheme = environ.get("HTTP_X_FORWARDED_PROTO", "http")
    host = environ.get("HTTP_X_FORWARDED_HOST") or environ.get("HTTP_HOST", "localhost")
    server_name, port = split_host(host, scheme)
    if address := environ.get("HTTP_X_FORWARDED_FOR"):
        environ["REMOTE_ADDR"] = address
    environ |= {
        "REQUEST_METHOD": method,
        "SCRIPT_NAME": unquote(environ.get("HTTP_X_FORWARDED_PREFIX", ""), "latin-1"),
        "PATH_INFO": unquote(path, "latin-1"),
        "QUERY_STRING": query.decode("latin-1"),
        "HTTP_HOST": host,
        "SERVER_NAME": server_name,
        "SERVER_PORT": str(port),
        "SERVER_PROTOCOL": "HTTP/1.1",
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": scheme,
        "wsgi.input_terminated": True,
        "wsgi.errors": sys.stderr,
        "wsgi.multithread": True,
        "wsgi.multiprocess": True,
        "wsgi.run_once": False,
    }
    return environ


@lru_cache(64)
def split_host(host: str, scheme: str) -> tuple[str, int]:
    name, _, port = host.rpartition(":")
    if name and port.isdecimal() and len(port) <= 5:
        return name, int(port)
    return host, 443 if scheme == "https" else 80
