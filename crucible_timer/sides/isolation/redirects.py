"""Makes Python's file functions, loaders and child processes follow the worker's `scratch` view.

Only these functions are wrapped, so a timed call that touches no file runs as it would.
The guard loads this file by its path, so it may import only the standard library.
"""

import _thread
import builtins
import contextlib
import errno
import functools
import io
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder, SourceFileLoader
from typing import Any

_LARGEST_COPY_BYTES = 2**26  # a larger file on a command line is taken for an input
_MOST_COPIED_FILES = 2_000
_WORD = r""""[^"]*"|'[^']*'|[^\s=;&|<>()'"]+"""
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

_scratch: Any = None
_thread_state = _thread._local()
# The guard may replace these, to refuse a file or a command.
before_opening: Callable[[str, bool], None] = lambda path, is_code: None  # noqa: E731
before_running: Callable[[Sequence[Any], Any], None] = lambda command, folder: None  # noqa: E731


def protect_users_files(*own: os.PathLike[str]) -> None:
    """Send this worker's writes to scratch, except for those in `own`.

    Call it just before a script or pytest runs.
    """
    if (loaded := sys.modules.get("_crucible_redirects")) and loaded.__name__ != __name__:
        return loaded.protect_users_files(*own)  # the guard's copy of this module
    if not _scratch:
        from crucible_timer.sides.isolation import scratch

        install(scratch)
    if _scratch.FOLDER_VARIABLE not in os.environ:
        from crucible_timer.sides.isolation.compile_caches import scratch_folder

        os.environ[_scratch.FOLDER_VARIABLE] = str(scratch_folder())
    return begin([*map(os.fspath, own)], (), float("inf"), covers_data=True)


def separate_from_parent() -> None:
    """Give a worker that was forked from another a scratch folder of its own."""
    if (loaded := sys.modules.get("_crucible_redirects")) and loaded.__name__ != __name__:
        loaded.separate_from_parent()
    elif _scratch and _scratch.view:
        begin((), (), float("inf"), _scratch.view.settings["covers_data"])


def begin(own: Sequence[str], installed: Sequence[str], started: float, covers_data: bool) -> None:
    with _unredirected():
        _scratch.begin(own, installed, started, covers_data)


@contextlib.contextmanager
def _unredirected() -> Iterator[None]:
    _thread_state.is_inside = True
    try:
        yield
    finally:
        _thread_state.is_inside = False


def _current_view() -> Any:
    return None if getattr(_thread_state, "is_inside", False) else _scratch.view


def _resolve(given: Any, follows_links: bool = True, dir_fd: int | None = None) -> str | None:
    if not isinstance(given, str | bytes | os.PathLike) or not (path := os.fsdecode(given)):
        return None
    if dir_fd is not None:
        path = os.path.join(os.readlink(f"/proc/self/fd/{dir_fd}"), path)
    return _scratch.view.resolve(path, follows_links)


def _place(given: Any, use: str, follows_links: bool = True, dir_fd: int | None = None) -> Any:
    """Redirect a path, given whether it is to "read", "load", "change", "replace" or "build"."""
    if not (view := _current_view()) or view.is_plainly_pythons(given):
        return given
    with _unredirected():
        if not (path := _resolve(given, follows_links, dir_fd)):
            return given
        if use in ("read", "load"):
            place = view.for_reading(path) if use == "read" else view.for_loading(path)
        elif use == "build" or view.is_private(path):
            place = view.for_writing(path, keeps_content=use != "replace")
        else:
            place = path
        # The folder around a copy lacks the real files beside it.
        is_beside_a_copy = dir_fd or os.path.abspath(os.fsdecode(given)).startswith(view.folder)
        is_moved = place != path or (is_beside_a_copy and os.path.lexists(path))
    return place if is_moved else given


