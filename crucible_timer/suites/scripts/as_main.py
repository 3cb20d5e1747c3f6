"""Running a file as `__main__`, with decorators put on some of the functions that it defines."""

import ast
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

_DECORATORS = "__crucible_decorators__"


def run_as_main(file: str, decorators: Mapping[str, Callable[[Any], Any]]) -> None:
    """`decorators` are by a function's name, or by Class.method."""
    tree = ast.parse(Path(file).read_bytes(), file)
    if decorators:
        _decorate(tree, "", decorators)
    main, ours = ModuleType("__main__"), sys.modules["__main__"]
    vars(main).update({"__file__": file, "__cached__": None, _DECORATORS: decorators})
    sys.modules["__main__"] = main
    try:
        exec(compile(tree, file, "exec", dont_inherit=True), vars(main))
    finally:
        sys.modules["__main__"] = ours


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
