"""Console scripts that start the overlay's Python, where the host's would not see the commit."""

import importlib.metadata
import shlex
from collections.abc import Iterable
from pathlib import Path

# Both shell and Python, because a #! line can hold neither a space nor a long path.
_HEADER = "#!/bin/sh\n'''exec' {python} \"$0\" \"$@\"\n' '''\n"
_CALL = """import sys
from {module} import {name}
if __name__ == "__main__":
    sys.exit({function}())
"""


def write_entry_points(
    folder: Path, python: str, entry_points: Iterable[importlib.metadata.EntryPoint]
) -> None:
    """Write a script for each console entry point that `folder` lacks."""
    for entry in entry_points:
        path = folder / Path(entry.name).name
        if entry.group == "console_scripts" and not path.exists() and entry.attr:
            name = entry.attr.partition(".")[0]
            call = _CALL.format(module=entry.module, name=name, function=entry.attr)
            _write(path, _header(python) + call.encode())


def write_scripts(folder: Path, python: str, target: Path) -> None:
    """Write the scripts of the distributions that are installed in `target`."""
    for found in importlib.metadata.distributions(path=[str(target)]):
        write_entry_points(folder, python, found.entry_points)
        for script in (*target.glob("*.data/scripts/*"), *target.glob("bin/*")):
            if script.is_file() and not (folder / script.name).exists():
                text = script.read_bytes()
                first = text.partition(b"\n")[0]
                is_python = first.startswith(b"#!") and b"python" in first
                # With a header, a `from __future__` import would no longer come first.
                run = f'#!/bin/sh\nexec {shlex.join([python, str(script)])} "$@"\n'
                _write(folder / script.name, _encoded(run) if is_python else text)


def _header(python: str) -> bytes:
    return _encoded(_HEADER.format(python=shlex.quote(python)))


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _write(path: Path, text: bytes) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text)
    path.chmod(0o755)
