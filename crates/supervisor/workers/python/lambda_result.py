"""Reads a result that has the shape of AWS Lambda's HTTP response."""

from __future__ import annotations

from .answers import to_json
from .errors import HandlerError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FIELDS = {
    "statusCode",
    "statusDescription",
    "headers",
    "multiValueHeaders",
    "cookies",
    "body",
    "isBase64Encoded",
}


def is_lambda_result(result: Any) -> bool:
    return (
        isinstance(result, dict)
        and "statusCode" in result
        and result.keys() <= FIELDS
        and _text(result["statusCode"]).isdecimal()
    )


def as_tuple(result: Any) -> tuple[object, int, list[tuple[str, str]]]:
    """The same response as `(body, status, headers)`."""
    body, headers = result.get("body"), _headers(result)
    if isinstance(body, str) and result.get("isBase64Encoded") is True:
        body = _decode(body)
    if isinstance(body, (str, bytes)) and "content-type" not in dict(headers):
        kind = "text/plain; charset=utf-8" if isinstance(body, str) else "application/octet-stream"
        headers.append(("content-type", kind))
    return body, int(result["statusCode"]), headers


def _headers(result: dict[str, Any]) -> list[tuple[str, str]]:
    groups = [result.get("headers") or {}, result.get("multiValueHeaders") or {}]
    if not all(hasattr(group, "items") for group in groups):
        raise HandlerError("the result's headers must map names to values")
    pairs = (
        (str(name).lower(), _text(value))
        for group in [*groups, {"set-cookie": result.get("cookies")}]
        for name, values in group.items()
        for value in (values if isinstance(values, (list, tuple)) else [values])
        if value is not None
    )
    return list(dict.fromkeys(pairs))


def _text(value: object) -> str:
    # As JSON spells them: `true`, and 404 for `HTTPStatus.NOT_FOUND`.
    return to_json(value) if isinstance(value, int) else str(value)


def _decode(body: str) -> bytes:
    import base64

    try:
        return base64.b64decode("".join(body.split()), validate=True)
    except ValueError:
        raise HandlerError("the result has isBase64Encoded, but its body is not base64") from None
