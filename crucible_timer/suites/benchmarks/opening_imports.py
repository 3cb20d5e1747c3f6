"""The import statements with which a benchmark's `setup` begins.

Nothing of the case's has run before them, so a side's server can run them for all its workers.
"""

import ast
import contextlib
import inspect
import textwrap
from collections.abc import Callable, Iterator, Sequence


def run_opening_imports(setup: Callable[..., object]) -> None:
    # An import that fails here fails again in the worker, which reports it for its case.
    with contextlib.suppress(Exception):
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(setup))).body
        # A decorator, such as mock.patch, would come before them.
        if isinstance(definition, ast.FunctionDef) and not definition.decorator_list:
            module = ast.Module(list(_opening_imports(definition.body)), [])
            exec(compile(module, inspect.getfile(setup), "exec"), setup.__globals__, {})


def _opening_imports(body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            yield statement
        elif isinstance(statement, ast.Try):
            yield from _opening_imports(statement.body)
            return
        elif not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)):
            return
