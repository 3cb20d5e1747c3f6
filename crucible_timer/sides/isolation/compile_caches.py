"""Each build's own compile caches. A shared one would time one commit's binary on both sides."""

import atexit
import contextlib
import functools
import itertools
import os
from collections.abc import Mapping
from pathlib import Path

from crucible_timer.cache_dir import cache_home
from crucible_timer.files import temporary_folder
from crucible_timer.sides.environments.guard import EXTENSIONS
from crucible_timer.sides.isolation.scratch import ALWAYS_SHARED, COMPILED_SUFFIXES, FOLDER_VARIABLE

OWN_FOLDERS = {
    "TORCHINDUCTOR_CACHE_DIR": "inductor",
    "TORCH_EXTENSIONS_DIR": EXTENSIONS,
    "CUPY_CACHE_DIR": "cupy",
    "CUTE_DSL_CACHE_DIR": "cute",
    "DG_JIT_CACHE_DIR": "deep_gemm",
    "FLASHINFER_WORKSPACE_BASE": "flashinfer",
    "NUMBA_CACHE_DIR": "numba",
    "TILELANG_CACHE_DIR": "tilelang",
    "TVM_FFI_CACHE_DIR": "tvm_ffi",
    "WARP_CACHE_PATH": "warp",
    "XDG_CACHE_HOME": "xdg",
}
_FILES_LOOKED_AT, _DEEPEST = 2_000, 3
_DATA_BYTES = 2**20  # beside a binary, a smaller file is taken for a note of its build


def prepare_caches(
    folder: Path, environ: Mapping[str, str], has_guard: bool = True
) -> dict[str, str]:
    """Make the caches in `folder`, and give the variables that send compilers there."""
    home = Path(environ.get("HOME") or Path.home())
    usual = Path(environ.get("XDG_CACHE_HOME") or home / ".cache").absolute()
    shared = {
        # The guard keys it by content. Inductor would otherwise move it into its own cache.
        "TRITON_CACHE_DIR": Path(environ.get("TRITON_HOME") or home, ".triton", "cache"),
        "HF_HOME": usual / "huggingface",
        "TORCH_HOME": usual / "torch",
    }
    own = {name: folder / part for name, part in OWN_FOLDERS.items()}
    if not has_guard:
        own["TRITON_CACHE_DIR"] = folder / "triton"
    _link_data(usual, own["XDG_CACHE_HOME"], _DEEPEST)
    variables = {name: environ.get(name) or str(path) for name, path in shared.items()}
    own[FOLDER_VARIABLE] = scratch_folder()
    return variables | {name: str(path) for name, path in own.items()}


@functools.cache
def scratch_folder() -> Path:
    """Give this run's folder for what its workers write privately."""
    stack = contextlib.ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(temporary_folder())


def _link_data(usual: Path, own: Path, depth: int) -> None:
    """Show in `own` all of `usual` that is not compiled code."""
    if own.is_symlink():  # code has been put there since it was linked
        own.unlink(missing_ok=True)
    own.mkdir(parents=True, exist_ok=True)
    entries = sorted(set(usual.glob("*")) - {cache_home()})
    is_a_build = any(entry.name.endswith(COMPILED_SUFFIXES) for entry in entries)
    for entry in entries:
        with contextlib.suppress(OSError):  # it is there already, or cannot be read
            if entry.is_dir():
                is_data = entry.name in ALWAYS_SHARED or not _holds_code(entry)
            else:
                is_note = is_a_build and entry.stat().st_size < _DATA_BYTES
                is_data = not is_note and not entry.name.endswith(COMPILED_SUFFIXES)
            if is_data:
                (own / entry.name).symlink_to(entry)
            elif entry.is_dir() and depth:
                _link_data(entry, own / entry.name, depth - 1)


@functools.cache
def _holds_code(folder: Path) -> bool:
    names = (name for _, folders, files in os.walk(folder) for name in (*files, *folders))
    return any(n.endswith(COMPILED_SUFFIXES) for n in itertools.islice(names, _FILES_LOOKED_AT))