class _Wrapper:
    """A file function that follows the scratch view.

    Like the built-in function that it stands for, it is not bound as a class's attribute.
    """

    def __init__(self, function: Any, redirected: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self._function, self._redirected = function, redirected

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        if _current_view():
            return self._redirected(self._function, *arguments, **options)
        return self._function(*arguments, **options)

    def __reduce__(self) -> str:
        return self._function.__name__  # which pickle looks up in `__module__`


def _open(function: Any, file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
    use = "replace" if "w" in mode else "change" if set("ax+") & set(mode) else "read"
    is_by_opener = options.get("opener")  # which calls os.open
    place = file if is_by_opener else _vetted(_place(file, use))
    return function(place, mode, *arguments, **options)


def _vetted(place: Any, is_code: bool = False) -> Any:
    if isinstance(place, str | bytes | os.PathLike):
        before_opening(os.fsdecode(place), is_code)
    return place


def _open_code(function: Any, path: str) -> Any:
    return function(_vetted(_place(path, "read"), is_code=True))


def _get_data(function: Any, loader: Any, path: str) -> bytes:
    return function(loader, _vetted(_place(path, "read")))


def _open_method(function: Any, owner: Any, name: Any, *arguments: Any, **options: Any) -> Any:
    return _open(functools.partial(function, owner), name, *arguments, **options)


def _os_open(function: Any, path: Any, flags: int, *arguments: Any, **options: Any) -> Any:
    replaces = flags & os.O_TRUNC and not flags & os.O_EXCL
    use = "replace" if replaces else "change" if flags & _WRITE_FLAGS else "read"
    place = _place(path, use, not flags & os.O_NOFOLLOW, options.get("dir_fd"))
    return function(_vetted(place), flags, *arguments, **options)


def _on_path(use: str, follows_links: bool = True) -> Callable[..., Any]:
    def redirected(function: Any, /, path: Any, *arguments: Any, **options: Any) -> Any:
        follows = options.get("follow_symlinks", follows_links)
        return function(_place(path, use, follows, options.get("dir_fd")), *arguments, **options)

    return redirected


def _link(function: Any, src: Any, dst: Any, *arguments: Any, **options: Any) -> None:
    if function.__name__ == "link":  # or a write to the link would reach the user's file
        src = _place(src, "change", dir_fd=options.get("src_dir_fd"))
    dir_fd = options.get("dir_fd", options.get("dst_dir_fd"))
    function(src, _place(dst, "change", False, dir_fd), *arguments, **options)


def _remove(function: Any, path: Any, *, dir_fd: int | None = None) -> None:
    view = _scratch.view
    with _unredirected():
        real = _resolve(path, False, dir_fd)
        if not real or not view.is_private(real):
            return function(path, dir_fd=dir_fd)
        if function.__name__ == "rmdir" and view.entries(real):
            raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY), path)
        function(view.for_writing(real, keeps_content=False))
        return view.hide(real)


def _rename(
    function: Any, src: Any, dst: Any, *, src_dir_fd: Any = None, dst_dir_fd: Any = None
) -> Any:
    import shutil

    view = _scratch.view
    with _unredirected():
        old, new = _resolve(src, False, src_dir_fd), _resolve(dst, False, dst_dir_fd)
        is_copied = old and os.path.isdir(view.copy_of(old))  # a folder with private files
        is_private = [bool(one and (is_copied or view.is_private(one))) for one in (old, new)]
        if not any(is_private):
            return function(src, dst, src_dir_fd=src_dir_fd, dst_dir_fd=dst_dir_fd)
        if is_private[0]:
            src = _copy_tree(view, old)
        os.lstat(src, dir_fd=src_dir_fd)  # which raises before anything has changed
        if new:
            dst = view.for_writing(new, keeps_content=False)
        try:
            function(src, dst, src_dir_fd=src_dir_fd, dst_dir_fd=dst_dir_fd)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            shutil.move(src, dst)
        if is_private[0]:
            view.hide(old)
        return None


def _copy_tree(view: Any, path: Any) -> str:
    copy = view.for_writing(path)
    for one in view.entries(path) if os.path.isdir(copy) and not os.path.islink(copy) else ():
        _copy_tree(view, os.path.join(path, one.name))
    return copy


