"""In a side's server: importing the project once, where every script begins by doing so."""

import ast
import importlib
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from crucible_timer.suites.scripts.programs import Files
from crucible_timer.suites.scripts.running import NEVER_BUILT
from crucible_timer.timing import source_lines


def import_project(scripts: Sequence[tuple[PurePosixPath, Files]]) -> None:
    """A script that does something first may do so to change what the import does."""
    openings = [list(_opening_imports(path, files)) for path, files in scripts]
    packages = [{name.partition(".")[0] for name in names} for names in openings]
    for name in (name for names in openings for name in names):
        if all(name.partition(".")[0] in some for some in packages):
            importlib.import_module(name)


def _opening_imports(path: PurePosixPath, files: Files) -> Iterator[str]:
    for statement in ast.parse(files[path]).body:
        match statement:
            case ast.Import(aliases):
                names = [alias.name for alias in aliases]
            case ast.ImportFrom(str(module), _, 0):
                names = [module]
            case ast.Expr(ast.Constant()):
                names = []
            case _:
                return
        for name in names:
            package = name.partition(".")[0]
            if NEVER_BUILT.fullmatch(package) or path.with_name(f"{package}.py") in files:
                return  # a helper, which may do anything
            if package in source_lines.project_modules:
                yield name
