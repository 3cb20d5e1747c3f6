"""`explain`: the working tree's records, with no rounds."""

import contextlib
from collections.abc import Sequence

from crucible_timer.engine.case_run import FixedPlan
from crucible_timer.engine.case_state import CaseState
from crucible_timer.engine.gpu_lock import lock_gpu
from crucible_timer.engine.measurement import Measurement
from crucible_timer.git import is_bare, resolve_commit
from crucible_timer.present.text import say
from crucible_timer.present.words import name_in
from crucible_timer.sides.side import Side
from crucible_timer.workflows.projects.project import Project


def run_explain(project: Project, patterns: Sequence[str]) -> dict[str, CaseState]:
    repo = project.repo
    commit = resolve_commit(repo, "HEAD") if is_bare(repo) else project.working_tree()
    cases = project.select([commit], patterns).cases(project.config)
    states: dict[str, CaseState] = {}
    for env in project.environments:
        measured = Measurement(project.engine, [Side(env, commit)], cases)
        with contextlib.closing(measured), lock_gpu(measured.sides[0].context, say) as lock:
            measured.take(lambda case: FixedPlan(0), lock)
        for name, run in measured.runs.items():
            if name != run.case.source and run.case.source in measured.runs:
                continue  # a program's own table has a row for this kernel
            states[name_in(name, env.spec.name, len(project.environments))] = run.states[0]
    return states
