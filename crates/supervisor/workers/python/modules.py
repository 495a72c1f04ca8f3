"""Imports the user's code, so that its modules win without displacing the standard library's."""

from __future__ import annotations

import builtins
import importlib
import os
import site
import sys
from importlib.machinery import ModuleSpec, PathFinder, all_suffixes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from types import ModuleType
    from typing import Any

# A user's `random.py` is imported as `0-console-function.random`, and only by the user's files.
ALIAS = "0-console-function"
ENTRY_VARIABLE = "CONSOLE_PYTHON_ENTRY"
# What a function may import, and our modules that are that.
CLIENTS = {"fission_console": ".client", "fission_console.aio": ".client_async"}
STANDARD_PATH = [
    folder
    for folder in sys.path
    if folder.startswith(os.path.dirname(os.__file__)) and "-packages" not in folder
]


def enter_environment(root: str) -> None:
    """Puts the packages in `.venv` before all other libraries, for child processes too."""
    environment = f"{root}/.venv"
    versions = os.listdir(f"{environment}/lib") if os.path.isdir(f"{environment}/lib") else []
    if not versions or os.path.exists(f"{environment}/pyvenv.cfg"):  # That one is no build's.
        return
    packages = f"{environment}/lib/{versions[0]}/site-packages"
    others = sys.path[:]
    loaded = {name.partition(".")[0] for name in sys.modules}
    _forget(
        {name for name in loaded.intersection(_module_names(packages)) if not _is_standard(name)}
    )
    # What a `.pth` file imports is the project's too.
    sys.path[:] = STANDARD_PATH
    site.addsitedir(packages)
    own = [folder for folder in sys.path if folder not in STANDARD_PATH]
    given = [
        os.path.abspath(folder) for folder in os.environ.get("PYTHONPATH", "").split(":") if folder
    ]
    sys.path[:] = dict.fromkeys(STANDARD_PATH + given + own + others)
    sys.prefix = sys.exec_prefix = environment
    # The user site has a virtual environment's layout, and needs no link to this interpreter.
    os.environ.update(
        VIRTUAL_ENV=environment,
        PYTHONUSERBASE=environment,
        CONSOLE_PYTHON=sys.executable,
        PATH=f"{environment}/bin:{os.environ.get('PATH', os.defpath)}",
    )
    if os.path.exists(program := f"{environment}/bin/python"):
        sys.executable = program


def add_to_path(root: str, file: str, package_base: str | None = None) -> None:
    """Makes importable what is in `root`, and beside the entrypoint's `file` or its package."""
    if package_base is None:
        folders = [root, os.path.dirname(os.path.join(root, file))]
    else:
        folders = [os.path.join(root, package_base).rstrip("/"), root]
    folders = list(dict.fromkeys(folders))
    libraries = [folder for folder in sys.path if folder not in STANDARD_PATH + folders]
    sys.path[:] = STANDARD_PATH + folders + libraries

    names = {name for folder in folders for name in _module_names(folder)}
    shadowing = set(filter(_is_standard, names))
    _forget(names - shadowing)
    alias = sys.modules[ALIAS] = type(sys)(ALIAS)
    alias.__path__ = folders
    if shadowing:
        _redirect_imports(root, shadowing)
    if shadowing or ("/" in file and _is_standard(file.partition("/")[0])):
        given = [root, file] if package_base is None else [root, file, package_base]
        os.environ[ENTRY_VARIABLE] = "//".join(given)


def find_package_base(root: str, file: str) -> str | None:
    """The part of `file`'s path before its outermost package, or `None` if it is in no package."""
    folders = file.split("/")[:-1]
    depth = 0
    while folders and "." not in folders[-1]:
        if not os.path.isfile(os.path.join(root, *folders, "__init__.py")):
            break
        folders.pop()
        depth += 1
    if not depth:
        return None
    base = "".join(f"{folder}/" for folder in folders)
    if base and folders[0] != file.split("/")[len(folders)]:
        # The folders above may be packages with no `__init__.py`, which only imports show.
        with open(os.path.join(root, file), encoding="utf-8", errors="replace") as source:
            text = source.read()
        if f"from {folders[0]}." in text or f"from .{'.' * depth}" in text:
            return ""
    return base


