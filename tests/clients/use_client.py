"""Uses the generated package `api`. Arguments: the server's URL, a token and a zip."""

import sys
import time
from io import BytesIO
from pathlib import Path
from typing import Any, TypeVar

from api import AuthenticatedClient, Client, models
from api.api.calls import get_route, post_public
from api.api.functions import create_function, delete_function, list_functions, put_archive
from api.api.time_triggers import create_timer, list_timers
from api.api.v1_functions import v1_create_function, v1_delete_function, v1_get_function
from api.api.v1_triggers import v1_create_trigger
from api.api.versions import v1_upload
from api.types import File, Response

T = TypeVar("T")

url, token, archive = sys.argv[1:]
client = AuthenticatedClient(url, token, raise_on_unexpected_status=True)


def parsed(response: Response[Any], kind: type[T]) -> T:
    assert isinstance(response.parsed, kind), response
    return response.parsed


def zip_file() -> File:
    return File(BytesIO(Path(archive).read_bytes()), "code.zip", "application/zip")


def call(route: str) -> bytes:
    return parsed(get_route.sync_detailed(route, client=client), File).payload.read()


def console_api() -> None:
    function = models.CreateFunctionJsonBody(
        name="hello", language=models.Language.PYTHON, code="def main(): return 'created'"
    )
    parsed(create_function.sync_detailed(client=client, body=function), models.FunctionCreated)
    assert call("hello") == b"created"

    form = models.ArchiveFunctionFields(archive=zip_file(), entrypoint="handler.handle")
    parsed(put_archive.sync_detailed("hello", client=client, body=form), models.CodeUpdated)
    assert call("hello") == b"uploaded"

    timer = models.CreateTimerBody(name="yearly", function_name="hello", cron="0 0 1 1 *")
    parsed(create_timer.sync_detailed(client=client, body=timer), models.Timer)
    [listed] = parsed(list_functions.sync_detailed(client=client), list)
    assert (listed.metadata.name, listed.spec.environment.name) == ("hello", "python-env")
    [listed] = parsed(list_timers.sync_detailed(client=client), list)
    assert (listed.spec.cron, listed.spec.functionref.name) == ("0 0 1 1 *", "hello")

    parsed(delete_function.sync_detailed("hello", client=client), models.FunctionDeleted)
    error = parsed(delete_function.sync_detailed("hello", client=client), models.ErrorBody)
    assert error.code is models.Code.NOT_FOUND


def v1_api() -> None:
    def read() -> models.FunctionModel:
        return parsed(v1_get_function.sync_detailed("second", client=client), models.FunctionModel)

    function = models.V1CreateFunctionBody(name="second", runtime=models.Runtime("python3.11"))
    parsed(v1_create_function.sync_detailed(client=client, body=function), models.FunctionModel)
    form = models.UploadForm(code=zip_file())
    parsed(v1_upload.sync_detailed("second", client=client, body=form), models.UploadQueued)
    while read().pending_version:
        time.sleep(0.1)
    assert read().runtime is function.runtime

    trigger = models.V1CreateTriggerBody(type_=models.TriggerType.HTTP, function="second")
    parsed(v1_create_trigger.sync_detailed(client=client, body=trigger), models.TriggerModel)
    event = models.PostPublicJsonBody.from_dict({"n": 1})
    answer = post_public.sync_detailed(str(read().id), client=Client(url), body=event)
    assert b"uploaded" in parsed(answer, File).payload.read(), answer

    assert v1_delete_function.sync_detailed("second", client=client).status_code == 204


console_api()
v1_api()
