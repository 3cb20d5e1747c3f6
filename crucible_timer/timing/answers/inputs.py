"""Copies of a call's arrays, so that each call can be given the same data."""

import functools
import inspect
import sys
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from crucible_timer.model.round import Note
from crucible_timer.processes import free_host_bytes
from crucible_timer.timing.answers.arrays import PIECE, flat, is_tensor, outlines
from crucible_timer.timing.answers.places import Reachable, arrays_reached
from crucible_timer.timing.cuda import runtime

DRIFTING = Note(
    "drifting_inputs",
    "each call changes an input that there is no room to copy, so later calls get other data",
)
_SHARE_OF_FREE_MEMORY = 0.25


class _Kept(NamedTuple):
    place: str
    array: Any  # for a tensor, the bytes of its whole storage
    copy: Any  # None where there is no room
    digest: object = None  # taken only then

    def has_changed(self) -> bool:
        if self.copy is None:
            return self.digest != outlines({"": self.array})
        if not is_tensor(self.array):
            return bool(self.array.tobytes() != self.copy.tobytes())
        pairs = zip(self.array.split(64 * PIECE), self.copy.split(64 * PIECE), strict=True)
        return not all(now.equal(before.to(now.device)) for now, before in pairs)

    def restore(self) -> None:
        if self.copy is not None:
            self.array[...] = self.copy


class Inputs:
    """The arrays that a call can reach. `holders` are whatever else has some, by name."""

    def __init__(self, call: Callable[..., object], holders: Mapping[str, object]) -> None:
        self._roots = {**holders, "": call}
        while isinstance(call, functools.partial):
            call = call.func
        self._home = getattr(inspect.unwrap(call), "__module__", None) or ""
        self.function_name: str = getattr(call, "__qualname__", "")
        self._kept: dict[int, _Kept] = {}
        self.overwritten: frozenset[str] = frozenset()  # the places that a call changes

    def find(self) -> list[Reachable]:
        return arrays_reached(self._roots, self._home)

    def keep(self, places: Collection[str] | None = None) -> None:
        """Copy the arrays at these places, or all, unless that was done before."""
        if places is not None and not places:
            return
        runtime.drain()
        for place, value, _ in self.find():
            address, array = _writable(value)
            if address and address not in self._kept and (places is None or place in places):
                copy = copy_if_there_is_room(array)
                digest = outlines({"": array}) if copy is None else None
                self._kept[address] = _Kept(place, array, copy, digest)
        runtime.drain()

    def can_restore(self, value: Any) -> bool:
        kept = self._kept.get(_writable(value)[0])
        return kept is not None and kept.copy is not None

    def is_overwritten(self, value: Any) -> bool:
        return self._kept[_writable(value)[0]].place in self.overwritten

    def find_overwritten(self) -> None:
        runtime.drain()
        self.overwritten = frozenset(one.place for one in self._kept.values() if one.has_changed())

    def restore(self) -> None:
        for one in self._kept.values():
            one.restore()

    def restore_overwritten(self) -> None:
        for one in self._kept.values():
            if one.place in self.overwritten:
                one.restore()

    def forget_the_unchanged(self) -> None:
        self._kept = {at: one for at, one in self._kept.items() if one.place in self.overwritten}

    def notes(self) -> tuple[Note, ...]:
        lost = (one.place for one in self._kept.values() if one.copy is None)
        return () if self.overwritten.isdisjoint(lost) else (DRIFTING,)


def copy_if_there_is_room(array: Any) -> Any:
    """A copy on the array's own device, or else on the host. None if it fits on neither."""
    is_small = array.nbytes <= 16 * PIECE
    if is_tensor(array) and array.is_cuda:
        free_bytes = 0 if is_small else sys.modules["torch"].cuda.mem_get_info(array.device)[0]
        if is_small or array.nbytes <= _SHARE_OF_FREE_MEMORY * free_bytes:
            return array.clone()
    if not is_small and array.nbytes > _SHARE_OF_FREE_MEMORY * free_host_bytes():
        return None
    return array.to("cpu", copy=True) if is_tensor(array) else array.copy()


def _writable(value: Any) -> tuple[int, Any]:
    """An address, or 0 for an array that cannot be written, and the memory there."""
    if type(value).__module__.startswith("cupy") and value.flags.c_contiguous:
        value = flat(value)
    if not is_tensor(value):
        is_writable = type(value).__name__ == "ndarray" and getattr(value.flags, "writeable", True)
        return id(value) * is_writable, value
    torch, storage = sys.modules["torch"], value.untyped_storage()
    # The bytes have a version of their own, so autograd does not see them restored.
    with torch.inference_mode(False):
        empty = torch.empty(0, dtype=torch.uint8, device=storage.device)
        return storage.data_ptr(), empty.set_(storage)
