"""Which workers may add to the history, and which one of them speaks for each GPU."""

import time
from collections.abc import Callable

from crucible_timer.errors import CrucibleError
from crucible_timer.sweep.requests import Station
from crucible_timer.sweep.workers import Crew, Member, Reply

_POLL_S = 0.5
_STRAGGLERS_S = 60  # for the other workers to be ready, once one is


class Roster:
    def __init__(self, crew: Crew, patience_s: float, say: Callable[[str], None]) -> None:
        self.crew, self._patience_s, self._say = crew, patience_s, say
        self.cards: dict[str, Member] = {}
        self._station: Station | None = None
        self._spares: set[str] = set()
        self._last_staffed = time.monotonic()
        self._is_waiting = False

    def assemble(self, prefer: Callable[[Station], int]) -> Station:
        """Settle on one kind of worker: a GPU before none, then by `prefer`, then the commonest."""
        crew = self.crew
        while not crew.ready:
            self.poll()
        deadline = time.monotonic() + _STRAGGLERS_S
        while not crew.ready or (
            len(crew.ready) < len(crew.members) and time.monotonic() < deadline
        ):
            self.poll()
        stations = [s for s in {m.card: m.station for m in crew.ready}.values() if s]
        self._station = max(
            stations,
            key=lambda station: (
                station.context.gpu is not None,
                prefer(station),
                sum(_kind(other) == _kind(station) for other in stations),
            ),
        )
        self._seat()
        return self._station

    def poll(self, wait: bool = True) -> list[Reply]:
        replies = self.crew.poll(_POLL_S * wait)
        self._seat()
        if self.crew.ready or replies:
            self._last_staffed, self._is_waiting = time.monotonic(), False
        else:
            self._bear_with_no_worker()
        return replies

    def _seat(self) -> None:
        if self._station is None:
            return
        for member in self.crew.ready:
            assert member.station
            if _kind(member.station) != _kind(self._station):
                kinds = f"it is {_kind(member.station)}, and this history is {_kind(self._station)}"
                self.crew.refuse(member, f"{kinds}; sweep each kind on a cluster of its own")
        ready = self.crew.ready
        self.cards = {card: member for card, member in self.cards.items() if member in ready}
        for member in ready:
            seated = self.cards.setdefault(member.card, member)
            if seated is not member and member.address not in self._spares:
                self._spares.add(member.address)
                self._say(
                    f"The worker {member.address} stands by, as {seated.address} has the same "
                    "card; give each worker its own with CUDA_VISIBLE_DEVICES"
                )

    def _bear_with_no_worker(self) -> None:
        crew = self.crew
        may_get_more = self._station is not None and not crew.is_local
        if crew.refused and not crew.members and not may_get_more:
            raise CrucibleError(f"no worker can measure: {list(crew.refused.values())[-1]}")
        if time.monotonic() - self._last_staffed > self._patience_s:
            raise CrucibleError(
                f"no worker has been ready for {self._patience_s:g} s. Finished results are "
                "stored: start some with `dask worker ADDRESS`, and run the same command to go on"
            )
        if not crew.members and not crew.is_local and not self._is_waiting:
            self._is_waiting = True
            self._say(f"Waiting up to {self._patience_s:g} s for a worker")


def _kind(station: Station) -> str:
    names = ", ".join(env.name for env in station.environments)
    return f"{station.context.gpu or station.hardware} with {names}"
