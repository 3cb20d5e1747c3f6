"""`explain`: the working tree's records, with no rounds."""

import contextlib
from collections.abc import Sequence

from crucible_timer.engine.measurement import Measurement
from crucible_timer.engine.survey import survey
from crucible_timer.engine.tally import Tally
from crucible_timer.engine.turns import take_turn
from crucible_timer.git import is_bare, resolve_commit
from crucible_timer.present.text import say
from crucible_timer.present.words import name_in
from crucible_timer.sides.side import Side
from crucible_timer.workflows.project import Project


def run_explain(project: Project, patterns: Sequence[str]) -> dict[str, Tally]:
    repo = project.repo
    commit = resolve_commit(repo, "HEAD") if is_bare(repo) else project.working_tree()
    cases = project.select([commit], patterns).cases(project.config)
    tallies: dict[str, Tally] = {}
    for env in project.environments:
        side = Measurement(project.engine, Side(env, commit), cases)
        with contextlib.closing(side), take_turn(side.context, say):
            survey([side], side.tallies)
        count = len(project.environments)
        tallies |= {name_in(name, env.spec.name, count): one for name, one in side.tallies.items()}
    return tallies
