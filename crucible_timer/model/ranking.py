"""Several versions of a project, held against one base."""

from dataclasses import dataclass

from crucible_timer.model.judgement import Verdict
from crucible_timer.model.verdicts import CaseVerdict, Verdicts


@dataclass(frozen=True)
class Candidate:
    name: str  # as given
    commit: str | None = None  # None for a patch that does not apply
    ratio: float | None = None  # the geometric mean of its cases' times, over the base's
    ratio_ci: tuple[float, float] | None = None
    is_eligible: bool = False
    why_not: str = ""
    place: int | None = None  # among the eligible. Those that are tied share one
    is_remeasured: bool = False  # its figures come from a check of its own, after the ranking
    cases: tuple[CaseVerdict, ...] = ()

    @property
    def is_faster(self) -> bool:
        return any(c.verdict is Verdict.FASTER and c.is_timed for c in self.cases)


@dataclass(frozen=True)
class Ranking:
    candidates: tuple[Candidate, ...]  # best first
    best: Verdicts  # of the first that was measured

    @property
    def leaders(self) -> list[Candidate]:
        """The eligible candidates than which none is shown to be faster."""
        return [one for one in self.candidates if one.place == 1]

    @property
    def winner(self) -> Candidate | None:
        leaders = self.leaders
        return leaders[0] if len(leaders) == 1 and leaders[0].is_faster else None


@dataclass(frozen=True)
class Save:
    """One version of the working tree that a watch has measured."""

    number: int
    candidate: Candidate
    change: str  # since the save before it, in a few words
    is_provisional: bool = False  # the next save came before its verdict
