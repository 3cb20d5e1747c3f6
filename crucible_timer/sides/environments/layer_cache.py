"""A side's requirements, installed once into a folder that stands before the host's packages."""

import hashlib
import logging
import re
import shlex
import tempfile
from collections.abc import Container, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from crucible_timer.errors import CrucibleError
from crucible_timer.files import read_json, write_atomically
from crucible_timer.model.codec import decode, encode
from crucible_timer.model.environment import without_password
from crucible_timer.sides.cache import FolderCache, hashed
from crucible_timer.sides.environments.installer import Pip, PipError, index_name
from crucible_timer.sides.environments.layer import Layer, lay_over

_URL = re.compile(r"[a-z][\w+]*:/\S+")
_EXTRAS_OR_MARKER = re.compile(r"(\[[\w,. -]*\])?\s*(;.*)?$")
_NEVER_INSTALLED = re.compile(r"\..*|__pycache__|.*\.egg-info")
_DESCRIPTION = "layer.json"
_log = logging.getLogger(__name__)


def layer_for(requirements: Sequence[str], pip: Pip, cache: FolderCache) -> Layer:
    if all(index_name(text) and pip.host.meets_in_full(text) for text in requirements):
        return Layer()
    named = without_password(shlex.join(requirements))
    try:
        return _cached_layer(requirements, named, pip, cache)
    except PipError as error:
        raise CrucibleError(f"cannot install {named}; pip says\n{error}") from error


def _cached_layer(requirements: Sequence[str], named: str, pip: Pip, cache: FolderCache) -> Layer:
    paths = [local_path(text, pip.folder or Path()) for text in requirements]
    # A branch or a download may have moved since, and only pip can tell.
    may_move = any(not (path or index_name(t)) for t, path in zip(requirements, paths, strict=True))
    chosen = pip.resolve(requirements) if may_move else None
    key = hashed(
        requirements,
        [_fingerprint(path) for path in paths if path],
        [one["download_info"] for one in (chosen or {}).values()],
        [pip.host.version, pip.host.path, sorted(pip.host.packages.items())],
        sorted(one for one in pip.environ.items() if re.match("PIP_.*(INDEX|LINKS|PRE)", one[0])),
    )

    def fill(folder: Path) -> None:
        # The server imports ahead only what is in a folder of this name.
        packages = folder / "site-packages"
        _log.warning(f"Installing {named} into a layer, once")
        # So that what an interrupted pip leaves behind goes with the layer.
        with tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as scratch:
            here = replace(pip, environ={**pip.environ, "TMPDIR": scratch})
            lacking = here.resolve(requirements) if chosen is None else chosen
            here.install(requirements, lacking, packages)
        write_atomically(folder / _DESCRIPTION, encode(lay_over(pip.host, packages)).encode())

    return decode(read_json(cache.take(key, fill) / _DESCRIPTION), Layer)


def local_path(requirement: str, start: Path) -> Path | None:
    """The wheel, archive or folder on this machine that a requirement names, if any."""
    if index_name(requirement):
        return None
    if url := _URL.search(requirement):
        parts = urlsplit(url[0])
        path = Path(unquote(parts.path)) if parts.scheme == "file" else None
    else:
        path = start / _EXTRAS_OR_MARKER.sub("", requirement, count=1)
    if path is None:
        return None
    is_installable = any(
        one.is_file() for one in (path, path / "pyproject.toml", path / "setup.py")
    )
    return path if is_installable else None


def _fingerprint(path: Path, outputs: Container[str] = ("build", "dist")) -> object:
    """Hash a wheel or a folder, so that a rebuild under the same name or an edit is noticed."""
    if path.is_file():
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    entries = (one for one in sorted(path.iterdir()) if not _NEVER_INSTALLED.fullmatch(one.name))
    return [
        (one.name, _fingerprint(one, ()))
        for one in entries
        if one.is_file() or (one.is_dir() and not one.is_symlink() and one.name not in outputs)
    ]
