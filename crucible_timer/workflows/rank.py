"""`rank`: revisions, patch files or folders against one base, in one pass. Nothing is stored."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from crucible_timer.errors import CrucibleError
from crucible_timer.git import default_base, git, is_bare, resolve_commit
from crucible_timer.model.case import VALUE, Thresholds
from crucible_timer.model.ranking import Candidate, Ranking
from crucible_timer.model.verdicts import CaseVerdict, JudgedPair, Verdicts, timestamp
from crucible_timer.present.progress import Stopwatch
from crucible_timer.present.ranking import candidate_of
from crucible_timer.present.text import say
from crucible_timer.sides.candidates import PatchError, commit_of
from crucible_timer.sides.side import Side
from crucible_timer.stats.paired.ranking_plan import in_order
from crucible_timer.timing.cuda import driver
from crucible_timer.workflows.check import main_branch_of
from crucible_timer.workflows.paired.added import marking_added
from crucible_timer.workflows.paired.limit import with_limit
from crucible_timer.workflows.paired.listing import nearest_labels
from crucible_timer.workflows.paired.pairing import Pairing, no_gpu
from crucible_timer.workflows.projects.project import Project


@dataclass
class _Contestant:
    """A candidate while it is measured."""

    name: str
    commit: str
    verdicts: Verdicts
    pairs: dict[str, JudgedPair] = field(default_factory=dict)  # of the ranking's pass, by title
    names: dict[str, list[str]] = field(default_factory=dict)  # of its cases, by environment
    ratio: float = math.inf  # in the ranking's pass, which alone sets the order
    is_remeasured: bool = False


def run_rank(
    project: Project,
    named: Sequence[tuple[str, Path]],
    base: str | None,
    patterns: Sequence[str],
    fail_on: Collection[str],
    *,
    machine: str | None = None,
    require_gpu: bool = False,
    outputs: Sequence[Path] = (),
    full: bool = False,
) -> Ranking:
    """Measure the candidates against the base, and order them.

    `named` has each candidate's name, with the absolute path that it would be as a file's.
    """
    started, repo, stopwatch = timestamp(), project.repo, Stopwatch()
    if is_bare(repo):
        raise CrucibleError(f'{project.config.path}: "repo" has no working tree here to rank in')
    paths = [path for _, path in named if path.exists() and path.resolve() != repo.resolve()]
    working_tree = project.working_tree([*outputs, *paths])
    base_commit = resolve_commit(repo, base) if base else None
    commits, unfit = _commits_of(project, named, base_commit, working_tree)
    base_commit = base_commit or _default_base(project, [commit for _, commit in commits])
    if require_gpu and not driver.has_gpu():
        raise no_gpu("no usable CUDA GPU was found")
    machine = project.describe_machine(machine)["machine"]
    say("Building, and importing the benchmarks")
    selection = project.select([working_tree, base_commit], patterns).with_values()
    pairing = Pairing(project, selection.cases(project.config), require_gpu, full, stopwatch)
    blank = Verdicts(base_commit, base_commit, (), True, started=started, machine=machine)
    blank = replace(blank, bench=tuple(patterns), left_out=len(selection.without_clock))
    entries = [_Contestant(name, one, replace(blank, head=one)) for name, one in commits]
    # For the winner's own check. A server for every side of many scripts would fill the memory.
    is_one_source = len({case.source for case in pairing.chosen.values()}) == 1
    project.engine.keeps_bases = project.engine.keeps_heads = is_one_source
    contest = _Contest(project, pairing, base_commit, fail_on)
    contest.measure(entries)
    # The best of many is flattered by chance, and a second measurement is not.
    while len(entries) > 1:
        entry, first = contest.standings(entries)[0]
        if entry.is_remeasured or not (first.is_eligible and first.is_faster):
            break
        contest.measure_afresh(entry)
    say(str(stopwatch))
    standings = contest.standings(entries)
    best = standings[0][0].verdicts
    if dict(named)[standings[0][0].name].exists() and best.head != resolve_commit(repo, "HEAD"):
        # Nobody else has its commit, so it is named as a check names the working tree.
        best = replace(best, head=resolve_commit(repo, f"{best.head}^"), working_tree=True)
    if patterns and not (best.cases or best.left_out):
        best = replace(best, nearest=nearest_labels(project, base_commit, patterns))
    return Ranking((*(one for _, one in standings), *unfit), best)


class _Contest:
    """Measures candidates against one base, and keeps their standings."""

    def __init__(
        self, project: Project, pairing: Pairing, base: str, fail_on: Collection[str]
    ) -> None:
        self._project, self._pairing, self._base, self._fail_on = project, pairing, base, fail_on
        self._thresholds: dict[str, Thresholds] = {}  # of the timed cases, by title

    def measure(self, entries: Sequence[_Contestant]) -> None:
        pairing = self._pairing
        for env in self._project.environments:
            sides = [Side(env, entry.commit, entry.name) for entry in entries]
            outcomes = pairing.rank_sides(Side(env, self._base), sides)
            for entry, side, outcome in zip(entries, sides, outcomes, strict=True):
                cases = with_limit(self._project, side, pairing.verdicts(env, outcome))
                self._set_cases(entry, [*entry.verdicts.cases, *cases])
                entry.names[env.spec.name] = list(outcome.pairs)
                for name, pair in outcome.pairs.items():
                    case, title = pairing.cases[name], pairing.title(env, name)
                    entry.pairs[title] = pair
                    if case.method.clock != VALUE:
                        self._thresholds[title] = case.budget.thresholds
        for entry in entries:
            entry.ratio = self._candidate(entry).ratio or math.inf

    def measure_afresh(self, entry: _Contestant) -> None:
        """Measure one candidate again as `check` would, in the cases that the first pass found."""
        cases: list[CaseVerdict] = []
        for env in self._project.environments:
            sides = Side(env, self._base), Side(env, entry.commit, entry.name)
            outcome = self._pairing.measure_sides(*sides, entry.names[env.spec.name])
            cases += with_limit(self._project, sides[1], self._pairing.verdicts(env, outcome))
        self._set_cases(entry, cases)
        entry.is_remeasured = True

    def standings(self, entries: Sequence[_Contestant]) -> list[tuple[_Contestant, Candidate]]:
        """The candidates, best first, and the eligible before the rest."""
        by_ratio = sorted(entries, key=lambda entry: entry.ratio)
        judged = [(entry, self._candidate(entry)) for entry in by_ratio]
        eligible = [both for both in judged if both[1].is_eligible]
        order = in_order([entry.pairs for entry, _ in eligible], self._thresholds)
        placed = [(eligible[n][0], replace(eligible[n][1], place=place)) for n, place in order]
        return placed + [both for both in judged if not both[1].is_eligible]

    def _candidate(self, entry: _Contestant) -> Candidate:
        candidate = candidate_of(entry.name, entry.commit, entry.verdicts, self._fail_on)
        return replace(candidate, is_remeasured=entry.is_remeasured)

    def _set_cases(self, entry: _Contestant, cases: Sequence[CaseVerdict]) -> None:
        verdicts = replace(entry.verdicts, cases=tuple(cases))
        entry.verdicts = marking_added(verdicts, self._project.repo)


def _commits_of(
    project: Project, named: Sequence[tuple[str, Path]], base: str | None, working_tree: str
) -> tuple[list[tuple[str, str]], list[Candidate]]:
    """Each candidate's name and commit, and the patches that have none."""
    repo = project.repo.resolve()
    parents = [*filter(None, [base]), resolve_commit(repo, "HEAD")]
    commits, unfit = [], []
    for name, path in named:
        try:
            is_here = path.resolve() == repo
            commit = working_tree if is_here else commit_of(repo, name, path, parents)
            commits.append((name, commit))
        except PatchError as error:
            unfit.append(Candidate(name, why_not=str(error)))
    if not commits:
        raise CrucibleError(f"no candidate can be measured. {unfit[0].name}: {unfit[0].why_not}")
    return commits, unfit


def _default_base(project: Project, commits: Collection[str]) -> str:
    """What a check of each would take, or their common ancestor if those differ."""
    branch = main_branch_of(project)
    bases = {default_base(project.repo, branch, commit) for commit in commits}
    # One that is on the main branch itself does not move the base back for the others.
    usual = [base for base, why_that_base in bases if not why_that_base]
    return git(project.repo, "merge-base", "--octopus", *(usual or dict(bases)))
