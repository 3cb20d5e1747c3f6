"""`bisect`: which commit between two made a case slower."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from crucible_timer.git import GitError, commits_between, git, resolve_commit
from crucible_timer.model.judgement import Judgement, Reason, Verdict
from crucible_timer.model.verdicts import CaseVerdict
from crucible_timer.present.numbers import format_change
from crucible_timer.present.text import say
from crucible_timer.sides.side import Environment, MissingToolsError
from crucible_timer.workflows.pairing import Pairing
from crucible_timer.workflows.project import Project
from crucible_timer.workflows.search import search


@dataclass(frozen=True)
class Suspect:
    hash: str
    subject: str
    merged: str | None  # of a merge, the parent that the search did not go through


@dataclass(frozen=True)
class Cause:
    name: str  # of the case
    overall: Judgement
    last_good: str
    suspects: tuple[Suspect, ...]  # oldest first
    step: Judgement | None  # across the suspects; None where the search narrowed nothing down
    gradual: bool = False


@dataclass(frozen=True)
class Bisection:
    good: str
    bad: str
    ends: Sequence[CaseVerdict]
    causes: Sequence[Cause]
    left_out: int


def run_bisect(project: Project, good: str, bad: str, patterns: Sequence[str]) -> Bisection:
    repo = project.repo
    line = commits_between(repo, resolve_commit(repo, good), resolve_commit(repo, bad))
    selection = project.select([line[-1], line[0]], patterns).with_values()
    pairing = Pairing(project, selection.cases(project.config))
    ends: list[CaseVerdict] = []
    causes = []
    for env in project.environments:
        outcome = pairing.measure(env, line[0], line[-1])
        ends += pairing.verdicts(env, outcome)
        slower = {n: one for n, one in outcome.judgements.items() if one.verdict is Verdict.SLOWER}
        judge = functools.partial(_judge, pairing, env, line)
        for found in search(len(line) - 1, slower, judge) if slower else ():
            suspects = _describe(repo, line[found.before : found.after + 1])
            name, overall = pairing.title(env, found.name), slower[found.name]
            last_good = line[found.before]
            causes.append(Cause(name, overall, last_good, suspects, found.step, found.gradual))
    return Bisection(line[0], line[-1], ends, causes, len(selection.without_clock))


def _judge(
    pairing: Pairing,
    env: Environment,
    line: Sequence[str],
    base: int,
    head: int,
    names: Sequence[str],
) -> dict[str, Judgement]:
    try:
        judgements = dict(pairing.measure(env, line[base], line[head], set(names)).judgements)
    except (
        GitError,
        MissingToolsError,
    ) as error:  # such as a submodule's commit that has been lost
        say(str(error))
        judgements = dict.fromkeys(names, Judgement(Verdict.FAILED, Reason.HEAD_FAILED))
    changes = ", ".join(
        format_change(one.ratio) if one.ratio else f"{one.verdict}, so stepped over"
        for one in judgements.values()
    )
    say(f"{line[head][:8]} against {line[base][:8]}: {changes}")
    return judgements


def _describe(repo: Path, line: Sequence[str]) -> tuple[Suspect, ...]:
    """All of `line` but its first."""
    options = "-z", "--format=%H %P%n%s", "--ancestry-path", "--no-show-signature"
    listed = git(repo, "log", *options, f"{line[0]}..{line[-1]}", "--")
    entries = dict(entry.split(" ", 1) for entry in listed.split("\0")[:-1])
    suspects = []
    for previous, commit in pairwise(line):
        parents, _, subject = entries[commit].partition("\n")
        others = (parent for parent in parents.split() if parent != previous)
        suspects.append(Suspect(commit, subject, next(others, None)))
    return tuple(suspects)
