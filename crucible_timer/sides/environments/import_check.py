"""Runs in a side's worker, to show that it imports the packages that were asked for."""

import importlib
import importlib.metadata
import os
import traceback
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple


class ExpectedPackage(NamedTuple):
    name: str
    version: str
    modules: Sequence[str]
    folder: str  # where they must come from; empty where the host meets the requirement


def find_mismatch(
    expected_packages: Sequence[ExpectedPackage], replaced_libraries: Collection[str]
) -> str | None:
    for name, version, modules, folder in expected_packages:
        if (found := importlib.metadata.version(name)) != version:
            return f"it finds {name} {found} in place of {version}"
        for module in modules:
            try:
                origin = importlib.import_module(module).__file__ or ""
            except (Exception, SystemExit) as error:
                why = "".join(traceback.format_exception_only(error)).strip()
                return f"{name} {version} is installed, but `import {module}` fails: {why}"
            if folder and not Path(origin).is_relative_to(folder):
                return f"`import {module}` finds {origin} in place of {name} {version}"
    maps = Path("/proc/self/maps")
    lines = os.fsdecode(maps.read_bytes()).splitlines() if maps.exists() else []
    if stale := {line.split(maxsplit=5)[-1] for line in lines}.intersection(replaced_libraries):
        return f"it still loads the host's {min(stale)}; compare two whole environments instead"
    return None
