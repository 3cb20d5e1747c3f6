"""A sweep from end to end."""

import contextlib
import functools
import pickle
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from crucible_timer.errors import CrucibleError
from crucible_timer.files import read_json
from crucible_timer.git import try_git
from crucible_timer.model.case import Case
from crucible_timer.model.result import Measured, Status
from crucible_timer.model.verdicts import Exit
from crucible_timer.patterns import compile_patterns
from crucible_timer.phrases import some_of
from crucible_timer.present.text import printable_lines
from crucible_timer.redaction import redact
from crucible_timer.store.confirmations import append_confirmations
from crucible_timer.store.unfinished import note_unfinished
from crucible_timer.suites.selection import Selection
from crucible_timer.suites.suite import Entry
from crucible_timer.sweep.already_stored import AlreadyStored
from crucible_timer.sweep.assignment import GpuAssignment
from crucible_timer.sweep.bundle import Opener, has_submodules, pack_project
from crucible_timer.sweep.cluster import open_cluster
from crucible_timer.sweep.commit_order import in_runs, select_commits
from crucible_timer.sweep.dispatch import Dispatcher, Slot, SweepOutcome
from crucible_timer.sweep.plan import Schedule
from crucible_timer.sweep.requests import Discover, Failure, Lost, Prove, WorkerInfo
from crucible_timer.sweep.workers import WorkerPool
from crucible_timer.workflows.confirm import Attempt, ClaimedStep, CommitPair, untried_claims
from crucible_timer.workflows.projects.project import Project

PATIENCE_S = 300  # with no worker that can measure
_DISCOVERY_ATTEMPTS = 3


def _say(text: str) -> None:
    print(printable_lines(redact(text)), flush=True)


def sweep(
    open_project: Opener,
    spec: str,
    scheduler: str | None = None,
    patterns: Sequence[str] = (),
    machine: str | None = None,
    config: Path | None = None,
    patience_s: float = PATIENCE_S,
    say: Callable[[str], None] = _say,
) -> int:
    """Measure a range of commits on a cluster, and return the exit status."""
    compile_patterns(patterns)
    with open_project(config, None) as project:
        if not try_git(project.repo, "rev-parse", "--git-dir"):
            raise CrucibleError("a sweep needs a git repository; use `asv run` for this one")
        commits = select_commits(project, spec)
        if not commits and spec == "NEW":
            say("No commit is newer than the stored results")
            return 0
        if not commits:
            raise CrucibleError(f"{spec!r} holds no commit; write the older end first, as in A..B")
        if has_submodules(project.repo, commits):
            say("Submodules are not sent: each worker fetches them from the URLs in .gitmodules")
        bundle = pickle.dumps(pack_project(open_project, project, commits))
        with (
            open_cluster(scheduler) as cluster,
            contextlib.closing(WorkerPool(cluster, bundle, machine, say)) as pool,
        ):
            assignment = GpuAssignment(pool, patience_s, say)
            info = assignment.assemble(lambda info: _preference(project, info, machine))
            selection = Selection.matching(_discover(assignment, commits), patterns)
            project.save_catalog(selection.entries.values())
            return _measure(project, assignment, info, selection, commits, say)


def _preference(project: Project, info: WorkerInfo, machine: str | None) -> int:
    """Rank a worker: first the model that --machine names, then one that has a history."""
    path = project.results_dir / info.machine["machine"] / "machine.json"
    stored = read_json(path) if path.exists() else None
    has_history = isinstance(stored, dict) and stored.get("gpu") == info.machine.get("gpu")
    return 2 if info.hardware == machine else int(has_history)


