"""The import guard, which is copied into each overlay and runs whenever its Python starts.

It lends that Python the host's packages, and keeps the working tree and the host's own copy of
the project from standing in for the commit. It may import only the standard library.
"""

import contextlib
import fcntl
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
EXTENSIONS = "torch_extensions"

_CACHE_VARIABLES = (
    *("CACHE_DIR", "CACHE_HOME", "EXTENSIONS_DIR", "HF_HOME", "TORCH_HOME"),
    *("TMPDIR", "SCRATCH_DIR"),
)

_host: dict[str, Any] = {}
_target: dict[str, Any] = dict.fromkeys(
    ("paths", "names", "unbuilt", "working_trees", "host_records"), ()
)


def start() -> None:
    if _host:  # a venv's .pth files are read twice
        return
    with open(os.path.join(os.path.dirname(__file__), HOST_FILE), encoding="utf-8") as file:
        _host.update(json.load(file))
    _host.update({name: _load_ours("sides/isolation", name) for name in ("scratch", "redirects")})
    _host["redirects"].install(_host["scratch"])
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
    _key_tritons_cache()
    _load_libraries(_host["layer"]["libraries"])
    activate()


def _key_tritons_cache() -> None:
    """Install our cache key when Triton is imported.

    Commits share that cache, which is safe only under our key.
    """
    execute = SourceFileLoader.exec_module

    def executed(loader: Any, module: Any) -> None:
        execute(loader, module)
        if loader.name == "triton.compiler.compiler":
            _load_ours("timing", "triton_key").install(module)

    SourceFileLoader.exec_module = executed  # type: ignore[assignment,method-assign]


def _load_ours(package: str, name: str) -> Any:
    """Load a module of ours by its path, since this Python may have another version, or none."""
    path = os.path.join(_host["timer"], package, f"{name}.py")
    loader = SourceFileLoader(f"_crucible_{name}", path)
    module = sys.modules[loader.name] = type(sys)(loader.name)
    module.__file__ = path
    exec(loader.get_code(loader.name), vars(module))  # type: ignore[arg-type]
    return module


def _load_libraries(paths: Sequence[str]) -> None:
    """Load a layer's libraries first, so that nothing gets the host's of the same name."""
    for path in paths:
        import ctypes

        with contextlib.suppress(OSError):  # the side's proof fails if the host's is loaded
            ctypes.CDLL(path)


def activate() -> None:
    """Switch to the commit that the environment variable names.

    A forked worker calls this itself.
    """
    if TARGET_VARIABLE in os.environ:
        _target.update(json.loads(os.environ[TARGET_VARIABLE]))
        # Where installed packages stand: after the standard library, before everything else.
        position = sys.path.index(os.path.dirname(__file__))
        sys.path[position:position] = _target["paths"]
        _in_working_tree.cache_clear()
        _use_caches(_target["caches"])
        if not _host["scratch"].inherit():
            folders = _host["not_the_project"]
            ours = [folder for folder in folders if _is_under(os.path.realpath(__file__), folder)]
            installed = [*folders, *_host["working_trees"]]
            own = [max(ours, key=len, default=sys.prefix), os.path.dirname(_target["caches"])]
            _host["redirects"].begin(own, installed, _target["started"], covers_data=False)
        _vet_libraries()


def _use_caches(caches: str) -> None:
    # Held until this process ends, however it ends.
    users = os.open(os.path.join(caches, "users"), os.O_RDWR | os.O_CREAT)
    with contextlib.suppress(BlockingIOError):
        fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
        remove_locks(caches)
    fcntl.flock(users, fcntl.LOCK_SH)


def remove_locks(caches: str) -> None:
    """Remove the locks of torch's extension builds.

    torch would wait for ever on a killed process's lock. Nobody may be using `caches`.
    """
    extensions = os.path.join(caches, EXTENSIONS)
    for name in os.listdir(extensions) if os.path.exists(extensions) else ():
        with contextlib.suppress(OSError):
            os.remove(os.path.join(extensions, name, "lock"))


def _is_code(path: str) -> bool:
    return path.endswith((*_host["scratch"].SOURCE_SUFFIXES, ".ptx", ".cubin", ".fatbin", ".so"))


def watch_source_files() -> None:
    """Refuse the working tree's code also when it is read, or given to a program."""
    _host["redirects"].before_opening = _vet_if_code
    _host["redirects"].before_running = _vet_command


def _vet_if_code(path: str, is_code: bool) -> None:
    if is_code or _is_code(path):
        _vet(path)


