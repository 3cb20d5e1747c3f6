"""Finding the scripts and tests of a repository that call a timing helper."""

import ast
import re
import shlex
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath

from crucible_timer.config import Runnables
from crucible_timer.git import git
from crucible_timer.packaged import VENDORED
from crucible_timer.suites.scripts.stand_ins.libraries import HELPERS

# By package and function, since a package may hand a helper on from any of its modules.
_OF_LIBRARIES = sorted(
    {
        (row.module.partition(".")[0], name.rpartition(".")[2])
        for row in HELPERS
        for name in row.names
    }
)
_HINT = re.compile(
    "|".join(["perf_report|crucible|Timer", *(n for _, n in _OF_LIBRARIES)]).encode()
)
_HELPERS = re.compile(
    r"(.*\.)?(do_bench|do_bench_cudagraph|perf_report)"
    r"|torch\.utils\.benchmark\.Timer|crucible_timer\.(measure|compare)|"
    + "|".join(rf"{package}\.(.*\.)?{name}" for package, name in _OF_LIBRARIES)
)
_TEST_FILE = re.compile(r"test_.*|.*_test")
_FIXTURES = {"benchmark", "crucible"}
_DECLARATIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def find_programs(root: Path) -> Runnables:
    """Find them by reading, and run none. A script may reach a helper through another module."""
    listed = git(root, "ls-files", "-z", "-co", "--exclude-standard", "--", "*.py")
    paths = [
        path
        for path in sorted(map(PurePosixPath, set(listed.split("\0")) - {""}))
        if (root / path).is_file()
        if not any(part[0] == "." or VENDORED.fullmatch(part) for part in path.parts[:-1])
        if "site-packages" not in path.parts
    ]
    sources = {path: (root / path).read_bytes() for path in paths}
    trees = {path: _parsed(text) for path, text in sources.items() if _HINT.search(text)}
    timing = {path for path, tree in trees.items() if _calls_a_helper(tree)}
    tests = [
        p
        for p, tree in trees.items()
        if _TEST_FILE.fullmatch(p.stem) and (p in timing or _has_fixture(tree))
    ]
    libraries = [path for path in timing if not _is_a_program(trees[path])]
    for library in libraries:
        for path in (one for one in paths if one.parent == library.parent):
            tree = trees[path] = trees.get(path) or _parsed(sources[path])
            if library.stem in {name.partition(".")[0] for name in _imports(tree).values()}:
                timing.add(path)
    wrappers = {(path, name) for path in timing for name in _timing_functions(trees[path])}
    flat = set()
    for path in paths:
        if near := [
            (library, name) for library, name in wrappers if name.encode() in sources[path]
        ]:
            tree = trees[path] = trees.get(path) or _parsed(sources[path])
            if _calls_one_of(tree, near):
                timing.add(path)
            if _calls_one_of(_top_of(tree), near):
                flat.add(path)
    scripts = [p for p in sorted(timing) if not _TEST_FILE.fullmatch(p.stem)]
    scripts = [path for path in scripts if _is_a_program(trees[path], path in flat)]
    return Runnables(*(tuple(shlex.quote(str(path)) for path in some) for some in (scripts, tests)))


def _parsed(source: bytes) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


def _imports(tree: ast.Module) -> dict[str, str]:
    """The full name behind each name that an import binds."""
    names: dict[str, str] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names |= {one.asname or one.name: one.name for one in node.names}
        elif isinstance(node, ast.ImportFrom):
            package = "." * node.level + (node.module or "")
            names |= {one.asname or one.name: f"{package}.{one.name}" for one in node.names}
    return names


def _called(code: ast.AST, imports: Mapping[str, str]) -> Iterator[str]:
    for node in ast.walk(code):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name | ast.Attribute):
            first, dot, rest = ast.unparse(node.func).partition(".")
            yield imports.get(first, first) + dot + rest


def _calls_a_helper(tree: ast.Module) -> bool:
    return any(map(_HELPERS.fullmatch, _called(tree, _imports(tree))))


def _timing_functions(tree: ast.Module) -> set[str]:
    """The names of the functions that call a timing helper, directly or through one another."""
    imports = _imports(tree)
    calls = {n.name: set(_called(n, imports)) for n in tree.body if isinstance(n, _DECLARATIONS)}
    timing = {name for name, called in calls.items() if any(map(_HELPERS.fullmatch, called))}
    while more := {name for name, called in calls.items() if called & timing} - timing:
        timing |= more
    return timing


def _calls_one_of(tree: ast.Module, wrappers: Iterable[tuple[PurePosixPath, str]]) -> bool:
    """Whether the code calls one of these functions.

    Any package on the way to it counts, since sys.path and re-exports are not known.
    """
    ends = {
        (word, function) for library, function in wrappers for word in library.with_suffix("").parts
    }
    names = (name.split(".") for name in _called(tree, _imports(tree)))
    return any(len(words) > 1 and (words[0], words[-1]) in ends for words in names)


def _has_fixture(tree: ast.Module) -> bool:
    return any(
        isinstance(node, ast.FunctionDef)
        and node.name.startswith("test")
        and any(one.arg in _FIXTURES for one in node.args.args)
        for node in ast.walk(tree)
    )


def _top_of(tree: ast.Module) -> ast.Module:
    return ast.Module([node for node in tree.body if not isinstance(node, _DECLARATIONS)], [])


def _is_a_program(tree: ast.Module, times_at_top: bool = False) -> bool:
    """Whether running it could time anything: it has a main part, or uses what it defines."""
    if any(name.startswith(".") for name in _imports(tree).values()):
        return False  # it runs only as part of its package
    own = {node.name for node in tree.body if isinstance(node, _DECLARATIONS)}
    top = _top_of(tree)
    statements = [node for node in top.body if not isinstance(node, ast.Assign | ast.AnnAssign)]
    return (
        times_at_top
        or _calls_a_helper(top)
        or any(
            isinstance(node, ast.Name) and node.id in {*own, "__name__"}
            for statement in statements
            for node in ast.walk(statement)
        )
    )