def _discover(assignment: GpuAssignment, commits: Sequence[str]) -> list[Entry]:
    for _ in range(_DISCOVERY_ATTEMPTS):
        while not assignment.gpus:
            assignment.poll()
        assignment.pool.ask(next(iter(assignment.gpus.values())), Discover(tuple(commits)))
        while not (replies := assignment.poll()):
            pass
        ((worker, _, answer),) = replies
        if isinstance(answer, Failure):
            raise CrucibleError(f"on the worker {worker.address}: {answer.why}")
        if isinstance(answer, list):
            return answer
    raise CrucibleError(
        f"{_DISCOVERY_ATTEMPTS} workers were lost while building the project and importing the "
        "benchmarks; see their logs, and try `asv check` on one of them"
    )


def _measure(
    project: Project,
    assignment: GpuAssignment,
    info: WorkerInfo,
    selection: Selection,
    commits: Sequence[str],
    say: Callable[[str], None],
) -> int:
    if others := sorted({case.benchmark for case in selection.without_clock}):
        say(f"Left out, as they have no clock; measure them with `asv run`: {some_of(others)}")
    cases = selection.cases(project.config)
    if not cases:
        say("Nothing was measured: no benchmark with a clock is selected")
        return Exit.NOTHING_MEASURED
    environments = {env.name: env for env in info.environments}
    runs = [[(one, name) for one in run] for run in in_runs(commits) for name in environments]
    slots = [slot for run in runs for slot in run]
    plan = Schedule(AlreadyStored(project.results_dir, info, cases, slots).groups())
    missing = sum(bits.bit_count() for group in plan.groups for bits in group.missing.values())
    say(
        f"Machine {info.machine['machine']}. GPUs: {len(assignment.gpus)}. Cases: {len(cases)}. "
        f"Commits: {len(commits)}. Results stored already: {len(cases) * len(slots) - missing}"
    )

    def store(slot: Slot, measured: Mapping[str, Measured]) -> None:
        project.store(info.machine, environments[slot[1]], slot[0], selection.entries, measured)

    due = plan.unstored
    note_unfinished(
        project.results_dir, [commit for at, (commit, _) in enumerate(slots) if due >> at & 1]
    )
    machine_dir = project.results_dir / info.machine["machine"]
    store_proofs = functools.partial(append_confirmations, machine_dir)
    outcome = Dispatcher(assignment, plan, runs, cases, store, store_proofs, say).run()
    claims = untried_claims(project.config, machine_dir, environments, cases, commits)
    _prove(assignment, claims, cases, say)
    if not outcome.unmeasured:
        note_unfinished(project.results_dir, (), ended=commits)
    return _conclude(outcome, project.results_dir, say)


def _prove(
    assignment: GpuAssignment,
    claims: Mapping[CommitPair, Sequence[ClaimedStep]],
    cases: Sequence[Case],
    say: Callable[[str], None],
) -> None:
    """Measure the new steps side by side.

    Any GPU will do, as it measures both commits. What is lost here, the next sweep tries.
    """
    waiting, awaited = list(claims), len(claims)
    while awaited:
        for worker in assignment.gpus.values():
            if waiting and not worker.request:
                pair = waiting.pop()
                assignment.pool.ask(worker, Prove(pair, claims[pair], cases))
        for _, request, answer in assignment.poll():
            if not isinstance(request, Prove):  # of cases that have since moved to another GPU
                continue
            awaited -= 1
            if isinstance(answer, Attempt):
                answer.store()
                say(answer.summary())
            elif isinstance(answer, Failure | Lost):
                say(f"{request.pair} is unproven: {answer.why}")


def _conclude(outcome: SweepOutcome, results_dir: Path, say: Callable[[str], None]) -> int:
    ok, failed, skipped = (outcome.stored[s] for s in (Status.OK, Status.FAILED, Status.SKIPPED))
    say(f"Stored in {results_dir}: {ok} measured, {failed} failed, {skipped} skipped")
    if outcome.unmeasured:
        commits = some_of(sorted(commit[:8] for commit in outcome.unmeasured))
        say(f"Cases are missing at {commits}; fix the cause above, and run the same command")
    if failed or outcome.unmeasured:
        return Exit.FAILED
    return Exit.NOTHING_MEASURED if skipped and not ok else 0