def _list(function: Any, path: Any = None) -> Any:
    given = "." if path is None else path
    with _unredirected():
        real = _resolve(".", dir_fd=given) if isinstance(given, int) else _resolve(given)
        if not real or isinstance(given, bytes):
            return function(path)
        entries, has_copy = _scratch.view.entries(real), os.path.isdir(_scratch.view.copy_of(real))
        if not has_copy and len(entries) == len(os.listdir(real)):
            return function(path)
    if function.__name__ == "listdir":
        return [one.name for one in entries]
    return _Entries(_Entry(one, "" if isinstance(given, int) else given) for one in entries)


class _Entry:
    """An os.DirEntry under the folder's name as the caller gave it."""

    def __init__(self, entry: os.DirEntry[str], folder: Any) -> None:
        self._entry, self.path = entry, os.path.join(folder, entry.name)

    def __fspath__(self) -> str:
        return self.path

    def __getattr__(self, name: str) -> Any:
        return getattr(self._entry, name)


class _Entries(contextlib.AbstractContextManager[Any]):
    """What os.scandir gives."""

    def __init__(self, entries: Iterator[_Entry]) -> None:
        self._entries = entries

    def __iter__(self) -> Iterator[_Entry]:
        return self

    def __next__(self) -> _Entry:
        return next(self._entries)

    def close(self, *_: object) -> None:
        self._entries = iter(())

    __exit__ = close


def _for_program(text: str, folder: str, before: str = "") -> str:
    """Rewrite the paths in an argument or a shell's command line as this worker sees them."""
    import re
    import shlex

    option, value = re.split(r"^(-[\w-]+=|)", text, maxsplit=1)[1:]
    whole = _word_for_program(value, folder, before)
    if whole != value or os.path.lexists(os.path.join(folder, value)):
        return option + whole

    def replaced(match: re.Match[str]) -> str:
        word, earlier = match[0].strip("\"'"), text[: match.start()].split() or [""]
        path = os.path.expandvars(os.path.expanduser(word))
        place = _word_for_program(path, folder, earlier[-1])
        return match[0] if place == path else shlex.quote(place)

    return re.sub(_WORD, replaced, text)


def _word_for_program(word: str, folder: str, before: str) -> str:
    """Redirect one word of a command.

    We cannot tell what a program will write, so it gets a copy of all that it might.
    """
    view, given = _scratch.view, os.path.join(folder, word)
    if not word or not (path := view.resolve(given)):
        return word
    place, is_output = view.for_reading(path), before == "-o" or before.endswith(">")
    if not os.path.isdir(view.for_reading(os.path.dirname(path))) or path.count("/") < 2:
        return word
    if os.path.isdir(path) and view.is_private(path) and _holds_only_data(view, path):
        copy = _copy_tree(view, path)
        view.hide(path)  # so that what the program removes from the copy is gone
        return copy
    if os.path.isfile(place) and not is_output:
        may_write = not _is_code(place) and os.path.getsize(place) <= _LARGEST_COPY_BYTES
    else:
        is_a_path = is_output or (os.path.isabs(word) and " " not in os.path.basename(word))
        may_write = is_a_path and not os.path.isdir(place)
    # A program that is compiled into a cache has no suffix to be known by.
    is_compiled = before == "-o" and view.is_for_builds(path)
    if may_write and (is_compiled or view.is_private(path)):
        return view.for_writing(path)
    return word if place == path or not os.path.exists(place) else place


def _is_code(file: str) -> bool:
    """Whether it is a source, a binary or a program, which must stay beside what it includes."""
    suffixes = (*_scratch.SOURCE_SUFFIXES, *_scratch.COMPILED_SUFFIXES)
    return file.endswith(suffixes) or os.access(file, os.X_OK)