def restore_aliases() -> None:
    """In a spawned process, makes importable what its parent imported under the alias."""
    if entry := os.environ.get(ENTRY_VARIABLE):
        add_to_path(*entry.split("//"))


def import_entry(file: str, package_base: str | None = None) -> ModuleType:
    if package_base is not None:
        file = file.removeprefix(package_base).removesuffix("/__init__.py")
    parts = os.path.splitext(file)[0].split("/")
    if any("." in part for part in parts):
        parts = parts[-1:]
    if _is_standard(parts[0]):
        parts.insert(0, ALIAS)
    return importlib.import_module(".".join(parts))


def _is_standard(name: str) -> bool:
    return name in sys.builtin_module_names or bool(PathFinder.find_spec(name, STANDARD_PATH))


def _module_names(folder: str) -> list[str]:
    return [
        name.partition(".")[0]
        for name in os.listdir(folder)
        if not name.startswith("__")
        and (name.endswith(tuple(all_suffixes())) or os.path.isfile(f"{folder}/{name}/__init__.py"))
    ]


def _forget(names: set[str]) -> None:
    """Drops libraries that `site` has imported and the user has another copy of."""
    for loaded in list(sys.modules):
        if loaded.partition(".")[0] in names:
            del sys.modules[loaded]


def installed_files(root: str) -> set[str]:
    """The files that the user had pip put beside their own."""
    files: set[str] = set()
    for name in os.listdir(root):
        if name.endswith(".dist-info") and os.path.isfile(path := f"{root}/{name}/RECORD"):
            with open(path, encoding="utf-8") as record:
                files.update(f"{root}/{line.partition(',')[0]}" for line in record)
    return files


def _redirect_imports(root: str, names: set[str]) -> None:
    standard_import = builtins.__import__
    installed = installed_files(root)

    def redirecting_import(
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        top = name.partition(".")[0]
        importer = globals or {}
        if (
            level == 0
            and top in names
            and str(importer.get("__file__")).startswith(root + "/")
            and importer["__file__"] not in installed
            and not str(importer["__file__"]).startswith(root + "/.venv/")
            # A `calendar.py` that says `import calendar` means the standard one.
            and importer.get("__name__") != f"{ALIAS}.{name}"
        ):
            module = standard_import(f"{ALIAS}.{name}", globals, locals, fromlist or ())
            return module if fromlist else sys.modules[f"{ALIAS}.{top}"]
        return standard_import(name, globals, locals, fromlist or (), level)

    builtins.__import__ = redirecting_import


def when_imported(name: str, action: Callable[[], object]) -> None:
    """Runs `action` as soon as anything has imported the module `name`."""
    if name in sys.modules:
        action()
        return
    if _watch not in sys.meta_path:
        sys.meta_path.insert(0, _watch)
    _watch.actions.setdefault(name, []).append(action)


def after_each_import(action: Callable[[], object]) -> None:
    """Runs `action` after every `import` statement, even one of a module that is loaded."""
    standard_import = builtins.__import__

    def import_then_act(*args: Any, **named: Any) -> ModuleType:
        module = standard_import(*args, **named)
        action()
        return module

    builtins.__import__ = import_then_act


def provide_client() -> None:
    """Last among the finders, so that the function's own package of that name wins."""
    sys.meta_path.append(_ClientImporter())


class _ClientImporter:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader, is_package=True) if name in CLIENTS else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        client = importlib.import_module(CLIENTS[module.__name__], __package__)
        vars(module).update({name: getattr(client, name) for name in client.__all__})


class _ImportWatch:
    def __init__(self) -> None:
        self.actions: dict[str, list[Callable[[], object]]] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in self.actions else None
        if spec is None or spec.loader is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_then_act(module: ModuleType) -> None:
            execute(module)
            for action in self.actions[name]:
                action()

        loader.exec_module = execute_then_act
        return spec


_watch = _ImportWatch()
