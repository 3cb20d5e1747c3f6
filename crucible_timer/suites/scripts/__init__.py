"""The suite of scripts and pytest tests, whose cases begin where they call a timing helper."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from crucible_timer.errors import CrucibleError
from crucible_timer.model.case import Case
from crucible_timer.model.result import ABSENT, RUNS_TO_ITS_END
from crucible_timer.model.round import Note
from crucible_timer.phrases import printable
from crucible_timer.sides.snapshot import snapshot_working_tree
from crucible_timer.suites.copies import Copies
from crucible_timer.suites.scripts.edits import Edit, digest_of, edit_of
from crucible_timer.suites.scripts.listener import CaseListener
from crucible_timer.suites.scripts.other_timing import OtherTiming
from crucible_timer.suites.scripts.running import run_script
from crucible_timer.suites.scripts.script import Files, Script, dotted
from crucible_timer.suites.scripts.stand_ins import helpers, own_timers
from crucible_timer.suites.suite import Ending, Entry, Suite, Visitor

if TYPE_CHECKING:
    from crucible_timer.config import Config

# Editing a script does not start a new series, because the kernel may be in the script.
_VERSION = "script"
_TIMEOUT_S = 600  # from one case to the next
_UNREACHED = "this case is gone although its script is the same, or its name differs between runs"
_KEPT_OUTPUT_LINES = 8


@dataclass(frozen=True)
class ScriptSuite(Suite):
    scripts: Mapping[str, Script]  # by their command lines
    copies: Copies
    outputs: Sequence[Path]
    timers: Sequence[str]
    defaults: Entry
    is_named_by_flags: bool = False
    newest: str | None = None  # the commit whose scripts a commit runs that lacks its own
    # The rest is one side's.
    commit: str = "HEAD"
    borrowed: Mapping[str, Files] = field(default_factory=dict)
    edited: Mapping[str, Edit] | None = None  # against the base, if there is one

    def with_newest(self, commit: str | None) -> Self:
        """Choose the commit whose scripts stand in where one is lacking.

        None means the working tree.
        """
        repo = self.copies.repo
        commit = commit or snapshot_working_tree(repo, self.outputs)
        for one in self.scripts.values():
            if not (one.is_pytest or one.paths[0] in one.files_in(repo) or one.is_in(repo, commit)):
                raise CrucibleError(
                    f"there is no script {one.outside or one.paths[0]}, at the head or in the "
                    "working tree"
                )
        return replace(self, newest=commit)

    def at(self, commit: str | None, base: str | None) -> Self:
        repo, commit = self.copies.repo, commit or self.newest or "HEAD"
        borrowed = {
            name: one.files_at(repo, self.newest) if self.newest else one.files_now(repo)
            for name, one in self.scripts.items()
            if not one.is_in(repo, commit)
        }
        edited = {n: edit_of(one, repo, base, commit) for n, one in self.scripts.items() if base}
        return replace(self, commit=commit, borrowed=borrowed, edited=edited if base else None)

    def own_entry(self, name: str) -> Entry:
        """Make the entry for the script as a whole."""
        entry = {"name": self.scripts[name].title, "param_names": [], "params": []}
        return self.defaults | {"source": name, "code": name} | entry

    def digest(self, name: str) -> str:
        """Hash the script as this side runs it."""
        script = self.scripts[name]
        files = self.borrowed.get(name) or script.files_at(self.copies.repo, self.commit)
        return digest_of(script, files)

    def list_benchmarks(self) -> list[Entry]:
        raise CrucibleError("a script's cases are known only from its runs")

    def run(self, source: str, visitor: Visitor) -> Ending:
        root = self.copies.open(self.commit, self.borrowed.get(source, {}))
        # A test's clocks and threads are seldom there to time anything.
        other = None if self.scripts[source].is_pytest else OtherTiming(str(root))
        listener = CaseListener(visitor, self._notes(source), other)
        crash = run_script(self.scripts[source], root, self.timers, listener)
        times_more = bool(other and other.is_seen)
        return Ending(crash, listener.has_more, frozenset(own_timers.found), times_more=times_more)

    def why_absent(self, case: Case) -> str:
        script = self.scripts[case.source]
        if case.benchmark == script.title:
            return RUNS_TO_ITS_END
        if self.edited is None:
            return ABSENT
        files = self.edited[case.source].files
        if script.is_pytest:  # only the test's own file counts
            return (
                ABSENT
                if any(case.benchmark.startswith(f"{dotted(f)}.") for f in files)
                else _UNREACHED
            )
        return ABSENT if files else _UNREACHED

    def why_idle(self, name: str, printed: str) -> str:
        """Explain that a script ran to its end and had no case."""
        what = "runs no test that calls a" if self.scripts[name].is_pytest else "calls no"
        last_lines = [
            f"  | {printable(line)}" for line in printed.splitlines()[-_KEPT_OUTPUT_LINES:]
        ]
        return "\n".join(
            [
                f"{name} {what} timing helper that crucible-timer knows: {helpers.KNOWN}. Name "
                "its own, whose first argument is the callable, with --timer MODULE.FUNCTION, or "
                "compare all its kernels with --command",
                *(
                    ["If it caught an error on the way, the end of its output may show that:"]
                    if printed
                    else []
                ),
                *last_lines,
            ]
        )

    def sources(self) -> list[Path]:
        files = [one.files_in(self.copies.repo) for one in self.scripts.values()]
        return sorted({file for some in files for file in some.values()})

    def _notes(self, name: str) -> tuple[Note, ...]:
        if edit := (self.edited or {}).get(name):
            text = f"the head has edited {', '.join(map(str, edit.files))}"
            return (Note("script_differs", text),)
        if self.borrowed.get(name):
            paths = ", ".join(map(str, self.scripts[name].paths))
            return (Note("script_borrowed", f"a commit that has no {paths} runs the newest"),)
        return ()


def from_config(config: "Config") -> ScriptSuite | None:
    settings = config.settings
    if not (settings.scripts or settings.pytest):
        return None
    copies, start = Copies.of(config), config.started_in or config.path.parent
    scripts = [
        Script.parse(text, is_pytest, start.resolve(), copies.repo)
        for is_pytest, texts in ((False, settings.scripts), (True, settings.pytest))
        for text in texts
    ]
    defaults = {"type": "time", "unit": "seconds", "clock": settings.clock or "auto"}
    defaults |= {"version": _VERSION}
    timeout_s = config.asv.get("default_benchmark_timeout") or _TIMEOUT_S
    return ScriptSuite(
        {str(script): script for script in scripts},
        copies,
        [config.folder(f"{name}_dir", name) for name in ("env", "results", "html")],
        settings.timers,
        {**defaults, "timeout": timeout_s},
        is_named_by_flags=bool(config.started_in),
    )
