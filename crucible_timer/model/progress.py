"""How far a measurement has come."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Progress:
    source: str  # the script, or the kind of suite, whose cases are being passed through
    sources_done: int
    sources: int
    passes: int = 0  # through this source, the present one included
    cases_done: int = 0  # in this pass
    cases: int | None = None  # not known in a script's first pass
    settled: int = 0  # of all the sources' cases
    noun: str = "case"  # a program's pass counts its runs

    def next_pass(self, cases: int | None) -> "Progress":
        return replace(self, passes=self.passes + 1, cases_done=0, cases=cases)