def _holds_only_data(view: Any, folder: str) -> bool:
    """Whether a folder is small enough to copy, and has no code, which must stay where it is."""
    folders, count, size = [folder], 0, 0
    with contextlib.suppress(OSError):
        while folders and count <= _MOST_COPIED_FILES and size <= _LARGEST_COPY_BYTES:
            for one in view.entries(parent := folders.pop()):
                count, size = count + 1, size + one.stat(follow_symlinks=False).st_size
                is_data = one.is_file() and os.access(one.path, os.R_OK) and not _is_code(one.path)
                if one.is_dir(follow_symlinks=False):
                    folders.append(os.path.join(parent, one.name))
                elif not (is_data or one.is_symlink()):
                    return False
        return count <= _MOST_COPIED_FILES and size <= _LARGEST_COPY_BYTES
    return False


def _start_child(
    function: Any, popen: Any, command: Any, program: Any, *arguments: Any, **options: Any
) -> Any:
    *before, folder = arguments[:4]
    folder = _place(folder, "read")
    words = [command] if isinstance(command, str | bytes | os.PathLike) else list(command)
    texts = list(map(os.fsdecode, words))
    if texts and os.sep in texts[0]:
        named = os.path.join(os.fsdecode(folder or ""), texts[0])
        texts[0] = texts[0] if (place := _place(named, "load")) == named else place
    with _unredirected():
        start = os.path.abspath(os.fsdecode(folder or "."))
        texts = [
            _for_program(text, start, flag) for flag, text in zip(["", *texts], texts, strict=False)
        ]
    before_running(texts, folder)
    return function(popen, texts, program, *before, folder, *arguments[4:], **options)


def _system(function: Any, command: Any) -> Any:
    with _unredirected():
        command = _for_program(os.fsdecode(command), os.getcwd())
    before_running([command], None)
    return function(command)


def _execute(function: Any, /, path: Any, argv: Any, *arguments: Any, **options: Any) -> Any:
    before_running(argv if isinstance(path, int) else [path, *argv], None)
    return function(path, argv, *arguments, **options)


def _on_argument(position: int, name: str, use: str) -> Callable[..., Any]:
    def place(given: Any) -> Any:
        if not isinstance(given, str):
            return _place(given, use)
        is_a_name = given.startswith((":memory:", "file:")) or "://" in given
        if is_a_name or (use == "load" and os.sep not in given):  # the library looks it up
            return given
        return _place(os.path.expanduser(given), use)

    def redirected(function: Any, /, *arguments: Any, **options: Any) -> Any:
        if name in options:
            options[name] = place(options[name])
        given = (place(one) if at == position else one for at, one in enumerate(arguments))
        return function(*given, **options)

    return redirected


_OF_OS: dict[str, Callable[..., Any]] = {
    "open": _os_open,
    "system": _system,
    **dict.fromkeys(("execv", "execve", "posix_spawn", "posix_spawnp"), _execute),
    **dict.fromkeys(("stat", "access", "chdir"), _on_path("read")),
    **dict.fromkeys(("lstat", "readlink"), _on_path("read", follows_links=False)),
    **dict.fromkeys(("chmod", "chown", "utime", "truncate"), _on_path("change")),
    **dict.fromkeys(("mkdir", "mkfifo"), _on_path("change", follows_links=False)),
    **dict.fromkeys(("link", "symlink"), _link),
    **dict.fromkeys(("remove", "unlink", "rmdir"), _remove),
    **dict.fromkeys(("rename", "replace"), _rename),
    **dict.fromkeys(("listdir", "scandir"), _list),
}
# Functions that reach a file without Python's `open`, or that may have kept the plain one.
_OF_LIBRARIES: dict[str, dict[str, Callable[..., Any]]] = {
    "subprocess": {"Popen._execute_child": _start_child},
    "ctypes": {"CDLL.__init__": _on_argument(1, "name", "load")},
    "bz2": {"_builtin_open": _open},
    "tarfile": {"bltn_open": _open},
    "sqlite3": {"connect": _on_argument(0, "database", "change")},
    "numpy.lib._datasource": {"open": _open},
    "torch.serialization": {"_open_zipfile_writer": _on_argument(0, "", "replace")},
    "torch.jit": {
        "save": _on_argument(1, "f", "replace"),
        "load": _on_argument(0, "f", "read"),
    },
    "torch.jit._script": {"RecursiveScriptModule.save": _on_argument(1, "f", "replace")},
    "torch.autograd.profiler": {"profile.export_chrome_trace": _on_argument(1, "path", "replace")},
    "torch.utils.cpp_extension": {
        "load": _on_argument(6, "build_directory", "build"),
        "load_inline": _on_argument(-1, "build_directory", "build"),
    },
    "safetensors.torch": {
        "save_file": _on_argument(1, "filename", "replace"),
        "load_file": _on_argument(0, "filename", "read"),
    },
    "h5py._hl.files": {"File.__init__": _open_method},
    "pyarrow.parquet.core": {
        "ParquetWriter.__init__": _on_argument(1, "where", "replace"),
        "ParquetDataset.__init__": _on_argument(1, "path_or_paths", "read"),
    },
    "pandas.core.frame": {
        f"DataFrame.to_{kind}": _on_argument(1, "path", "replace")
        for kind in ("parquet", "feather", "orc")
    },
    "pandas.io.parquet": {"read_parquet": _on_argument(0, "path", "read")},
    "pandas.io.pytables": {"HDFStore.__init__": _on_argument(1, "path", "change")},
    "polars._utils.various": {"normalize_filepath": _on_argument(0, "path", "read")},
    "polars.dataframe.frame": {
        f"DataFrame.write_{kind}": _on_argument(1, "file", "replace")
        for kind in ("csv", "parquet", "json", "ndjson", "ipc")
    },
}