def _vet_command(command: Sequence[Any], folder: Any) -> None:
    import re

    texts = list(map(os.fsdecode, command))
    # An argument may be a shell's command line, or a flag with a path in it.
    words = [*texts, *(word for text in texts for word in re.split(r"""[\s=;&|<>()'"]+""", text))]
    for before, word in zip(["", *words], words, strict=False):
        path = os.path.join(os.fsdecode(folder or ""), word.removeprefix("-I"))
        if before == "-I" or word.startswith("-I"):
            if word != "-I" and os.path.isdir(path):
                _vet(os.path.join(path, "*"))
        elif os.path.isfile(path) and (_is_code(word) or os.access(path, os.X_OK)):
            _vet(path)


def _vet_before(loader_type: Any, method_name: str) -> None:
    load = getattr(loader_type, method_name)

    def vetted(loader: Any, *arguments: Any) -> Any:
        _vet(loader.path)
        return load(loader, *arguments)

    setattr(loader_type, method_name, vetted)


def _vet_libraries() -> None:
    import ctypes

    load = ctypes.CDLL.__init__

    def vetted(library: Any, name: Any, *arguments: Any, **options: Any) -> None:
        if name and os.sep in (path := os.fsdecode(name)):
            _vet(path)
        load(library, name, *arguments, **options)

    ctypes.CDLL.__init__ = vetted  # type: ignore[assignment,method-assign]


def _vet(path: str) -> None:
    path = os.path.abspath(path)
    for one in (path, os.path.realpath(path)) if os.path.islink(path) else (path,):
        if _in_working_tree(os.path.dirname(one)) or one in _host_copy(*_target["host_records"]):
            raise ModuleNotFoundError(
                f"{one} belongs to the working tree or to this Python's own install of the "
                "project, and must not be timed in the commit's place. Import the project by "
                "name, and find its other files from a module's __file__"
            )
        if one in _host_copy(*_host["layer"]["replaced"]):
            raise ModuleNotFoundError(
                f"{one} belongs to the host's version of a package, and must not be timed in "
                "place of the one that this side asks for"
            )


@functools.cache
def _host_copy(*records: str) -> set[str]:
    """List the files that pip installed. A namespace package would otherwise fall back on them."""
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
    trees = [
        tree
        for tree in (*_host["working_trees"], *_target["working_trees"])
        if _is_under(real, tree) and f"{os.sep}." not in real[len(tree) :]
    ]
    if not trees:  # as for most folders, and every worker asks again
        return False
    # Compilers' caches hold generated modules, and CI jobs often keep them in the checkout.
    caches = [os.path.realpath(v) for k, v in os.environ.items() if k.endswith(_CACHE_VARIABLES)]
    return any(
        not any(
            _is_under(real, folder) and not _is_under(tree, folder)
            for folder in (_host["timer"], *_host["not_the_project"], *caches)
        )
        for tree in trees
    )


def _is_under(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder.rstrip(os.sep) + os.sep)


def _refuse_unbuilt(name: str, spec: ModuleSpec | None) -> None:
    if spec and not spec.origin:  # a namespace package, whose files are vetted one by one
        return
    if not spec or not any(_is_under(str(spec.origin), path) for path in _target["paths"]):
        folder = _target["unbuilt"][name]
        raise ModuleNotFoundError(
            f"No module named {name!r} at this commit, whose folder {folder} is not built, and no "
            f'other copy may be timed in its place; set "repo_subdir": "{folder}" in the config',
            name=name,
        )


class _CommitFinder:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        entries = [str(entry) for entry in (sys.path if path is None else path)]
        allowed = [entry for entry in entries if not _in_working_tree(entry)]
        if name in _target["unbuilt"]:
            _refuse_unbuilt(name, PathFinder.find_spec(name, allowed))
        if name in _target["names"]:
            spec = PathFinder.find_spec(name, allowed)
            if spec and spec.origin:  # not a namespace package, which others may share
                allowed = _target["paths"]
        elif name in _host["layer"]["names"]:
            allowed = [_host["layer"]["packages"]]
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
        taken = (*_target["names"], *_target["unbuilt"], *_host["layer"]["names"])
        if name.partition(".")[0] in taken or not hasattr(self._finder, "find_spec"):
            return None
        spec = self._finder.find_spec(name, path, target)
        places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
        return None if any(place and _in_working_tree(place) for place in places) else spec

    def __getattr__(self, name: str) -> Any:
        return getattr(self._finder, name)
