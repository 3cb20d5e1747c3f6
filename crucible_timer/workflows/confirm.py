"""`confirm`: the history's unproven steps, measured paired on one card."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from crucible_timer import report
from crucible_timer.errors import CrucibleError
from crucible_timer.git import resolve_commit
from crucible_timer.model.result import CaseResult, Facts, Status
from crucible_timer.model.verdicts import CaseVerdict
from crucible_timer.sides.side import BuildTimeoutError
from crucible_timer.stats.likeness import why_incomparable
from crucible_timer.store.confirmations import Confirmation, append_confirmations
from crucible_timer.timing.card import describe_context
from crucible_timer.workflows.pairing import Pairing
from crucible_timer.workflows.project import Project


@dataclass(frozen=True)
class Attempt:
    """The unproven steps that share two commits and an environment."""

    before: str
    after: str
    env_name: str
    verdicts: Sequence[CaseVerdict]  # these are stored
    passed_over: Sequence[tuple[str, str]]  # a case's name, and why


def run_confirm(project: Project, machine: str | None) -> Iterator[Attempt]:
    """Each outcome is stored before it is yielded, so an interrupt loses only the last."""
    analysis = report.analyse(report.ReportSetup.from_config(project.config))
    machines = sorted({run.machine for run in analysis.history.points.runs})
    if machine is not None and machine not in machines:
        listed = ", ".join(map(repr, machines))
        raise CrucibleError(f"--machine {machine!r}: there are results only from {listed}")
    groups = defaultdict(list)
    for change in analysis.in_state(report.State.UNPROVEN):
        if machine in (None, change.machine):
            row = change.series.rows[change.step.after]
            step = _Step(change, analysis.history.points.condition(row).facts)
            groups[change.before.hash, change.after.hash, change.env_name].append(step)
    gpu = describe_context().gpu if groups else None
    for (before, after, env_name), steps in groups.items():
        yield _attempt(project, gpu, before, after, env_name, steps)


@dataclass(frozen=True)
class _Step:
    change: report.Change
    facts: Facts | None  # of the stored result after it


def _attempt(
    project: Project, gpu: str | None, before: str, after: str, env_name: str, steps: list[_Step]
) -> Attempt:
    passed_over = [
        (step.change.name, f"measure it on {step.facts.context.gpu or 'a machine with no GPU'}")
        for step in steps
        if step.facts and step.facts.context.gpu != gpu
    ]
    steps = [step for step in steps if not step.facts or step.facts.context.gpu == gpu]
    if not steps:
        return Attempt(before, after, env_name, [], passed_over)
    try:
        env = next((env for env in project.environments if env.spec.name == env_name), None)
        if env is None:
            raise CrucibleError(f"the config no longer has the environment {env_name}")
        commits = [resolve_commit(project.repo, commit) for commit in (after, before)]
        pairing = Pairing(project, project.select(commits, to_store=True).cases(project.config))
    except CrucibleError as error:
        passed_over += [(step.change.name, str(error)) for step in steps]
        return Attempt(before, after, env_name, [], passed_over)

    versions = {name: case.version for name, case in pairing.cases.items()}
    current = [step for step in steps if versions.get(step.change.name) == step.change.version]
    passed_over += [
        (step.change.name, "the benchmark has changed since, or has left the suite")
        for step in steps
        if step not in current
    ]
    names = {step.change.name for step in current}
    baselines = {baseline for name in names if (baseline := pairing.cases[name].baseline)}
    try:
        outcome = pairing.measure(
            env, before, after, sorted(names | (baselines & pairing.cases.keys()))
        )
    except BuildTimeoutError as error:
        passed_over += [(name, str(error)) for name in sorted(names)]
        return Attempt(before, after, env_name, [], passed_over)
    verdicts, entries = [], defaultdict(list)
    for step in current:
        verdict = pairing.verdict(outcome, step.change.name)
        if unlike := _how_unlike(step.facts, outcome.head[verdict.name].result):
            passed_over.append((verdict.name, f"not measured as the history was: {unlike}"))
        else:
            entries[step.change.machine_dir].append(_confirmation(step.change, verdict))
            verdicts.append(verdict)
    for machine_dir, confirmations in entries.items():
        append_confirmations(machine_dir, confirmations)
    return Attempt(before, after, env_name, verdicts, passed_over)


def _how_unlike(stored: Facts | None, fresh: CaseResult) -> str | None:
    if not (stored and fresh.facts and fresh.status is Status.OK):
        return None
    reason = why_incomparable(stored, fresh.facts)
    return reason.words if reason else None


def _confirmation(change: report.Change, verdict: CaseVerdict) -> Confirmation:
    return Confirmation(
        env=change.env_name,
        case=change.name,
        version=change.version,
        before=change.before.hash,
        after=change.after.hash,
        verdict=verdict.verdict.value,
        reason=verdict.reason,
        ratio=verdict.ratio,
        ratio_ci=verdict.ratio_ci,
        card=verdict.head.card if verdict.head else None,
    )
