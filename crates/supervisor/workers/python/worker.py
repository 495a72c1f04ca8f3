"""The worker's start (docs/worker-protocol.md): loads a function, and picks the server for it."""

from __future__ import annotations

import json
import os
import signal
import site
import sys

from . import blocking, events
from .function import Function
from .wire import CONTROL, LISTENER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

MAX_THREADS = 64
# A thread's 2 MB stack counts as memory, and all the stacks may take a quarter of it.
MB_FOR_EACH_THREAD = 8


def main() -> None:
    os.set_inheritable(LISTENER, False)
    os.set_inheritable(CONTROL, False)
    _survive_sigterm()
    _add_libraries()
    events.capture_output()

    with open(CONTROL, "rb", closefd=False) as control:
        line = control.readline()
    if not line:
        return
    load = json.loads(line)
    events.memory_mb, events.root = load["memory_mb"], os.path.realpath(load["root"])
    try:
        serve = _load(load["config"], events.root, load["memory_mb"])
    except BaseException as error:
        events.report(error)
        os.read(CONTROL, 1)
    else:
        events.flush(None)
        events.send(b"loaded")
        serve()
    os._exit(0)  # At once: a thread that the function left must not keep us alive.


def _add_libraries() -> None:
    libraries = os.environ.pop("CONSOLE_LIBRARIES", None)
    if os.environ.pop("CONSOLE_IMAGE", None) or not libraries:
        site.main()  # Left out by `-S`: the interpreter's own packages.
    else:
        site.setquit()
    if libraries:
        sys.path.append(libraries)


def _load(config: dict[str, Any], root: str, memory_mb: int) -> Callable[[], None]:
    concurrency = config.get("concurrency") or 1
    threads = max(1, min(concurrency, MAX_THREADS, memory_mb // MB_FOR_EACH_THREAD))
    if config.get("handler_style") == "app":
        from . import application

        return application.load(config, root, threads)

    function = Function(config, root, memory_mb)
    if function.is_async:
        from . import asynchronous

        return asynchronous.Server(function, threads).serve
    if concurrency > 1:
        from . import threaded

        return threaded.Server(function, threads).serve
    return blocking.Server(function).serve


def _survive_sigterm() -> None:
    """With a handler, since children would inherit `SIG_IGN`. A forked one gives it up."""

    def ignore(*_: object) -> None:
        pass

    def unblock() -> None:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])

    def restore() -> None:
        if signal.getsignal(signal.SIGTERM) is ignore:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        unblock()

    signal.signal(signal.SIGTERM, ignore)
    # Blocked meanwhile, or a child that is terminated at once would miss it.
    os.register_at_fork(
        before=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM]),
        after_in_parent=unblock,
        after_in_child=restore,
    )
