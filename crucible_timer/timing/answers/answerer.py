"""One side's answer: taking it, lending it to another side, and comparing it with a loan.

Both sides make the same number of calls here, so a call that keeps state is at one point on each.
"""

import contextlib
import itertools
import math
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

from crucible_timer.model.answer import RESULT, Answer, AnswerComparison, Array, Difference, Outline
from crucible_timer.timing.answers import loans, traffic
from crucible_timer.timing.answers.arrays import (
    dtype_of,
    flat,
    is_tensor,
    library_of,
    outlines,
    sample_of,
    some_elements,
)
from crucible_timer.timing.answers.difference import difference_between
from crucible_timer.timing.answers.inputs import Inputs, copy_if_there_is_room
from crucible_timer.timing.answers.places import Reachable
from crucible_timer.timing.answers.returned import arrays_in, values_in
from crucible_timer.timing.answers.watching import dropped_results, watching_gradients
from crucible_timer.timing.cuda import runtime
from crucible_timer.timing.generators import generators_digest, seed_generators
from crucible_timer.timing.workload import Workload

_MOST_SAMPLES = 8
_CALL_SEED = 0x5EED  # not the inputs' seed, or what a call draws would equal its inputs
_CLEARLY_MOVED = 0.1


class Loan(NamedTuple):
    """The base's arrays, by place."""

    outputs: Mapping[str, loans.Lent]
    inputs: Mapping[str, loans.Lent]
    spread: Mapping[str, Difference]


