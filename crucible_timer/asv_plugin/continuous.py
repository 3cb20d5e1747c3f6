"""`asv continuous` measures as `check` does where there is a clock, and always prints a table."""

import contextlib
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from asv.commands.continuous import Continuous
from asv.commands.run import Run
from asv.console import log

from crucible_timer.asv_plugin.comparing import (
    StockRow,
    print_tables,
    stock_rows,
    verdicts_that_asv_misses,
)
from crucible_timer.asv_plugin.project import AsvProject
from crucible_timer.asv_plugin.rows import names_of
from crucible_timer.config import load_config
from crucible_timer.git import resolve_commit
from crucible_timer.model.judgement import Verdict
from crucible_timer.model.verdicts import CaseVerdict, Exit, exit_code
from crucible_timer.processes import heeding_interrupts
from crucible_timer.suites.selection import Selection
from crucible_timer.workflows.pairing import Pairing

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
    if any(rows):
        env_names = [env.spec.name for env in project.environments]
        chosen = {case.name for case in selection.without_clock}
        missed = verdicts_that_asv_misses(
            conf, base, head, machine["machine"], env_names, args.factor
        )
        cases += [verdict for case, verdict in missed if case.name in chosen]
        ours = {case.benchmark for case, _ in missed}
        rows = [[row for row in side if row[0] not in ours] for side in rows]
    options = {name: getattr(args, name) for name in _TABLE_OPTIONS}
    options["commit_names"] = {c: project.asv_repo.get_name_from_hash(c) for c in (base, head)}
    worsened, improved = print_tables(conf, base, head, cases, rows, options)

    values = [value for _, _, some, *_ in rows[1] for value in some]
    if None in values or exit_code(cases) is Exit.FAILED:
        status, closing = Exit.FAILED, "SOME BENCHMARKS FAILED."
    elif exit_code(cases) is Exit.NOTHING_MEASURED and all(map(math.isnan, values)):
        status, closing = Exit.NOTHING_MEASURED, "NOTHING WAS MEASURED."
    elif worsened or improved:
        status = Exit.SLOWER if worsened else Exit.NOTHING_SLOWER
        direction = "DECREASED" if worsened else "INCREASED"
        closing = f"SOME BENCHMARKS HAVE CHANGED SIGNIFICANTLY.\nPERFORMANCE {direction}."
    else:
        status, closing = Exit.NOTHING_SLOWER, _no_change(cases, not all(map(math.isnan, values)))
    log.flush()
    print(f"\n{closing}")
    return int(status)


def _no_change(cases: Sequence[CaseVerdict], has_others: bool) -> str:
    """asv's words, but only for the cases that bear them out."""
    verdicts = [case.verdict for case in cases]
    if not has_others and Verdict.SAME not in verdicts:
        return "NO CASE GOT A VERDICT."
    unknown = verdicts.count(Verdict.INCONCLUSIVE) + verdicts.count(Verdict.INCOMPARABLE)
    caveat = f"\nCASES WITH NO VERDICT: {unknown:,}." if unknown else ""
    return f"BENCHMARKS NOT SIGNIFICANTLY CHANGED.{caveat}"


def _measure_clocked(
    project: AsvProject,
    machine: Mapping[str, str],
    selection: Selection,
    base: str,
    head: str,
    args: Any,
) -> list[CaseVerdict]:
    pairing = Pairing(project, selection.cases(project.config, args.attribute, args.quick))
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
        """What -b left out may be there from an earlier run, and is no part of this one."""
        named = zip(names_of(name, params), values, strict=True)
        return name, params, [value if case in names else math.nan for case, value in named], *rest

    return [
        [only_chosen(*row) for row in stock_rows(conf, machine, commit, benchmarks, env_names)]
        for commit in (base, head)
    ]
