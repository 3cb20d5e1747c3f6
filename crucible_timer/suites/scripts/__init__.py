"""The suite of scripts and pytest tests, whose cases begin where they call a timing helper."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Self

from crucible_timer.errors import CrucibleError, NothingToMeasureError
from crucible_timer.git import changed_paths
from crucible_timer.model.case import Case, case_name
from crucible_timer.model.result import ABSENT
from crucible_timer.model.round import Note
from crucible_timer.sides.snapshot import snapshot_working_tree
from crucible_timer.suites.copies import Copies, current_commit
from crucible_timer.suites.scripts import helpers
from crucible_timer.suites.scripts.ahead import import_project
from crucible_timer.suites.scripts.entries import entries_of, unpaired
from crucible_timer.suites.scripts.listeners import Listing, Visiting, may_match, skipping
from crucible_timer.suites.scripts.programs import Files, Program, dotted
from crucible_timer.suites.scripts.running import Death, run_program
from crucible_timer.suites.scripts.session import Found, Listener
from crucible_timer.suites.suite import Entry, Suite, Visitor

if TYPE_CHECKING:
    from crucible_timer.config import Config

_log = logging.getLogger(__name__)
# An edit of a script may be one of its kernel, so it does not part the results.
_VERSION = "script"
_TIMEOUT_S = 600  # from one case to the next
_UNREACHED = "this case is gone although its script is the same, or its name differs between runs"


@dataclass
class Run:
    """What one run of a program showed."""

    calls: list[Found] = field(default_factory=list)
    death: Death | None = None
    lacked_memory: bool = False  # on the card; a script may pass over what does not fit
    timed_out: bool = False
    timers: frozenset[str] = frozenset()  # those of the config that it met


@dataclass(frozen=True)
class ScriptSuite(Suite):
    programs: Mapping[str, Program]  # by their command lines
    copies: Copies
    outputs: Sequence[Path]
    timers: Sequence[str]
    defaults: Entry
    spares: Mapping[str, Files]  # for a commit that lacks a program's files
    is_named_by_flags: bool = False
    head: str | None = None
    edited: frozenset[str] = frozenset()  # the programs that the base has in another version
    edited_modules: tuple[str, ...] = ()  # as the names of their tests begin
    is_paired: bool = False
    patterns: Sequence[str] = ()

    def between(self, head: str | None, base: str | None, patterns: Sequence[str]) -> Self:
        repo = self.copies.repo
        head = head or snapshot_working_tree(repo, self.outputs)
        spares = {name: one.files_at(repo, head) for name, one in self.programs.items()}
        for name, program in self.programs.items():
            if not program.is_pytest and program.paths[0] not in spares[name]:
                raise CrucibleError(
                    f"there is no script {program.outside or program.paths[0]}, at the head or in "
                    "the working tree"
                )
        edited = frozenset(
            name
            for name, one in self.programs.items()
            if base and one.is_in(repo, base)
            if one.hashes_at(repo, base) != one.hashes_at(repo, head)
        )
        files = changed_paths(repo, base, head, "--diff-filter=MD", "--", "*.py") if base else []
        return replace(
            self,
            spares=spares,
            head=head,
            edited=edited,
            edited_modules=tuple(f"{dotted(PurePosixPath(file))}." for file in files),
            is_paired=bool(base),
            patterns=patterns,
        )

    def find_cases(self, name: str, tell: Callable[[Found], object]) -> Death | None:
        """In a worker."""
        return self._run(name, Listing(self.patterns, tell))

    def leave_out_unpaired(self, head: Run, base: Run) -> None:
        """Otherwise a call would be compared with another one."""
        calls = [] if head.death or base.death else unpaired(base.calls, head.calls)
        if wanted := next((one for one in calls if may_match(self.patterns, one)), None):
            left_out = set(calls)
            for run in (head, base):
                run.calls = [one for one in run.calls if one not in left_out]
            head.death = Death(
                f"the calls named {case_name(*wanted.unnumbered())} "
                "cannot be paired, since only their order tells them apart and one side has more"
            )

    def say_what_is_missing(self, heads: Mapping[str, Run]) -> None:
        if any(run.death for run in heads.values()):
            return
        for timer in self.timers:
            if not any(timer in run.timers for run in heads.values()):
                _log.warning(f'{timer} is listed in "timers", but no script imports or defines it')
        idle = [name for name, run in heads.items() if not run.calls]
        if self.is_named_by_flags and not self.patterns and 0 < len(idle) < len(heads):
            raise NothingToMeasureError(f"{idle[0]} has no case; leave it out to check the others")

    def entries(self, name: str, head: Run, base: Run | None) -> list[Entry]:
        """A program that dies is a case itself, which fails."""
        program = self.programs[name]
        entries = entries_of([*head.calls, *(base.calls if base else ())])
        if head.death:
            _log.warning(f"{name} fails: {head.death.why}")
            # -b leaves it out only where it is an old death, after cases that can be judged.
            is_required = not head.calls or bool(base and not base.death)
            own = {"name": program.title, "param_names": [], "params": []}
            entries.append(own | {"is_required": is_required})
        elif not entries and not self.patterns:
            _log.warning(
                f"{name} {'runs no test that calls a' if program.is_pytest else 'calls no'} "
                f"timing helper that crucible-timer knows: {helpers.KNOWN}. To "
                "name its own, whose first argument is the callable, run `crucible-timer init` "
                'and put "timers": ["package.module.function"] under "crucible" in asv.conf.json'
            )
        return [self.defaults | {"source": name, "code": name} | entry for entry in entries]

    def list_benchmarks(self) -> list[Entry]:
        raise CrucibleError("scripts are listed one at a time, by `find_cases`")

    def run(self, cases: Sequence[Case], visitor: Visitor) -> None:
        """One program to a process."""
        first, name = cases[0], cases[0].source
        title = self.programs[name].title
        if first.benchmark == title:
            if death := self.find_cases(name, lambda found: None):
                visitor.fail([first], death.why)
            else:
                visitor.visit(first, skipping("it runs to its end at this commit"))
            return
        own = [case for case in cases if case.source == name and case.benchmark != title]
        visiting = Visiting(own, visitor, self._notes(name))
        death = self._run(name, visiting)
        if not visiting.has_finished:
            visiting.settle(death, self._why_absent)

    def _why_absent(self, case: Case) -> str:
        if self.programs[case.source].is_pytest:
            is_edited = case.benchmark.startswith(self.edited_modules)
        else:
            is_edited = case.source in self.edited
        is_head = self.is_paired and self._commit() == self.head
        return _UNREACHED if is_head and not is_edited else ABSENT

    def import_ahead(self, cases: Sequence[Case]) -> None:
        programs = [self.programs[name] for name in {case.source for case in cases}]
        if not any(program.is_pytest for program in programs):
            files = [one.files_at(self.copies.repo, self._commit()) for one in programs]
            import_project(
                [(one.paths[0], some) for one, some in zip(programs, files, strict=True)]
            )

    def sources(self) -> list[Path]:
        files = [one.files_in(self.copies.repo) for one in self.programs.values()]
        return sorted({file for some in files for file in some.values()})

    def _commit(self) -> str:
        return current_commit() or self.head or "HEAD"

    def _run(self, name: str, listener: Listener) -> Death | None:
        program, commit = self.programs[name], self._commit()
        added = {} if program.is_in(self.copies.repo, commit) else self.spares[name]
        return run_program(program, self.copies.open(commit, added), self.timers, listener)

    def _notes(self, name: str) -> tuple[Note, ...]:
        program = self.programs[name]
        files = ", ".join(map(str, program.paths))
        if name in self.edited and self.head and program.is_in(self.copies.repo, self.head):
            return (Note("script_differs", f"the sides differ in {files}, and each runs its own"),)
        if self.spares[name] and not program.is_in(self.copies.repo, self._commit()):
            return (Note("script_borrowed", f"a commit that has no {files} runs the newest"),)
        return ()


def from_config(config: "Config") -> ScriptSuite | None:
    settings = config.settings
    if not (settings.scripts or settings.pytest):
        return None
    copies, start = Copies.of(config), config.started_in or config.path.parent
    programs = [
        Program.parse(text, is_pytest, start.resolve(), copies.repo)
        for is_pytest, texts in ((False, settings.scripts), (True, settings.pytest))
        for text in texts
    ]
    defaults = {"type": "time", "unit": "seconds", "clock": settings.clock or "auto"}
    defaults |= {"version": _VERSION}
    timeout_s = config.asv.get("default_benchmark_timeout") or _TIMEOUT_S
    return ScriptSuite(
        {str(program): program for program in programs},
        copies,
        [config.folder(f"{name}_dir", name) for name in ("env", "results", "html")],
        settings.timers,
        {**defaults, "timeout": timeout_s},
        {
            str(one): {path: file.read_bytes() for path, file in one.files_in(copies.repo).items()}
            for one in programs
        },
        is_named_by_flags=bool(config.started_in),
    )
