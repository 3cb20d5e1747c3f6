"""`bisect`: which commit between two, or which release of a package, made a case slower."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from crucible_timer.model.judgement import Judgement, Reason, Verdict
from crucible_timer.model.labels import labels_of
from crucible_timer.model.verdicts import CaseVerdict
from crucible_timer.phrases import format_change
from crucible_timer.present.text import say
from crucible_timer.sides.side import Environment
from crucible_timer.workflows.bisecting.lines import SearchLine, Suspect
from crucible_timer.workflows.bisecting.narrowing import search
from crucible_timer.workflows.paired.pairing import Pairing
from crucible_timer.workflows.projects.project import Project


@dataclass(frozen=True)
class Culprit:
    """Where one case got slower."""

    label: str  # of the case
    overall: Judgement
    last_good: str
    suspects: tuple[Suspect, ...]  # oldest first
    step: Judgement | None  # across the suspects; None where the search narrowed nothing down
    gradual: bool = False
    verdict: CaseVerdict | None = None  # on the step, with what changed in the records


@dataclass(frozen=True)
class Bisection:
    """The verdicts between GOOD and BAD, and where each slowdown came from."""

    good: str
    bad: str
    ends: Sequence[CaseVerdict]
    causes: Sequence[Culprit]
    left_out: int
    package: str | None = None  # whose releases were searched, in place of commits


def run_bisect(project: Project, line: SearchLine, patterns: Sequence[str]) -> Bisection:
    last = len(line.names) - 1
    good, bad = (line.side(project.environments[0], position) for position in (0, last))
    project.engine.prepare([good, bad])
    assert good.commit and bad.commit
    listed_in = [bad.environment, *project.environments[1:]]
    selection = project.select([bad.commit, good.commit], patterns, listed_in).with_values()
    pairing = Pairing(project, selection.cases(project.config))
    ends: list[CaseVerdict] = []
    causes = []
    for env in project.environments:
        steps = _Steps(project, pairing, line, env)
        overall = steps.measure(0, last, None)
        ends += [steps.verdicts[0, last, name] for name in overall]
        slower = {name: one for name, one in overall.items() if one.verdict is Verdict.SLOWER}
        for found in search(last, slower, steps.judge) if slower else ():
            name, before, after = found.name, found.before, found.after
            where = line.names[before], line.suspects(before, after)
            verdict = steps.verdicts[before, after, name] if found.step else None
            title = pairing.title(env, name)
            causes.append(Culprit(title, slower[name], *where, found.step, found.gradual, verdict))
    labels = labels_of(ends).by_name
    ends = [replace(case, label=labels[case.name]) for case in ends]
    causes = [_labelled(cause, labels[cause.label]) for cause in causes]
    left_out = len(selection.without_clock)
    return Bisection(line.names[0], line.names[-1], ends, causes, left_out, line.package)


def _labelled(cause: Culprit, label: str) -> Culprit:
    return replace(
        cause, label=label, verdict=cause.verdict and replace(cause.verdict, label=label)
    )


class _Steps:
    """The checks of one search."""

    def __init__(
        self, project: Project, pairing: Pairing, line: SearchLine, env: Environment
    ) -> None:
        self._engine, self._pairing, self._line, self._env = project.engine, pairing, line, env
        self._served: set[Environment] = set()
        self.verdicts: dict[tuple[int, int, str], CaseVerdict] = {}

    def measure(self, base: int, head: int, names: Sequence[str] | None) -> dict[str, Judgement]:
        old, new = (self._line.side(self._env, position) for position in (base, head))
        # Each release has a server, which holds its own torch in memory.
        needed = {old.environment, new.environment}
        for environment in self._served - needed:
            self._engine.dismiss(environment)
        self._served = needed
        outcome = self._pairing.measure_sides(old, new, names)
        contrast = self._line.contrast(self._env, base, head)
        verdicts = self._pairing.verdicts(self._env, outcome, contrast)
        for name, verdict in zip(outcome.pairs, verdicts, strict=True):
            self.verdicts[base, head, name] = verdict
        return outcome.judgements

    def judge(self, base: int, head: int, names: Sequence[str]) -> dict[str, Judgement]:
        line = self._line
        try:
            judgements = self.measure(base, head, names)
        except line.skippable_errors as error:
            say(str(error))
            judgements = dict.fromkeys(names, Judgement(Verdict.FAILED, Reason.HEAD_FAILED))
        changes = ", ".join(map(_change, judgements.values()))
        old, new = (shortened(line.names[position], line.package) for position in (base, head))
        say(f"{new} against {old}: {changes}")
        return judgements


def _change(judgement: Judgement) -> str:
    if judgement.ratio:
        return format_change(judgement.ratio)
    is_judged = judgement.verdict.is_change or judgement.verdict is Verdict.SAME
    return judgement.verdict if is_judged else f"{judgement.verdict}, so stepped over"


def shortened(name: str, package: str | None) -> str:
    return name if package else name[:8]
