"""Catching what a call makes but does not hand back: its gradients, and results that it drops."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping
from types import FrameType
from typing import Any

from crucible_timer.timing import source_lines
from crucible_timer.timing.answers.arrays import is_array
from crucible_timer.timing.answers.places import leaves_behind, name_leaves
from crucible_timer.timing.answers.returned import arrays_in


@contextlib.contextmanager
def watching_gradients(places: Mapping[int, str]) -> Iterator[dict[str, Any]]:
    """The gradient, or None, of each leaf that a backward pass reaches. `places` are by `id`."""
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


def dropped_result(call: Callable[[], object]) -> dict[str, Any]:
    """Make the call, and give the last arrays that a function returned to the user's outermost."""
    found: dict[str, Any] = {}
    outermost: FrameType | None = None

    def hear(frame: FrameType, event: str, value: Any) -> None:
        nonlocal found, outermost
        file = frame.f_code.co_filename
        if event == "call" and not outermost and source_lines.users_file(file):
            outermost = frame
        elif event == "return" and frame is outermost:
            outermost = None
        elif event == "return" and outermost and frame.f_back is outermost:
            found = arrays_in(value, "the last inner call's result") or found

    before = sys.getprofile()
    sys.setprofile(hear)
    try:
        call()
    finally:
        sys.setprofile(before)
    return found
