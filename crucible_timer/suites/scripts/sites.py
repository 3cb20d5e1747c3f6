"""What the source around a call says: its result's name, its loops, and whether it is timed."""

import ast
import functools
import itertools
import linecache
import re
from collections.abc import Iterator, Sequence
from types import CodeType, FrameType
from typing import NamedTuple

# Words that any timing's variable may have, and that tell no two apart.
_GENERIC = re.compile(
    r"t|dt|[mun]?s|[mun]?secs?|\w*seconds|times?|timings?|res|results?|ret|r|m|out|latency|lat|perf"
    r"|elapsed|duration|min|max|med|median|mean|avg|[pq]\d\d|lo|hi|measurement|experiment|row|self|",
    re.IGNORECASE,
)
# The functions and methods that read a clock, or start a profiler.
_CLOCK = re.compile(
    r"_*((perf_counter|monotonic|process_time|time)(_ns)?|clock|now|\w*timer|timeit|profile"
    r"|record(_event)?|\w*eventrecord)",
    re.IGNORECASE,
)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class CallSite(NamedTuple):
    label: str = ""  # such as "fused" for `fused_ms = ...`
    loop_variables: tuple[str, ...] = ()  # the outermost first
    repeats: bool = True  # it is in a loop, or has no source to say otherwise
    has_clock: bool = False  # the function around it reads one
    is_timed: bool = False  # it comes after a reading, or is itself a call that times
    drops_result: bool = False


def site_of(frame: FrameType) -> CallSite:
    return _site(frame.f_code, frame.f_lasti)


@functools.cache
def _site(code: CodeType, offset: int) -> CallSite:
    _, line, _, column = next(itertools.islice(code.co_positions(), offset // 2, None))
    tree = _parsed(code.co_filename)
    chain = list(_nodes_around(tree, (line, column))) if tree and line and column else []
    scopes = [at for at, node in enumerate(chain) if isinstance(node, _SCOPES)]
    if not chain:
        return CallSite()
    function = chain[scopes[-1]] if scopes else chain[0]
    chain = chain[scopes[-1] + 1 :] if scopes else chain
    labels = (_label(parent, child) for parent, child in itertools.pairwise(chain))
    loops = [
        loop
        for node in chain
        for loop in (node.generators if isinstance(node, _COMPREHENSIONS) else [node])
        if isinstance(loop, ast.For | ast.comprehension)
    ]
    return CallSite(
        ".".join(filter(None, labels)),
        tuple(name for loop in loops for name in _variables(loop)),
        repeats=bool(loops) or any(isinstance(node, ast.While) for node in chain),
        has_clock=_reads_clock(function),
        is_timed=_is_timed([function, *chain]),
        drops_result=len(chain) > 1 and _drops_value(chain[-2]),
    )


def _is_timed(chain: Sequence[ast.AST]) -> bool:
    """Whether a clock is read before the call, or by it.

    Another branch of an `if` that the call is in does not count.
    """
    before: list[ast.AST] = []
    for parent, child in itertools.pairwise(chain):
        for _, block in ast.iter_fields(parent):
            if isinstance(block, list) and child in block:
                before += block[: block.index(child)]
        if isinstance(parent, ast.With):
            before += parent.items
        elif isinstance(parent, ast.While):
            before.append(parent.test)
    return any(map(_reads_clock, [*before, chain[-1]]))


def _reads_clock(node: ast.AST) -> bool:
    called = (one.func for one in ast.walk(node) if isinstance(one, ast.Call))
    return any(_CLOCK.fullmatch(_name_of(function)) for function in called)


def _drops_value(statement: ast.AST) -> bool:
    match statement:
        case ast.Assign(targets=[ast.Name(id=name)]):
            return not name.strip("_")
    return isinstance(statement, ast.Expr)


@functools.cache
def _parsed(filename: str) -> ast.AST | None:
    try:
        return ast.parse("".join(linecache.getlines(filename)))
    except (SyntaxError, ValueError):
        return None


def _nodes_around(node: ast.AST, end: tuple[int, int]) -> Iterator[ast.AST]:
    """List the nodes from the outermost to the call that ends there."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.stmt | ast.expr | ast.keyword):
            yield from _nodes_around(child, end)
        elif (child.lineno, child.col_offset) < end <= (child.end_lineno, child.end_col_offset):
            yield child
            if not (
                isinstance(child, ast.Call) and end == (child.end_lineno, child.end_col_offset)
            ):
                yield from _nodes_around(child, end)


def _label(parent: ast.AST, child: ast.AST) -> str:
    match parent:
        case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target):
            name = _name_of(target)
        case ast.Dict(keys=keys, values=values) if child in values:
            key = keys[values.index(child)]  # type: ignore[arg-type]
            name = str(key.value) if isinstance(key, ast.Constant) else ""
        case ast.keyword(arg=str(name)):
            pass
        case ast.Call(func=ast.Attribute(ast.Name(id=name), attr="append")):
            pass
        case _:
            name = ""
    return "_".join(word for word in re.split(r"[\W_]+", name) if not _GENERIC.fullmatch(word))


def _name_of(target: ast.AST) -> str:
    match target:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
        case ast.Subscript(slice=ast.Constant(value=str(name))):
            return name
        case ast.Tuple(elts=[first, *_]) | ast.Subscript(value=first):
            return _name_of(first)
    return ""


def _variables(loop: ast.For | ast.comprehension) -> list[str]:
    target = loop.target
    # A position in a list changes when an item is put before it.
    if isinstance(target, ast.Tuple) and "enumerate(" in ast.unparse(loop.iter):
        target = target.elts[-1]
    names = [node for node in ast.walk(target) if isinstance(node, ast.Name) and node.id != "_"]
    return [node.id for node in sorted(names, key=lambda node: (node.lineno, node.col_offset))]
