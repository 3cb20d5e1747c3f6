"""A history's unproven steps, measured paired on one GPU: by `confirm`, or by the run itself."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from crucible_timer import report
from crucible_timer.config import Config
from crucible_timer.errors import CrucibleError
from crucible_timer.git import resolve_commit
from crucible_timer.model.case import Case
from crucible_timer.model.judgement import Judgement, Reason, Verdict
from crucible_timer.model.result import CALL_TIME, CaseResult, Metadata, Status
from crucible_timer.model.verdicts import CaseVerdict
from crucible_timer.phrases import counted
from crucible_timer.report.results.answer_series import ANSWER
from crucible_timer.report.results.history import labels_of_series
from crucible_timer.sides.side import Environment
from crucible_timer.stats.history.run_plan import as_judgement
from crucible_timer.stats.likeness import why_incomparable
from crucible_timer.store.confirmations import Confirmation, append_confirmations
from crucible_timer.store.runs import results_files
from crucible_timer.timing.context import describe_context
from crucible_timer.workflows.paired.pairing import Pairing
from crucible_timer.workflows.projects.project import Project


class CommitPair(NamedTuple):
    """The two commits of a step, and its environment."""

    before: str
    after: str
    env_name: str

    def __str__(self) -> str:
        return f"{self.before[:8]}..{self.after[:8]}"


@dataclass(frozen=True)
class ClaimedStep:
    """A step of one series."""

    name: str
    case: str
    case_label: str
    cost: str | None  # None for what the benchmark itself measures
    version: str | None
    is_worse: bool
    facts: Metadata | None  # of the stored result after it
    machine_dir: Path

    @property
    def label(self) -> str:
        return self.case_label + self.name.removeprefix(self.case)


@dataclass
class Attempt:
    """What became of the claims that share two commits and an environment."""

    pair: CommitPair
    verdicts: list[CaseVerdict] = field(default_factory=list)
    outcomes: list[tuple[Path, Confirmation]] = field(default_factory=list)  # with their machines
    unmeasured: list[tuple[str, str]] = field(default_factory=list)  # a claim's label, and why

    def store(self) -> None:
        for machine_dir in {folder for folder, _ in self.outcomes}:
            append_confirmations(machine_dir, [o for f, o in self.outcomes if f == machine_dir])

    def summary(self) -> str:
        verdicts = [Verdict(outcome.verdict) for _, outcome in self.outcomes]
        proved, refuted = sum(one.is_change for one in verdicts), verdicts.count(Verdict.SAME)
        reasons = [why.partition("\n")[0] for _, why in self.unmeasured]
        reasons += [
            Reason(outcome.reason).words
            for (_, outcome), verdict in zip(self.outcomes, verdicts, strict=True)
            if not (verdict.is_change or verdict is Verdict.SAME)
        ]
        counts = {"proved": proved, "refuted": refuted, "unproven": len(reasons)}
        told = ", ".join(f"{counted(n, 'step')} {word}" for word, n in counts.items() if n)
        return f"{self.pair} side by side: {told}" + (f" ({reasons[0]})" if reasons else "")


def run_confirm(project: Project, machine: str | None) -> Iterator[Attempt]:
    """Try each unproven step.

    An outcome is stored before it is yielded, to outlast an interrupt.
    """
    analysis = report.analyse(report.ReportSetup.from_config(project.config))
    machines = sorted({run.machine for run in analysis.history.points.runs})
    if machine is not None and machine not in machines:
        listed = ", ".join(map(repr, machines))
        raise CrucibleError(f"--machine {machine!r}: there are results only from {listed}")
    unproven = analysis.in_state(report.State.UNPROVEN)
    groups = _claims(analysis, (one for one in unproven if machine in (None, one.machine)))
    gpu = describe_context().gpu if groups else None
    for pair, claims in groups.items():
        attempt = _confirm(project, gpu, pair, claims)
        attempt.store()
        yield attempt


def untried_claims(
    config: Config,
    machine_dir: Path,
    env_names: Collection[str],
    cases: Iterable[Case],
    new_commits: Collection[str],
) -> dict[CommitPair, list[ClaimedStep]]:
    """This machine's steps in these cases that await their proof, also from an interrupted run."""
    if len(results_files(machine_dir)) < 2:
        return {}
    analysis = report.analyse(report.ReportSetup.from_config(config), new_commits=new_commits)
    current, here = {(case.name, case.version) for case in cases}, machine_dir.resolve()
    changes = (
        change
        for change in analysis.in_state(report.State.UNPROVEN)
        if change.needs_proof and not change.confirmation and change.env_name in env_names
        if (change.case, change.version) in current and change.machine_dir.resolve() == here
    )
    return _claims(analysis, changes)