class Answerer:
    """Takes, lends and compares one side's answer.

    `inputs` must hold copies from before the first call.
    """

    def __init__(self, workload: Workload, inputs: Inputs) -> None:
        self._workload, self._inputs = workload, inputs
        self._lent: list[dict[str, Any]] = []
        self._spread: dict[str, Difference] = {}
        self._repeats = True
        self._returns_nothing = self._leaves_nothing = False
        self._reset()
        found = inputs.find()
        reached = _without_scratch(found)
        self._reached, self._reachable = reached, {id(one.value) for one in found}
        self._scratch_bytes = sum(one.value.nbytes for one in found if one.is_scratch)
        self._places = {id(value): place for place, value in reached.items()}
        self._held = {
            place: value for place, value in reached.items() if not getattr(value, "grad_fn", None)
        }
        self._has_graph = len(self._held) < len(reached)
        self._stale: list[Any] = []
        self._written: Collection[str] = ()
        self._assigned: Collection[str] = ()  # as by `self.out = kernel(x)`

    def take(self, with_samples: bool) -> Answer:
        of_halves = self._call_on_halved_inputs()
        self._start()
        before = outlines(self._held)
        outputs, generators = self._call(), generators_digest()
        timings, follows = self._timings_among(outputs), _follows_inputs(outputs, of_halves)
        after = outlines(self._held)
        self._written = [place for place in before if before[place] != after[place]]
        if not any(place.startswith(RESULT) for place in outputs):
            self._returns_nothing, self._leaves_nothing = True, not (outputs or self._written)
            earlier = set(outputs)
            del outputs
            self._start()
            outputs = self._call()
            outputs = {
                p: one for p, one in outputs.items() if p in earlier or p not in self._written
            }
        first = {place: after[place] for place in self._written} | outlines(outputs)
        inputs = {place: one for place, one in before.items() if place not in outputs}
        outputs = {place: self._held[place] for place in self._written} | outputs
        samples = self._samples(outputs, inputs) if with_samples else {}
        del outputs
        self._start()
        again = self._call()
        timings_again = self._timings_among(again)
        self._repeats = outlines(again) == first
        varying = tuple(p for p, one in timings.items() if timings_again.get(p, one) != one)
        return Answer(
            first,
            inputs,
            self._repeats,
            generators,
            self._has_graph,
            samples,
            timings=varying,
            follows_inputs=follows,
        )

    def lend(
        self, limits: Mapping[str, float], inputs: Collection[str], folder: Path, in_place: bool
    ) -> Loan:
        """The outputs that `limits` names, and these inputs as they are before a call."""
        self._start()
        given = {place: flat(self._held[place]) for place in inputs if place in self._held}
        for place in given.keys() & set(self._written):
            given[place] = given[place].clone() if is_tensor(given[place]) else given[place].copy()
        outputs, self._spread = self._call_twice(limits, {})
        self._lent = [outputs, given]
        runtime.drain()
        return self.lend_again(folder, in_place)

    def lend_again(self, folder: Path, in_place: bool) -> Loan:
        """The same arrays, with no more calls."""
        lent = (
            {place: loans.lend(row, folder, in_place) for place, row in some.items() if len(row)}
            for some in self._lent
        )
        return Loan(*lent, self._spread)  # type: ignore[call-arg, arg-type, misc]

    def compare(
        self, limits: Mapping[str, float], loan: Loan, borrows_inputs: bool
    ) -> AnswerComparison:
        outputs, spread = self._call_twice(limits, loan.inputs if borrows_inputs else {})
        differences = {}
        for place in outputs.keys() & loan.outputs.keys():
            with loans.borrow(loan.outputs[place], outputs[place]) as base:
                differences[place] = difference_between(base, outputs[place], limits[place])
        return AnswerComparison(differences, loan.spread, spread)

    def bytes_moved(self) -> int | None:
        """The bytes that one call reads and writes, if that is clear.

        It makes further calls, so ask only once the answers have been compared.
        """

        def attempt(*views: Any) -> dict[str, Any]:
            self._start()
            for view in views:
                _halve(view)
            return self._call()

        can_try = all(map(self._inputs.can_restore, self._held.values()))
        if self._has_graph or not (self._repeats and can_try):
            return None
        return traffic.bytes_moved(self._held, self._written, self._scratch_bytes, attempt)

    def _call_twice(
        self, limits: Mapping[str, float], borrowed: Mapping[str, loans.Lent]
    ) -> tuple[dict[str, Any], dict[str, Difference]]:
        """The second call's outputs, and how far they are from the first one's."""

        def outputs() -> dict[str, Any]:
            self._start(borrowed)
            found = self._call()
            return {place: flat(found[place]) for place in limits if found.get(place) is not None}

        first = outputs()
        first = {} if self._repeats else {p: copy_if_there_is_room(one) for p, one in first.items()}
        second = outputs()
        return second, {
            place: difference_between(one, second[place], limits[place])
            for place, one in first.items()
            if one is not None and len(one) == len(second.get(place, ())) > 0
        }

    def _find(self) -> dict[str, Any]:
        return _without_scratch(self._inputs.find())

    def _timings_among(self, outputs: Mapping[str, Any]) -> dict[str, float]:
        """The floats that could be the last call's own time, in s, ms or µs."""
        return {
            place: one
            for place, one in outputs.items()
            if isinstance(one, float)
            and any(0.4 < one / (unit * self._call_s) <= 1 for unit in (1, 1e3, 1e6))
        }

    def _call_on_halved_inputs(self) -> dict[str, list[float]]:
        """Gives a few elements of each result.

        It also finds the buffers that hold their result already, and so show no write otherwise.
        """
        floats = {
            place: value
            for place, value in self._held.items()
            if "float" in dtype_of(value) and self._inputs.can_restore(value)
        }
        before, self._reached = self._reached, {}
        # Each a little otherwise, or a linear kernel's result would shrink just as its buffer has.
        for number, place in enumerate(sorted(floats)):
            _halve(floats[place], 0.5 + 0.25 * number / len(floats))
        halved = outlines(floats)
        results = {}
        seed_generators(_CALL_SEED)
        with contextlib.suppress(Exception):  # the call may check its inputs
            made = arrays_in(self._workload.calls[0](), RESULT)
            runtime.drain()
            results = {place: some_elements(one) for place, one in made.items() if floats}
        runtime.drain()
        after = outlines(floats)
        self._stale = [
            value
            for place, value in floats.items()
            if after[place] != halved[place] and not self._inputs.is_overwritten(value)
        ]
        self._assigned = [p for p, one in self._find().items() if before.get(p, one) is not one]
        return results

    def _reset(self) -> None:
        self._inputs.restore()
        for reset in self._workload.resets[:1]:
            reset()

    def _start(self, borrowed: Mapping[str, loans.Lent] = {}) -> None:
        """Put the inputs as they are before each call that gives an answer."""
        self._reset()
        for value in self._stale:
            _halve(value)
        for place, lent in borrowed.items():
            if self._inputs.can_restore(value := self._held.get(place)):
                with loans.borrow(lent, flat(value)) as row, _writing(value) as target:
                    target[...] = row.reshape(target.shape)
        seed_generators(_CALL_SEED)

    def _call(self) -> dict[str, Any]:
        if runtime.torch_uses_cuda():
            from crucible_timer.timing.cuda.memory import poison_free_blocks

            poison_free_blocks()
        call = self._workload.calls[0]
        with watching_gradients(self._places) as gradients:
            began = perf_counter()
            returned = (
                dropped_results(call, self._leaves_nothing) if self._returns_nothing else call()
            )
            self._call_s = perf_counter() - began
        runtime.drain()
        made: Any = returned if self._returns_nothing else values_in(returned, RESULT)
        if self._returns_nothing:  # these are compared under their own names, or are scratch
            known = self._reachable | set(map(id, gradients.values()))
            made = {place: one for place, one in made.items() if id(one) not in known}
        now = self._find() if self._assigned else {}
        assigned = {place: now[place] for place in self._assigned if place in now}
        return {place: self._held[place] for place in self._written} | assigned | made | gradients

    def _samples(
        self, outputs: Mapping[str, Any], inputs: Mapping[str, Outline]
    ) -> dict[str, Array]:
        """With the inputs that it leaves alone, so that a history can see a write that was lost."""
        samples = ((place, sample_of(value)) for place, value in outputs.items())
        alone = ((place, Array((), "unwritten")) for place in inputs if place not in outputs)
        return dict(itertools.islice(itertools.chain(samples, alone), _MOST_SAMPLES))


def _without_scratch(found: Iterable[Reachable]) -> dict[str, Any]:
    return {place: value for place, value, is_scratch in found if not is_scratch}


def _follows_inputs(
    outputs: Mapping[str, Any], of_halves: Mapping[str, list[float]]
) -> dict[str, bool]:
    """Whether each result moved when the inputs were halved. Unclear ones are left out."""
    follows = {}
    for place in of_halves.keys() & outputs.keys():
        pairs = list(zip(some_elements(outputs[place]), of_halves[place], strict=False))
        moved = sum(not math.isclose(*pair, rel_tol=_CLEARLY_MOVED) for pair in pairs)
        if 2 * moved > len(pairs) or all(old == new for old, new in pairs):
            follows[place] = bool(moved)
    return follows


def _halve(value: Any, factor: float = 0.5) -> None:
    """Halves are as valid as the values were, which NaN or zero need not be."""
    with contextlib.suppress(RuntimeError), _writing(value) as target:  # such as an expanded tensor
        target *= factor


@contextlib.contextmanager
def _writing(value: Any) -> Any:
    """A view of the array whose writes autograd does not see."""
    if not is_tensor(value):
        yield value
        return
    with library_of(value).inference_mode(value.is_inference()):
        yield value.data
