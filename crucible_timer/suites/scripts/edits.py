"""How a commit has edited a benchmark's own code. Comments, docstrings and layout do not count."""

import ast
import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from crucible_timer.git import changed_paths
from crucible_timer.suites.scripts.script import Files, Script


@dataclass(frozen=True)
class Edit:
    """How the head has edited a script's own code. It is false where nothing was edited."""

    files: Files = field(default_factory=dict)  # the edited ones, as the base has them
    functions: frozenset[str] = frozenset()  # that they define, outside any other function
    changed_functions: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.files)


def edit_of(script: Script, repo: Path, base: str, head: str) -> Edit:
    """Compare a script's own code at two commits.

    Its own code is its tests, or the script with the modules beside it that it imports.
    """
    touched = map(PurePosixPath, changed_paths(repo, base, head))
    if not (any(map(script.is_near, touched)) and script.is_in(repo, base)):
        return Edit()
    old, new = script.files_at(repo, base), script.files_at(repo, head)
    files, functions, changed = {}, set[str](), set[str]()
    for path in _own_code(script, old):
        before, after = _parsed(old[path]), _parsed(new.get(path, b""))
        if ast.dump(before) != ast.dump(after):
            files[path], were, are = old[path], _functions(before), _functions(after)
            functions |= were.keys() | are.keys()
            changed |= {name for name in were if were[name] != are.get(name)}
    return Edit(files, frozenset(functions), frozenset(changed))


def digest_of(script: Script, files: Files) -> str:
    """Hash the script's own code."""
    trees = [ast.dump(_parsed(files[path])) for path in sorted(_own_code(script, files))]
    return hashlib.sha256(repr(trees).encode()).hexdigest()[:12]


def _own_code(script: Script, files: Files) -> list[PurePosixPath]:
    return list(files) if script.is_pytest else _imported_from(script.paths[0], files)


def _parsed(source: bytes) -> ast.AST:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return ast.Constant(source)
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [one for one in body if not _is_docstring(one)]
    return tree


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _functions(parent: ast.AST, scope: str = "") -> dict[str, str]:
    """Give each function's code, by its qualified name."""
    found = {}
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.FunctionDef):
            found[scope + node.name] = ast.dump(node)
        else:
            is_class = isinstance(node, ast.ClassDef)
            found |= _functions(node, f"{scope}{getattr(node, 'name', '')}." if is_class else scope)
    return found


def _imported_from(script: PurePosixPath, files: Files) -> list[PurePosixPath]:
    """List the script, and each of these files that it names in an import, or that those do."""
    found = [script]
    for path in found:
        lines = re.findall(rb"(?m)^\s*(?:from|import)\s.*", files.get(path, b""))
        words = set(re.findall(r"\w+", b" ".join(lines).decode(errors="replace")))
        found += [one for one in files if one.stem in words and one not in found]
    return [path for path in found if path in files]
