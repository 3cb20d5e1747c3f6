"""`asv continuous` measures as `check` does where there is a clock, and always prints a table."""

import contextlib
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from asv.commands.continuous import Continuous
from asv.commands.run import Run
from asv.console import log

from crucible_timer.asv_plugin.asv_project import AsvProject
from crucible_timer.asv_plugin.commands.compare import (
    StockRow,
    asv_would_miss,
    print_tables,
    stock_rows,
    stored_verdicts,
)
from crucible_timer.asv_plugin.results.cells import names_of
from crucible_timer.config import load_config
from crucible_timer.git import resolve_commit
from crucible_timer.interrupts import heeding_interrupts
from crucible_timer.model.judgement import Verdict
from crucible_timer.model.verdicts import CaseVerdict, Exit, Verdicts
from crucible_timer.phrases import printable
from crucible_timer.present.headline import advice, reasons_unjudged
from crucible_timer.present.terminal import gates_note
from crucible_timer.stats.exit_codes import Gap, exit_code, exit_of, gaps_of
from crucible_timer.suites.selection import Selection
from crucible_timer.workflows.paired.added import marking_added
from crucible_timer.workflows.paired.pairing import Pairing

_RUN_OPTIONS = (
    *("attribute", "show_stderr", "machine", "env_spec", "record_samples", "append_samples"),
    *("quick", "interleave_rounds", "launch_method"),
)
_TABLE_OPTIONS = ("factor", "split", "use_stats", "only_changed", "sort")


def install() -> None:
    Continuous.run_from_conf_args = staticmethod(_run)


def _run(conf: Any, args: Any) -> int:
    try:
        with heeding_interrupts():
            project = AsvProject(
                load_config(Path(args.config) if args.config else None), args.env_spec
            )
            with contextlib.closing(project.engine):
                return _measure_and_judge(conf, project, args)
    except KeyboardInterrupt:  # asv would exit 1, which here means "something is slower"
        log.error("Interrupted")
        return int(Exit.INTERRUPTED)


def _measure_and_judge(conf: Any, project: AsvProject, args: Any) -> int:
    machine = project.describe_machine(args.machine)
    head = resolve_commit(project.repo, args.branch)
    base = resolve_commit(project.repo, args.base or f"{args.branch}^")
    selection = project.select([head, base], args.bench or (), to_store=True)
    project.save_catalog(selection.entries.values())

    cases = _measure_clocked(project, machine, selection, base, head, args)
    rows = _measure_others(conf, project, machine["machine"], selection, base, head, args)
    others: list[CaseVerdict] = []  # those in asv's own table
    if any(rows):
        env_names = [env.spec.name for env in project.environments]
        chosen = {case.name for case in selection.without_clock}
        stored = stored_verdicts(conf, base, head, machine["machine"], env_names)
        ours = {case.benchmark for case, one in stored if asv_would_miss(one, args.factor)}
        for case, verdict in stored:
            if case.name in chosen:
                (cases if case.benchmark in ours else others).append(verdict)
        rows = [[row for row in side if row[0] not in ours] for side in rows]
    options = {name: getattr(args, name) for name in _TABLE_OPTIONS}
    options["commit_names"] = {c: project.asv_repo.get_name_from_hash(c) for c in (base, head)}
    worsened, improved = print_tables(conf, base, head, cases, rows, options)

    cases += [_by_asvs_factor(case, worsened) for case in others]
    verdicts = marking_added(Verdicts(base, head, tuple(cases), paired=True), project.repo)
    fail_on = project.config.settings.fail_on
    status = exit_of(verdicts, fail_on)
    log.flush()
    print("", *_closing(verdicts, status, improved), *gates_note(verdicts, fail_on), sep="\n")
    return int(status)


def _by_asvs_factor(case: CaseVerdict, worsened: bool) -> CaseVerdict:
    """Give a case the verdict of asv's table, which says only whether any case got worse."""
    if not case.verdict.is_compared:
        return case
    verdict = Verdict.SLOWER if worsened else Verdict.SAME
    return replace(case, verdict=verdict, reason="", looks_worse=False)


def _closing(verdicts: Verdicts, status: Exit, improved: bool) -> list[str]:
    """Choose asv's closing words, but only those that the cases bear out."""
    changed, gaps = "SOME BENCHMARKS HAVE CHANGED SIGNIFICANTLY.", gaps_of(verdicts)
    found = [case.verdict for case in verdicts.cases]
    if status is Exit.FAILED:
        return ["SOME BENCHMARKS FAILED."]
    if exit_code(verdicts.cases, ["all"]) is Exit.SLOWER:
        return [changed, "PERFORMANCE DECREASED."]
    if Gap.NOTHING_MEASURED in gaps:
        return ["NOTHING WAS MEASURED."]
    if gaps:
        why = reasons_unjudged(verdicts) or "nothing was compared"
        return [*advice(verdicts, printable), f"CANNOT TELL: {why}."]
    if improved:
        return [changed, "PERFORMANCE INCREASED."]
    if Verdict.SAME not in found:
        return ["NO CASE GOT A VERDICT."]
    unknown = found.count(Verdict.INCONCLUSIVE) + found.count(Verdict.INCOMPARABLE)
    caveat = [f"CASES WITH NO VERDICT: {unknown:,}."] if unknown else []
    return ["BENCHMARKS NOT SIGNIFICANTLY CHANGED.", *caveat]


def _measure_clocked(
    project: AsvProject,
    machine: Mapping[str, str],
    selection: Selection,
    base: str,
    head: str,
    args: Any,
) -> list[CaseVerdict]:
    # Unlike the head's listing, these also meet a script's cases that only the base has.
    chosen = project.select([head, base], args.bench or ()) if selection.has_scripts else selection
    pairing = Pairing(project, chosen.cases(project.config, args.attribute, args.quick))
    cases = []
    for env in project.environments if pairing.cases else ():
        log.flush()
        outcome = pairing.measure(env, base, head, to_store=not args.quick)
        for commit, measured in {base: outcome.base, head: outcome.head}.items():
            for name, case in measured.items() if args.show_stderr else ():
                if case.output:
                    log.warning(f"{name} printed at {commit[:8]}:\n{case.output}")
            if not args.quick:
                entries = selection.entries
                project.store(machine, env.spec, commit, entries, measured, args.append_samples)
        cases += pairing.verdicts(env, outcome)
    return cases


def _measure_others(
    conf: Any,
    project: AsvProject,
    machine: str,
    selection: Selection,
    base: str,
    head: str,
    args: Any,
) -> list[list[StockRow]]:
    """Have asv measure the cases with no clock. Gives the rows of the base and of the head."""
    if not (cases := selection.without_clock):
        return [[], []]
    names, benchmarks = {case.name for case in cases}, {case.benchmark for case in cases}
    exact = "|".join(map(re.escape, sorted(names)))
    options = {name: getattr(args, name) for name in _RUN_OPTIONS}
    Run.run(conf, range_spec=[head, base], bench=[rf"\A(?:{exact})\Z"], _returns={}, **options)
    env_names = [env.spec.name for env in project.environments]

    def only_chosen(name: str, params: Any, values: Any, *rest: Any) -> StockRow:
        """Blank the cases that -b left out, which may be there from an earlier run."""
        named = zip(names_of(name, params), values, strict=True)
        return name, params, [value if case in names else math.nan for case, value in named], *rest

    return [
        [only_chosen(*row) for row in stock_rows(conf, machine, commit, benchmarks, env_names)]
        for commit in (base, head)
    ]
