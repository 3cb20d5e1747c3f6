"""`asv compare` shows our verdicts for benchmarks with a clock, and its own for the others."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from asv import results as asv_results
from asv.commands.compare import Compare
from asv.console import log

from crucible_timer.asv_plugin.conf import config_of
from crucible_timer.errors import CrucibleError
from crucible_timer.model.case import CaseName
from crucible_timer.model.judgement import Verdict
from crucible_timer.model.verdicts import CaseVerdict, worst_first
from crucible_timer.present.labels import labelled
from crucible_timer.present.terminal import shared_note, table
from crucible_timer.present.words import tally
from crucible_timer.report import ReportSetup
from crucible_timer.store.runs import Run, find_runs
from crucible_timer.workflows.compare import judge_runs

# The benchmark, its parameters, values, stats, samples and version, the machine, the environment.
StockRow = tuple[Any, ...]

_SPLIT = {
    "have improved": (Verdict.FASTER,),
    "have stayed the same": (Verdict.SAME,),
    "are inconclusive": (Verdict.INCONCLUSIVE,),
    "have got worse": (Verdict.SLOWER, Verdict.FAILED),
    "are not comparable": (Verdict.INCOMPARABLE, Verdict.SKIPPED),
}
_STOCK_FACTOR = 1.1
_stock_print_table = Compare.print_table


def install() -> None:
    Compare.print_table = staticmethod(_print_table)


def _print_table(conf: Any, base: str, head: str, *rest: Any, **options: Any) -> tuple[bool, bool]:
    if rest or options.get("resultset_1") is not None:  # another plugin, with results of its own
        return _stock_print_table(conf, base, head, *rest, **options)
    machine, env_names = options["machine"], options.get("env_names")
    runs = base_runs, head_runs = [_runs(conf, one, machine, env_names) for one in (base, head)]
    judged = _judged(conf, runs)
    ours = {
        case.benchmark
        for case, one in judged
        if _has_clock(one) or asv_would_miss(one, options["factor"])
    }
    if not ours:
        return _stock_print_table(conf, base, head, **options)
    for commit, found in ((base, base_runs), (head, head_runs)):
        if not found:
            raise CrucibleError(f"Did not find results for commit {commit}; `asv run` measures it")
    others = {case.benchmark for case, _ in judged} - ours
    rows = [stock_rows(conf, machine, commit, others, env_names) for commit in (base, head)]
    cases = [verdict for case, verdict in judged if case.benchmark in ours]
    return print_tables(conf, base, head, cases, rows, options)


def stored_verdicts(
    conf: Any, base: str, head: str, machine: str, env_names: Collection[str]
) -> list[tuple[CaseName, CaseVerdict]]:
    return _judged(conf, [_runs(conf, one, machine, env_names) for one in (base, head)])


def _runs(conf: Any, commit: str, machine: str, env_names: Collection[str] | None) -> list[Run]:
    return [
        run
        for run in find_runs(Path(conf.results_dir), commit)
        if run.machine == machine and (env_names is None or run.env_name in env_names)
    ]


def _judged(conf: Any, runs: Sequence[Sequence[Run]]) -> list[tuple[CaseName, CaseVerdict]]:
    project = ReportSetup.from_config(config_of(conf))
    return list(judge_runs(runs[0], runs[1], project))


def asv_would_miss(case: CaseVerdict, factor: float) -> bool:
    """Whether asv's table would pass over this change, or turn it round, at its default factor."""
    old, new = (side.value if side else None for side in (case.base, case.head))
    if not case.verdict.is_change or factor != _STOCK_FACTOR or old is None or new is None:
        return False
    return not (old < new / factor if case.verdict is Verdict.SLOWER else new < old / factor)


def _has_clock(case: CaseVerdict) -> bool:
    return any(side.rounds or side.clock for side in case.sides)


def stock_rows(
    conf: Any, machine: str, commit: str, names: Collection[str], env_names: Collection[str] | None
) -> list[StockRow]:
    found = asv_results.iter_results_for_machine_and_hash(conf.results_dir, machine, commit)
    return [
        (
            name,
            params := results.get_result_params(name),
            results.get_result_value(name, params),
            results.get_result_stats(name, params),
            results.get_result_samples(name, params),
            results.benchmark_version.get(name),
            machine,
            results.env_name,
        )
        for results in (found if names else ())
        if env_names is None or results.env_name in env_names
        for name in results.get_all_result_keys()
        if name in names
    ]


def print_tables(
    conf: Any,
    base: str,
    head: str,
    cases: Sequence[CaseVerdict],
    rows: Sequence[list[StockRow]],
    options: Mapping[str, Any],
) -> tuple[bool, bool]:
    """Print asv's table for the `rows`, then ours. Gives whether any is worse, and any better."""
    worsened = improved = False
    if any(rows):
        # asv refuses a side with no rows, as when the only such benchmark is new.
        sets = {
            "resultset_1": rows[0] or _blank(rows[1]),
            "resultset_2": rows[1] or _blank(rows[0]),
        }
        worsened, improved = _stock_print_table(conf, base, head, **{**options, **sets})
    if cases:
        log.flush()
        kinds = "a clock" if all(map(_has_clock, cases)) else "a clock or a tracked value"
        print(f"\nBenchmarks with {kinds}, base {base[:8]} and head {head[:8]}:\n")
        print(*shared_note(cases), *_our_table(labelled(cases), options), sep="\n", flush=True)
    verdicts = {case.verdict for case in cases}
    worsened |= not verdicts.isdisjoint((Verdict.SLOWER, Verdict.FAILED))
    return worsened, improved or Verdict.FASTER in verdicts


def _blank(rows: Iterable[StockRow]) -> list[StockRow]:
    return [
        (name, params, [math.nan] * math.prod(map(len, params)), None, None, None, machine, env)
        for name, params, _, _, _, _, machine, env in rows
    ]


def _our_table(cases: Sequence[CaseVerdict], options: Mapping[str, Any]) -> list[str]:
    if options["sort"] == "name":
        cases = sorted(cases, key=lambda case: case.name)
    elif options["sort"] == "ratio":
        cases = sorted(cases, key=lambda case: -(case.ratio or math.inf))
    else:
        cases = worst_first(cases)
    fold = options["only_changed"]
    if not options["split"]:
        return [*table(cases, fold), "", tally(cases)]
    lines = []
    for title, verdicts in _SPLIT.items():
        if some := [case for case in cases if case.verdict in verdicts]:
            lines += [f"Benchmarks that {title}:", "", *table(some, fold), ""]
    return [*lines, tally(cases)]
