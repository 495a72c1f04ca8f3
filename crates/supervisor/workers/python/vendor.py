"""The `lambda` and `yandex` styles: their context and results. The supervisor makes the event."""

from __future__ import annotations

import json
import os

from .answers import JSON, NOT_JSON
from .errors import HandlerError
from .lambda_result import FIELDS, is_lambda_result

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .context import Context

STYLES = ("lambda", "yandex")


class Vendor:
    def __init__(self, config: dict[str, Any], root: str, memory_mb: int) -> None:
        name = config["function_name"]
        self._is_lambda = config["handler_style"] == "lambda"
        self._fields: dict[str, object] = {"memory_limit_in_mb": str(memory_mb)}
        if not self._is_lambda:
            self._fields.update(function_version=config["revision"], token=None)
            return
        self._fields.update(
            function_version="$LATEST",
            invoked_function_arn=f"arn:aws:lambda:local:000000000000:function:{name}",
            log_group_name=f"/aws/lambda/{name}",
            log_stream_name=config["revision"],
            identity=None,
            client_context=None,
        )
        os.environ.update(
            AWS_LAMBDA_FUNCTION_NAME=name,
            AWS_LAMBDA_FUNCTION_VERSION="$LATEST",
            AWS_LAMBDA_FUNCTION_MEMORY_SIZE=str(memory_mb),
            LAMBDA_TASK_ROOT=root,
        )

    def complete(self, context: Context) -> None:
        vars(context).update(self._fields)
        if self._is_lambda:
            vars(context)["aws_request_id"] = context.request_id

    def response(self, context: Context, result: object) -> dict[str, Any]:
        """The result in Lambda's shape, as every style reads that."""
        integration = context.request.headers["x-console-integration"]
        if integration == "raw" and isinstance(result, (str, bytes)):
            return {"statusCode": 200, "body": result}
        if not isinstance(result, dict) or not self._is_response(integration, result):
            return {"statusCode": 200, "headers": dict(JSON.headers), "body": _to_json(result)}

        response = {"statusCode": 200, **{name: result[name] for name in FIELDS & result.keys()}}
        if not is_lambda_result(response):
            raise HandlerError(f"the result's statusCode {result['statusCode']!r} is no number")
        headers, lists = response.get("headers") or {}, response.get("multiValueHeaders") or {}
        if isinstance(headers, dict) and isinstance(lists, dict):
            listed = {str(name).lower() for name in lists}
            if not self._is_lambda:
                response["headers"] = {k: v for k, v in headers.items() if k.lower() not in listed}
            elif "content-type" not in listed | {str(name).lower() for name in headers}:
                response["headers"] = {**headers, **dict(JSON.headers)}
        if isinstance(body := response.get("body"), bytes) and response.get("isBase64Encoded"):
            response["body"] = body.decode()
        elif isinstance(body, (dict, list)):
            response["body"] = _to_json(body)
        return response

    def _is_response(self, integration: str, result: dict[str, Any]) -> bool:
        if integration != "http":
            return integration == "direct" and is_lambda_result(result)
        return "statusCode" in result or (not self._is_lambda and "body" in result)


def _to_json(value: object) -> str:
    def number(other: object) -> float:
        from decimal import Decimal

        # DynamoDB's client gives every number as one.
        if isinstance(other, Decimal):
            return float(other)
        raise HandlerError(f"the result has a {type(other).__name__}, which JSON cannot hold")

    try:
        return json.dumps(value, default=number, allow_nan=False)
    except ValueError as error:
        if str(error).startswith("Out of range float"):
            raise HandlerError(NOT_JSON) from None
        raise
