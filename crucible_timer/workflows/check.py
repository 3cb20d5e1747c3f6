"""`check`: two commits, or the working tree and its base, measured paired. Nothing is stored."""

import functools
from collections.abc import Sequence
from pathlib import Path

from crucible_timer.errors import CrucibleError
from crucible_timer.git import is_bare, merge_base, require_main_branch, resolve_commit
from crucible_timer.model.verdicts import CaseVerdict, Verdicts, timestamp
from crucible_timer.present.findings import findings_of
from crucible_timer.present.progress import Stopwatch
from crucible_timer.present.terminal import finding_lines
from crucible_timer.present.text import say
from crucible_timer.sides.side import Environment
from crucible_timer.timing import driver
from crucible_timer.workflows.pairing import Outcome, Pairing, no_gpu
from crucible_timer.workflows.project import Project


def run_check(
    project: Project,
    base: str | None,
    head: str | None,
    patterns: Sequence[str] = (),
    *,
    machine: str | None = None,
    require_gpu: bool = False,
    outputs: Sequence[Path] = (),
    full: bool = False,
) -> Verdicts:
    """`outputs` are absolute paths that the caller writes, which are no edits of the project."""
    started, repo, stopwatch = timestamp(), project.repo, Stopwatch()
    if head is None and is_bare(repo):
        raise CrucibleError(
            f'{project.config.path}: "repo" has no working tree here; give both BASE and HEAD'
        )
    named_head = resolve_commit(repo, "HEAD" if head is None else head)
    head_commit = named_head if head else project.working_tree(outputs)
    if base is None:
        base_commit = merge_base(repo, _main_branch(project), head_commit)
    else:
        base_commit = resolve_commit(repo, base)
    if require_gpu and not driver.has_gpu():
        raise no_gpu("no usable CUDA GPU was found")
    machine = project.describe_machine(machine)["machine"]
    if base_commit == head_commit:
        say(f"The base and the head are both {base_commit[:8]}, so nothing should differ")
    say("Building, and importing the benchmarks")
    selection = project.select([head_commit, base_commit], patterns).with_values()
    pairing = Pairing(project, selection.cases(project.config), require_gpu, full, stopwatch)
    cases: dict[str, CaseVerdict] = {}

    def tell(env: Environment, outcome: Outcome) -> None:
        fresh = [case for case in pairing.verdicts(env, outcome) if case.name not in cases]
        cases.update((case.name, case) for case in fresh)
        for line in finding_lines(findings_of(fresh)):
            say(f"so far: {line}")

    try:
        for env in project.environments:
            on_settled = functools.partial(tell, env)
            outcome = pairing.measure(env, base_commit, head_commit, on_settled=on_settled)
            cases.update((case.name, case) for case in pairing.verdicts(env, outcome))
    except KeyboardInterrupt:
        if len(cases) == len(pairing.cases) * len(project.environments):
            raise
    else:
        say(str(stopwatch))
    return Verdicts(
        base=base_commit,
        head=named_head,
        cases=tuple(cases.values()),
        paired=True,
        working_tree=head_commit != named_head,
        started=started,
        machine=machine,
        bench=tuple(patterns),
        left_out=len(selection.without_clock),
        unfinished=len(pairing.cases) * len(project.environments) - len(cases),
    )


def _main_branch(project: Project) -> str:
    first = next(iter(project.config.asv.get("branches") or ()), None)
    # asv configs often list HEAD, which would be its own base.
    return require_main_branch(project.repo) if first in (None, "HEAD") else str(first)
