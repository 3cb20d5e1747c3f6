"""`check`: two commits, or the working tree and its base, measured paired. Nothing is stored."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from crucible_timer.errors import CrucibleError
from crucible_timer.git import (
    default_base,
    is_bare,
    merge_base,
    require_main_branch,
    resolve_commit,
)
from crucible_timer.model.environment import Contrast
from crucible_timer.model.verdicts import CaseVerdict, Verdicts, timestamp
from crucible_timer.phrases import printable
from crucible_timer.present.findings import findings_of
from crucible_timer.present.progress import Stopwatch
from crucible_timer.present.text import say
from crucible_timer.present.words import tally
from crucible_timer.sides.side import Environment
from crucible_timer.timing.cuda import driver
from crucible_timer.workflows.paired.dropped import dropped_cases
from crucible_timer.workflows.paired.limit import with_limit
from crucible_timer.workflows.paired.listing import nearest_labels
from crucible_timer.workflows.paired.pairing import (
    Interrupted,
    OnProgress,
    Outcome,
    Pairing,
    no_gpu,
)
from crucible_timer.workflows.paired.varied_sides import Variations, merged, pair_in
from crucible_timer.workflows.projects.project import Project


@dataclass
class WatchState:
    """What one check of a watch leaves for the next."""

    files: dict[str, set[str]] = field(default_factory=dict)  # that each case's call runs
    saved: set[Path] = field(default_factory=set)  # since the last check
    working_tree: str | None = None  # its commit, if the watch has made that already
    base: str = ""  # of the last check
    on_progress: OnProgress = lambda so_far: None

    def in_order(self, names: Collection[str]) -> list[list[str]]:
        """The cases that run a saved file, whose verdict is awaited, and then the rest."""
        first = [
            name
            for name in names
            if any(
                path.as_posix().endswith(f"/{file}")
                for file in self.files.get(name, ())
                for path in self.saved
            )
        ]
        return [first, sorted(set(names) - set(first))]

    def remember(self, outcome: Outcome) -> None:
        for name, measured in outcome.head.items():
            if profile := measured.result.profile:
                places = [function.where for function in profile.functions]
                places += [step.where for step in profile.record.steps] if profile.record else []
                self.files[name] = {place.rpartition(":")[0] for place in places if place}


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
    earlier: WatchState | None = None,
    variations: Variations | None = None,
) -> Verdicts:
    """Build the two sides, measure them and give their verdicts.

    `outputs` are absolute paths that the caller writes, which are no edits of the project.
    """
    started, repo, stopwatch = timestamp(), project.repo, Stopwatch()
    earlier = earlier or WatchState()
    if head is None and is_bare(repo):
        raise CrucibleError(
            f'{project.config.path}: "repo" has no working tree here; give both BASE and HEAD'
        )
    named_head = resolve_commit(repo, "HEAD" if head is None else head)
    head_commit = named_head if head else earlier.working_tree or project.working_tree(outputs)
    if base is None and variations:
        base_commit = head_commit
    elif base is None and earlier.working_tree:  # so that undoing every edit keeps the base
        base_commit = merge_base(repo, main_branch_of(project), head_commit)
    elif base is None:
        base_commit, why_that_base = default_base(repo, main_branch_of(project), head_commit)
        if why_that_base:
            say(why_that_base)
    else:
        base_commit = resolve_commit(repo, base)
    earlier.base = base_commit
    if require_gpu and not driver.has_gpu():
        raise no_gpu("no usable CUDA GPU was found")
    machine = project.describe_machine(machine)["machine"]
    if base_commit == head_commit and base is not None and not variations:
        say(f"The base and the head are both {base_commit[:8]}, so nothing should differ")
    say("Building, and importing the benchmarks")
    pairs = {
        env: pair_in(project.engine, env, (base_commit, head_commit), variations)
        for env in project.environments
    }
    heads = [pair.head.environment for pair in pairs.values()]
    selection = project.select([head_commit, base_commit], patterns, heads).with_values()
    chosen = selection.cases(project.config)
    pairing = Pairing(project, chosen, require_gpu, full, stopwatch, earlier.on_progress)
    cases: list[CaseVerdict] = []
    unfinished = 0
    try:
        for env, (old, new, contrast) in pairs.items():
            outcome, tell = Outcome(), _FirstFindings(pairing, env, contrast)
            first, rest = earlier.in_order(pairing.chosen)
            try:
                outcome.update(pairing.measure_sides(old, new, first, on_settled=tell))
                if first and rest:
                    so_far = tally(pairing.verdicts(env, outcome))
                    say(f"so far: {so_far}, of those that run the edit")
                outcome.update(pairing.measure_sides(old, new, rest, on_settled=tell))
            except Interrupted as interrupted:
                outcome.update(interrupted.outcome)
                unfinished = interrupted.unsettled
                raise
            finally:
                cases += pairing.verdicts(env, outcome, contrast)
            earlier.remember(outcome)
            cases = with_limit(project, new, cases)
    except KeyboardInterrupt:
        unfinished = unfinished or 1
    else:
        say(str(stopwatch))
    cases += [] if patterns else dropped_cases(project.config, repo, base_commit, head_commit)
    is_missed = patterns and not (cases or unfinished or selection.without_clock)
    return Verdicts(
        base=named_head if base_commit == head_commit else base_commit,
        head=named_head,
        cases=tuple(cases),
        paired=True,
        working_tree=head_commit != named_head,
        started=started,
        machine=machine,
        bench=tuple(patterns),
        left_out=len(selection.without_clock),
        unfinished=unfinished,
        nearest=nearest_labels(project, head_commit, patterns) if is_missed else (),
        environments=merged([pair.contrast for pair in pairs.values()]),
    )


@dataclass
class _FirstFindings:
    """Says the first case of each kind of finding, as soon as it is settled."""

    pairing: Pairing
    environment: Environment
    contrast: Contrast | None
    told: set[str] = field(default_factory=set)

    def __call__(self, outcome: Outcome) -> None:
        cases = self.pairing.verdicts(self.environment, outcome, self.contrast)
        for finding in findings_of(cases):
            if finding.word not in self.told:
                self.told.add(finding.word)
                say(printable(f"so far: {finding.word} in {finding.title}"))


def main_branch_of(project: Project) -> str:
    first = next(iter(project.config.asv.get("branches") or ()), None)
    # asv configs often list HEAD, which would be its own base.
    return require_main_branch(project.repo) if first in (None, "HEAD") else str(first)
