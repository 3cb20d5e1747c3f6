"""Copied into each overlay environment, and run there whenever its Python starts.

It lends that Python the host's packages, and keeps the working tree and the host's own copy of
the project from standing in for the commit. It may import only the standard library.
"""

# pathlib would slow every start of that Python.
# ruff: noqa: PTH100, PTH117, PTH118, PTH120, PTH123
import functools
import json
import os
import site
import sys
from collections.abc import Sequence
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder, SourceFileLoader
from typing import Any

MODULE = "_crucible_overlay"
HOST_FILE = "_crucible_host.json"
TARGET_VARIABLE = "CRUCIBLE_OVERLAY_TARGET"

_SOURCE_SUFFIXES = (".py", ".c", ".cc", ".cpp", ".h", ".hpp", ".cu", ".cuh", ".ptx", ".cubin")
_CACHE_VARIABLES = ("CACHE_DIR", "CACHE_HOME", "TMPDIR", "TORCH_EXTENSIONS_DIR")

_host: dict[str, Any] = {}
_target: dict[str, Any] = {"paths": [], "names": [], "working_trees": [], "host_records": []}


def start() -> None:
    if _host:  # a venv's .pth files are read twice
        return
    with open(os.path.join(os.path.dirname(__file__), HOST_FILE), encoding="utf-8") as file:
        _host.update(json.load(file))
    own_finders = list(sys.meta_path)
    for folder in _host["path"]:
        if folder in _host["site_dirs"]:
            site.addsitedir(folder)
        elif folder not in sys.path:
            sys.path.append(folder)
    sys.path[:] = [entry for entry in sys.path if not _in_working_tree(entry)]
    sys.meta_path[:] = [f if f in own_finders else _HostHook(f) for f in sys.meta_path]
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _CommitFinder())
    # A module can also be reached by its file's path, or through a parent folder on sys.path.
    _vet_before(SourceFileLoader, "exec_module")
    _vet_before(ExtensionFileLoader, "create_module")
    activate()


def activate() -> None:
    """See the commit that the environment variable names. A forked worker calls this itself."""
    if TARGET_VARIABLE in os.environ:
        _target.update(json.loads(os.environ[TARGET_VARIABLE]))
        # Where installed packages stand: after the standard library, before everything else.
        position = sys.path.index(os.path.dirname(__file__))
        sys.path[position:position] = _target["paths"]
        _in_working_tree.cache_clear()


def watch_source_files() -> None:
    """Refuse source that is read to be compiled. This slows Python, so not where timings count."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | os.PathLike):
            path = os.fsdecode(arguments[0])
            if path.endswith(_SOURCE_SUFFIXES):
                _vet(os.path.abspath(path))

    sys.addaudithook(hook)


def _vet_before(loader_type: Any, method_name: str) -> None:
    load = getattr(loader_type, method_name)

    def vetted(loader: Any, *arguments: Any) -> Any:
        _vet(os.path.abspath(loader.path))
        return load(loader, *arguments)

    setattr(loader_type, method_name, vetted)


def _vet(path: str) -> None:
    if _in_working_tree(os.path.dirname(path)) or path in _host_copy(*_target["host_records"]):
        raise ModuleNotFoundError(
            f"{path} belongs to the working tree or to this Python's own install of the project, "
            "and must not be timed in the commit's place. Import the project by name, and find "
            "its other files from a module's __file__"
        )


@functools.cache
def _host_copy(*records: str) -> set[str]:
    """The files that pip installed. A namespace package would otherwise fall back on them."""
    files: set[str] = set()
    for record in records:
        with open(record, encoding="utf-8") as lines:
            names = [line.rsplit(",", 2)[0] for line in lines]
        root = os.path.dirname(os.path.dirname(record))
        files.update(os.path.join(root, name) for name in names if "/" in name)
    return {path for path in files if not path.startswith(_host["timer"] + os.sep)}


@functools.cache
def _in_working_tree(entry: str) -> bool:
    if not os.path.isabs(entry):
        return False
    real = os.path.realpath(entry)
    trees = [*_host["working_trees"], *_target["working_trees"]]
    # Compilers' caches hold generated modules, and CI jobs often keep them in the checkout.
    caches = [os.path.realpath(v) for k, v in os.environ.items() if k.endswith(_CACHE_VARIABLES)]
    return any(
        _is_under(real, tree)
        and f"{os.sep}." not in real[len(tree) :]
        and not any(
            _is_under(real, folder) and not _is_under(tree, folder)
            for folder in (_host["timer"], *_host["not_the_project"], *caches)
        )
        for tree in trees
    )


def _is_under(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder.rstrip(os.sep) + os.sep)


class _CommitFinder:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        entries = [str(entry) for entry in (sys.path if path is None else path)]
        allowed = [entry for entry in entries if not _in_working_tree(entry)]
        if name in _target["names"]:
            spec = PathFinder.find_spec(name, allowed)
            if spec and spec.origin:  # not a namespace package, which others may share
                allowed = _target["paths"]
        if allowed == entries:
            return None
        spec = PathFinder.find_spec(name, allowed)
        if spec is None and (elsewhere := PathFinder.find_spec(name, entries)):
            raise ModuleNotFoundError(
                f"No module named {name!r} at this commit ({elsewhere.origin or 'the one found'} "
                "belongs to the working tree or the host, and must not be timed in its place)",
                name=name,
            )
        return spec


class _HostHook:
    """An import hook of the host's, such as an editable install's, kept away from the project."""

    def __init__(self, finder: Any) -> None:
        self._finder = finder

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] in _target["names"] or not hasattr(self._finder, "find_spec"):
            return None
        spec = self._finder.find_spec(name, path, target)
        places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
        return None if any(place and _in_working_tree(place) for place in places) else spec

    def __getattr__(self, name: str) -> Any:
        return getattr(self._finder, name)