def install(scratch: Any) -> None:
    """Wrap Python's file functions.

    The sooner the better, since a module may keep a function under a name of its own.
    """
    global _scratch
    _scratch = scratch
    builtins.open = io.open = _Wrapper(io.open, _open)
    io.open_code = _Wrapper(io.open_code, _open_code)
    io.open.__module__ = io.open_code.__module__ = "io"
    for name, redirected in _OF_OS.items():
        setattr(os, name, wrapper := _Wrapper(function := getattr(os, name), redirected))
        wrapper.__module__ = "os"
        for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if function in able:
                able.add(wrapper)
    for name in _OF_LIBRARIES.keys() & sys.modules.keys():
        _wrap_library(name, sys.modules[name])
    _wrap(SourceFileLoader, "get_data", _get_data)
    _wrap(SourceFileLoader, "path_stats", _on_argument(1, "path", "read"))
    _wrap(ExtensionFileLoader, "create_module", _create_module)
    execute = SourceFileLoader.exec_module

    def executed(loader: Any, module: Any) -> None:
        execute(loader, module)
        _wrap_library(loader.name, module)

    SourceFileLoader.exec_module = executed  # type: ignore[assignment,method-assign]
    sys.meta_path.append(_ScratchFinder)


def _wrap_library(name: str, module: Any) -> None:
    for place, redirected in _OF_LIBRARIES.get(name, {}).items():
        *classes, last = place.split(".")
        with contextlib.suppress(AttributeError):  # another version of the library
            _wrap(functools.reduce(getattr, classes, module), last, redirected)


def _wrap(owner: Any, name: str, redirected: Callable[..., Any]) -> None:
    wrapper = _Wrapper(function := getattr(owner, name), redirected)

    @functools.wraps(function)
    def method(*arguments: Any, **options: Any) -> Any:
        return wrapper(*arguments, **options)

    setattr(owner, name, method)


def _create_module(function: Any, loader: Any, spec: ModuleSpec) -> Any:
    spec.origin = _place(spec.origin, "load")
    return function(loader, spec)


class _ScratchFinder:
    """Finds a module that the worker has written itself."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if not (view := _current_view()) or not os.path.isdir(view.copy_of("")):
            return None
        with _unredirected():
            folders = filter(None, (_resolve(one or ".") for one in path or sys.path))
            copies = list(filter(os.path.isdir, map(view.copy_of, folders)))
            spec = PathFinder.find_spec(name, copies)
        return spec if spec and spec.origin else None
