"""Catching what a call makes but does not hand back: its gradients, and results that it drops."""

import contextlib
import dis
import functools
import itertools
import linecache
import sys
from collections.abc import Callable, Iterator, Mapping
from types import CodeType, FrameType
from typing import Any

from crucible_timer.redaction import redact
from crucible_timer.timing import source_lines
from crucible_timer.timing.answers.arrays import is_array
from crucible_timer.timing.answers.inputs import copy_if_there_is_room
from crucible_timer.timing.answers.places import leaves_behind, name_leaves
from crucible_timer.timing.answers.returned import arrays_in

_STORES = ("STORE_FAST", "STORE_GLOBAL")
_MOST_CHARS = 60


@contextlib.contextmanager
def watching_gradients(places: Mapping[int, str]) -> Iterator[dict[str, Any]]:
    """What a backward pass starts from, and the gradient or None of each leaf that it reaches.

    `places` are by `id`.
    """
    gradients: dict[str, Any] = {}
    autograd = sys.modules.get("torch.autograd")
    if autograd is None:
        yield gradients
        return
    run_backward, depth = autograd._engine_run_backward, 0

    def watched(outputs: Any, *arguments: Any, **options: Any) -> Any:
        nonlocal depth
        leaves = [] if depth or not options.get("accumulate_grad") else leaves_behind(outputs)
        own = name_leaves(leaf for leaf in leaves if id(leaf) not in places)
        if not depth:  # what the forward pass made, before the backward pass can overwrite it
            fresh = [one for one in outputs if is_array(one) and id(one) not in places]
            for number, one in enumerate(fresh):
                if (copy := copy_if_there_is_room(one.detach())) is not None:
                    gradients[f"forward result{f'[{number}]' * (len(fresh) > 1)}"] = copy
        depth += 1
        try:
            made = run_backward(outputs, *arguments, **options)
        finally:
            depth -= 1
        named = {places[id(leaf)]: leaf for leaf in leaves if id(leaf) in places}
        named |= {f"new {name}": leaf for name, leaf in own.items()}
        found = {name: leaf.grad for name, leaf in named.items()}
        if made and not depth:  # by `autograd.grad`
            asked = zip(options.get("inputs") or arguments[3], made, strict=True)
            found = {places[id(leaf)]: one for leaf, one in asked if id(leaf) in places}
        for name, gradient in found.items():
            if gradient is None or is_array(gradient):
                gradients[f"{name}.grad"] = gradient
        return made

    autograd._engine_run_backward = watched  # type: ignore[attr-defined]
    try:
        yield gradients
    finally:
        autograd._engine_run_backward = run_backward  # type: ignore[attr-defined]


def dropped_results(call: Callable[[], object], with_last: bool) -> dict[str, Any]:
    """Make a call that returns nothing, and give the results that the benchmark's code ignores.

    `with_last` adds the last arrays that any function returned to the user's outermost one.
    """
    ignored: dict[str, Any] = {}
    last: dict[str, Any] = {}
    outermost: FrameType | None = None

    def hear(frame: FrameType, event: str, value: Any) -> None:
        nonlocal last, outermost
        caller, file = frame.f_back, frame.f_code.co_filename
        if (
            event == "call"
            and not outermost
            and (file == source_lines.TIMER or source_lines.users_file(file))
        ):
            outermost = frame
        elif event == "return" and frame is outermost:
            outermost = None
        elif event == "return" and outermost and caller and value is not None:
            if with_last and caller is outermost:
                last = arrays_in(value, "the last inner call's result") or last
            if _is_the_benchmarks(caller, outermost) and (
                text := _ignored_calls(caller.f_code).get(caller.f_lasti)
            ):
                ignored.update(arrays_in(value, f"the result of `{text}`"))

    before = sys.getprofile()
    sys.setprofile(hear)
    try:
        call()
    finally:
        sys.setprofile(before)
    # The last goes by its position too, so that it is still compared if its line is edited.
    is_last = {id(one) for one in last.values()}
    return last | {place: one for place, one in ignored.items() if id(one) not in is_last}


def _is_the_benchmarks(frame: FrameType, outermost: FrameType) -> bool:
    is_beside = frame.f_code.co_filename == outermost.f_code.co_filename
    return is_beside and not source_lines.is_in_project(str(frame.f_globals.get("__name__")))


@functools.cache
def _ignored_calls(code: CodeType) -> dict[int, str]:
    """The text of each call whose value is dropped, or stored and never read.

    The keys are the offsets at which a frame may stand during the call.
    """
    steps = list(dis.get_instructions(code))
    read = {one.argval for one in steps if one.opname.startswith("LOAD")}
    texts: dict[int, str] = {}
    for call, then in itertools.pairwise(steps):
        is_unread = then.opname in _STORES and then.argval not in read
        if call.opname.startswith("CALL") and (then.opname == "POP_TOP" or is_unread):
            line, last_line, start, end = call.positions or (None,) * 4
            source = linecache.getline(code.co_filename, line or 0).encode()
            text = source[start : end if line == last_line else None].decode(errors="replace")
            text = redact(text.strip())[:_MOST_CHARS] or f"call {len(set(texts.values())) + 1}"
            texts |= dict.fromkeys(range(call.offset, then.offset), text)
    return texts
