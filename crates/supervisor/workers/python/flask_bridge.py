"""Gives a function the Flask application and request that Fission's image would."""

from __future__ import annotations

import contextlib
import io
import logging
import sys
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import flask
from werkzeug.exceptions import HTTPException

if TYPE_CHECKING:
    from flask.ctx import AppContext, RequestContext

    from .context import Request
    from .frames import Answer


class FlaskBridge:
    def __init__(self, root: str) -> None:
        self._app = flask.Flask("function", root_path=root, instance_path=root)
        self._app.logger.setLevel(logging.DEBUG)
        self._context: AppContext | RequestContext | None = None

    def enter(self, request: Request | None) -> None:
        """Makes `flask.current_app` work, and `flask.request` too during a call."""
        app = self._app
        self._context = app.request_context(_environ(request)) if request else app.app_context()
        self._context.push()

    def leave(self) -> None:
        context, self._context = self._context, None
        # A context entered by an import inside a coroutine or a thread has ended with it.
        with contextlib.suppress(LookupError):
            if context:
                context.pop()

    def answer(self, result: Any) -> Answer:
        response = self._app.make_response(result)
        with contextlib.closing(response):
            body = b"".join(response.iter_encoded())
        headers = [(name.lower(), value) for name, value in response.headers]
        return {"status": response.status_code, "headers": headers}, body

    def answer_to_abort(self, error: BaseException) -> Answer | None:
        return self.answer(error.get_response()) if isinstance(error, HTTPException) else None


def _environ(request: Request) -> dict[str, object]:
    environ: dict[str, object] = {
        "HTTP_" + name.upper().replace("-", "_"): value.encode().decode("latin-1")
        for name, value in request.headers.items()
    }
    return environ | {
        "REQUEST_METHOD": request.method,
        "SCRIPT_NAME": "",
        "PATH_INFO": unquote(request.path, "latin-1"),
        "QUERY_STRING": request.query_string.encode().decode("latin-1"),
        "CONTENT_TYPE": request.headers.get("content-type", ""),
        "CONTENT_LENGTH": str(len(request.body)),
        "SERVER_NAME": "localhost",
        "SERVER_PORT": "80",
        "SERVER_PROTOCOL": "HTTP/1.1",
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": "http",
        "wsgi.input": io.BytesIO(request.body),
        "wsgi.input_terminated": True,
        "wsgi.errors": sys.stderr,
    }
