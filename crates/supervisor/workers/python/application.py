"""The `app` style: runs an ASGI or WSGI application on uvicorn."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import gc
import logging
import socket
from collections.abc import Callable
from typing import Any

from . import events
from .asgi import Calls, ReportedError, http_protocol, websocket_protocol
from .errors import HandlerError
from .loading import load_application, prepare
from .loop import Timeouts, control_closed, new_loop, run_until
from .modules import find_package_base
from .wire import BACKLOG, LISTENER
from .wsgi import WsgiBridge

YEAR = 365 * 86400


def load(config: dict[str, Any], root: str, threads: int) -> Callable[[], None]:
    """Returns once the application has started, with what serves it until the end."""
    package_base = find_package_base(root, config["file"])
    prepare(config, root, package_base)
    # After `prepare`, so that the project's own versions win.
    import uvicorn

    loop = new_loop(True, threads)
    application, is_asgi = load_application(config["file"], config["symbol"], package_base)
    asyncio.set_event_loop(loop)  # An `asyncio.run` of the application's has unset it.
    calls = Calls(
        application if is_asgi else WsgiBridge(application, threads),
        Timeouts(loop, config["timeout_ms"]),
    )
    started: asyncio.Future[None] = loop.create_future()

    class Server(uvicorn.Server):
        """Stops when the control socket closes, and on no signal."""

        def capture_signals(self) -> Any:
            return contextlib.nullcontext()

        def install_signal_handlers(self) -> None:  # Before uvicorn 0.29.
            pass

        async def main_loop(self) -> None:
            started.set_result(None)
            await control_closed(loop)

    settings = uvicorn.Config(
        calls,
        interface="asgi3",
        http=http_protocol(),
        ws=websocket_protocol(calls.handshakes),
        lifespan="auto" if is_asgi else "off",
        backlog=BACKLOG,
        timeout_keep_alive=YEAR,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        ws_per_message_deflate=False,  # Its state would take most of an idle socket's memory.
        access_log=False,
        log_config=None,
        log_level="warning",
    )
    logging.getLogger("uvicorn.error").addFilter(_is_unreported)

    async def run() -> None:
        try:
            await Server(settings).serve([socket.socket(fileno=LISTENER)])
        except BaseException as error:
            if started.done():
                raise
            started.set_exception(calls.startup_error or error)
        if not started.done():
            started.set_exception(calls.startup_error or HandlerError("uvicorn did not start"))

    running = loop.create_task(run())
    run_until(loop, started)
    started.result()
    gc.freeze()  # What has loaded stays, so collections need not walk it again and again.

    def serve() -> None:
        run_until(loop, running)
        atexit._run_exitfuncs()  # A WSGI application has no other shutdown hooks.
        events.flush(None)

    return serve


def _is_unreported(record: logging.LogRecord) -> bool:
    return not (record.exc_info and record.exc_info[0] is ReportedError)