def try_claims(
    project: Project,
    env: Environment,
    cases: Iterable[Case],
    pair: CommitPair,
    claims: Sequence[ClaimedStep],
) -> Attempt:
    """Measure the two commits side by side. Nothing is stored."""
    pairing, attempt = Pairing(project, cases), Attempt(pair)
    versions = {name: case.version for name, case in pairing.cases.items()}
    current = [claim for claim in claims if versions.get(claim.case) == claim.version]
    why = "the benchmark has changed since, or has left the suite"
    attempt.unmeasured += [(claim.label, why) for claim in claims if claim not in current]
    names = {claim.case for claim in current}
    baselines = {baseline for name in names if (baseline := pairing.cases[name].baseline)}
    try:
        before, after = (resolve_commit(project.repo, commit) for commit in pair[:2])
        outcome = pairing.measure(env, before, after, sorted(names | (baselines & versions.keys())))
    except CrucibleError as error:
        attempt.unmeasured += [(claim.label, str(error)) for claim in current]
        return attempt
    verdicts = {}
    for claim in current:
        if claim.case not in outcome.pairs:
            attempt.unmeasured.append((claim.label, "neither commit's script reached it"))
        elif unlike := _how_unlike(claim, outcome.head[claim.case].result):
            attempt.unmeasured.append((claim.label, f"not measured as the history was: {unlike}"))
        else:
            verdict = replace(pairing.verdict(outcome, claim.case), label=claim.case_label)
            verdicts[claim.case] = verdict
            found = _judge(claim, outcome.pairs[claim.case].judgement, verdict)
            confirmation = Confirmation(
                *(pair.env_name, claim.name, claim.version, pair.before, pair.after),
                *(found.verdict.value, found.reason.value, found.ratio, found.ratio_ci),
                card=verdict.head.card if verdict.head else None,
            )
            attempt.outcomes.append((claim.machine_dir, confirmation))
    attempt.verdicts += verdicts.values()
    return attempt


def _claims(
    analysis: report.Analysis, changes: Iterable[report.Change]
) -> dict[CommitPair, list[ClaimedStep]]:
    groups, labels = defaultdict(list), labels_of_series(analysis.history.series)
    for change in changes:
        cost, row = change.series.cost, change.series.rows[change.step.after]
        groups[CommitPair(change.before.hash, change.after.hash, change.env_name)].append(
            ClaimedStep(
                *(change.name, change.case, labels[change.case]),
                *(cost.name if cost else None, change.version),
                *(change.step.worse, analysis.history.points.condition(row).facts),
                change.machine_dir,
            )
        )
    return groups


def _confirm(
    project: Project, gpu: str | None, pair: CommitPair, claims: Sequence[ClaimedStep]
) -> Attempt:
    elsewhere: Mapping[str, str] = {
        claim.label: f"measure it on {claim.facts.context.gpu or 'a machine with no GPU'}"
        for claim in claims
        if claim.facts and claim.facts.context.gpu != gpu
    }
    claims = [claim for claim in claims if not claim.facts or claim.facts.context.gpu == gpu]
    attempt = Attempt(pair)
    try:
        if claims:
            env = next((e for e in project.environments if e.spec.name == pair.env_name), None)
            if env is None:
                raise CrucibleError(f"the config no longer has the environment {pair.env_name}")
            commits = [resolve_commit(project.repo, one) for one in (pair.after, pair.before)]
            cases = project.select(commits, to_store=True).cases(project.config)
            attempt = try_claims(project, env, cases, pair, claims)
    except CrucibleError as error:
        attempt.unmeasured += [(claim.label, str(error)) for claim in claims]
    attempt.unmeasured += elsewhere.items()
    return attempt


def _how_unlike(claim: ClaimedStep, fresh: CaseResult) -> str | None:
    """Why a fresh result cannot be compared with the history's.

    A cost has no settings to differ.
    """
    if claim.cost or not (claim.facts and fresh.facts and fresh.status is Status.OK):
        return None
    reason = why_incomparable(claim.facts, fresh.facts)
    return reason.words if reason else None


def _judge(claim: ClaimedStep, of_time: Judgement, verdict: CaseVerdict) -> Judgement:
    if not claim.cost and CALL_TIME.name in verdict.costs:  # a history's time is the whole call's
        return as_judgement(verdict.costs[CALL_TIME.name])
    if not (claim.cost and of_time.verdict.is_compared):
        return of_time
    if claim.cost == ANSWER.name and verdict.answer == "changed":
        way = Verdict.SLOWER if claim.is_worse else Verdict.FASTER
        return Judgement(way, Reason.EXACTLY_BEYOND)
    if claim.cost == ANSWER.name and verdict.answer == "same":
        return Judgement(Verdict.SAME, Reason.EXACTLY_WITHIN)
    cost = verdict.costs.get(claim.cost)
    if cost and cost.verdict == "inconclusive" and of_time.reason is Reason.SAME_WORK:
        # The check ended early, which it does only if no cost seems to have moved.
        return Judgement(Verdict.SAME, Reason.NOT_REPRODUCED, cost.ratio)
    return as_judgement(cost) if cost else Judgement(Verdict.INCONCLUSIVE, Reason.TOO_NOISY)
