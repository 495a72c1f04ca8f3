"""Gives a handler the Flask application and request that Fission's image would."""

from __future__ import annotations

import contextlib
import io
import json
import logging
from typing import TYPE_CHECKING, Any

import flask
from werkzeug.exceptions import HTTPException
from werkzeug.utils import cached_property

from .answers import NOT_JSON, Head, Stream
from .environ import make_environ
from .errors import HandlerError

if TYPE_CHECKING:
    from .answers import Answer
    from .context import Context


class _Request(flask.Request):
    """Werkzeug ends the address of a route itself with a `/`, which its caller did not."""

    @cached_property
    def base_url(self) -> str:
        url = flask.Request(self.environ, populate_request=False).base_url
        return url.removesuffix("/") if self.script_root and self.path == "/" else url

    @cached_property
    def url(self) -> str:
        url = flask.Request(self.environ, populate_request=False).url
        return self.base_url + "".join(url.partition("?")[1:])


class FlaskBridge:
    def __init__(self, root: str, is_loading: bool) -> None:
        self._app = flask.Flask("function", root_path=root, instance_path=root)
        self._app.request_class = _Request
        self._app.logger.setLevel(logging.DEBUG)
        self._loading = self._app.app_context()
        if is_loading:
            self._loading.push()

    def end_loading(self) -> None:
        _pop(self._loading)

    def enter(self, context: Context) -> None:
        """Makes `flask.request` and `flask.current_app` work until the call ends."""
        if context._flask_context is not None:
            return
        context._flask_context = False  # Flask's own imports come back here.
        request = context.request
        headers = [
            (name, value.encode().decode("latin-1")) for name, value in request.headers.items()
        ]
        environ = make_environ(request.method, request.path, request.query_string.encode(), headers)
        environ["CONTENT_LENGTH"] = str(len(request.body))
        environ["wsgi.input"] = io.BytesIO(request.body)
        context._flask_context = self._app.request_context(environ)
        context._flask_context.push()

    def leave(self, context: Context) -> None:
        if context._flask_context:
            _pop(context._flask_context)

    def answer(self, result: Any) -> Answer:
        response = self._app.make_response(result)
        headers = [(name.lower(), value) for name, value in response.headers]
        head = Head(response.status_code, headers)
        if hasattr(response.response, "__aiter__"):
            return head, Stream(response.response, getattr(response.response, "aclose", list))
        if not response.is_sequence:
            return head, Stream(response.response, response.close)
        with contextlib.closing(response):
            body = b"".join(response.iter_encoded())
        data = result[0] if isinstance(result, tuple) else result
        if isinstance(data, (dict, list)) and (b"NaN" in body or b"Infinity" in body):
            json.loads(body, parse_constant=_refuse_constant)
        return head, body

    def answer_to_abort(self, error: BaseException) -> Answer | None:
        return self.answer(error.get_response()) if isinstance(error, HTTPException) else None


def _pop(flask_context: Any) -> None:
    # A context entered by an import inside another task or thread has ended with it.
    with contextlib.suppress(LookupError):
        flask_context.pop()


def _refuse_constant(_: str) -> None:
    raise HandlerError(NOT_JSON)
