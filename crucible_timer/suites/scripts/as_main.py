"""Running a file as `__main__`, with decorators put on some of the functions that it defines."""

import ast
import importlib.util
import itertools
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

_DECORATORS, _IMPORTED = "__crucible_decorators__", "__crucible_imported__"
_OPENING = (ast.Import, ast.ImportFrom, ast.Assign, ast.Expr, ast.If, ast.Try)


def run_as_main(
    file: str,
    module: str | None,
    decorators: Mapping[str, Callable[[Any], Any]],
    imports_are_done: Callable[[], object],
) -> None:
    """Run a file as `__main__`.

    `module` is its name under `python -m`. `decorators` are by a name, or by Class.method.
    """
    tree = ast.parse(Path(file).read_bytes(), file)
    if decorators:
        _decorate(tree, "", decorators)
    if at := _end_of_imports(tree.body):
        tree.body[at:at] = ast.parse(f"{_IMPORTED}()").body
    main, ours = ModuleType("__main__"), sys.modules["__main__"]
    vars(main).update({"__file__": file, "__cached__": None})
    vars(main).update({_DECORATORS: decorators, _IMPORTED: imports_are_done})
    if module:
        main.__spec__ = importlib.util.spec_from_file_location(module, file)
        main.__package__ = module.rpartition(".")[0]
        if main.__package__:
            importlib.import_module(main.__package__)
    if not at:
        imports_are_done()
    sys.modules["__main__"] = main
    try:
        exec(compile(tree, file, "exec", dont_inherit=True), vars(main))
    finally:
        sys.modules["__main__"] = ours


def _end_of_imports(body: Sequence[ast.stmt]) -> int:
    """How many statements there are up to the last import that precedes any definition or loop."""
    opening = itertools.takewhile(lambda one: isinstance(one, _OPENING), body)
    is_import = [isinstance(one, ast.Import | ast.ImportFrom) for one in opening]
    return max((at + 1 for at, holds in enumerate(is_import) if holds), default=0)


def _decorate(parent: ast.AST, scope: str, decorators: Mapping[str, object]) -> None:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.FunctionDef) and scope + node.name in decorators:
            decorator = ast.parse(f"{_DECORATORS}[{scope + node.name!r}]", mode="eval").body
            for part in ast.walk(decorator):
                ast.copy_location(part, node)
            node.decorator_list.append(decorator)
        elif not isinstance(node, ast.expr):
            _decorate(
                node, f"{node.name}." if isinstance(node, ast.ClassDef) else scope, decorators
            )
