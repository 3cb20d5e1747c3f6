"""`compare`: verdicts on two commits' stored results. It needs neither asv nor torch."""

import contextlib
import functools
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from crucible_timer.config import PLUGIN, load_config
from crucible_timer.errors import CrucibleError
from crucible_timer.git import find_commit, repository_root, resolve_commit
from crucible_timer.model.case import CaseName, Thresholds
from crucible_timer.model.judgement import Judgement, Reason
from crucible_timer.model.result import KERNEL_TIME, CaseResult
from crucible_timer.model.verdicts import CaseVerdict, JudgedPair, Verdicts, timestamp
from crucible_timer.patterns import case_filter
from crucible_timer.present.verdicts import case_verdict
from crucible_timer.present.words import name_in
from crucible_timer.report import ReportSetup
from crucible_timer.stats.baseline import mover_of
from crucible_timer.stats.cases import judge_results
from crucible_timer.stats.history.abridged import judge_abridged
from crucible_timer.stats.history.stored_answers import judge_stored_answers
from crucible_timer.stats.interval import estimate
from crucible_timer.stats.kernel_time import by_kernels, leading
from crucible_timer.stats.tails import is_uneven, summed_alike
from crucible_timer.stats.values import is_exact
from crucible_timer.store.asv_file import cases_of
from crucible_timer.store.catalog import Catalog, higher_is_better, read_catalog, unlisted_benchmark
from crucible_timer.store.details import CaseDetails, read_details
from crucible_timer.store.judging import stock_facts, thresholds_for, worth
from crucible_timer.store.runs import Run, find_runs, read_run, results_files, with_profiles
from crucible_timer.workflows.stored_proofs import StoredProofs

_NEIGHBOURS = 20


def run_compare(
    base: str, head: str, patterns: Sequence[str], *, config: Path | None, machine: str | None
) -> Verdicts:
    started = timestamp()
    is_chosen = case_filter(patterns)
    loaded = load_config(config)
    if PLUGIN[1:] in loaded.asv.get("plugins", ()):  # a stock project may do without it
        loaded.require_plugin()
    project = ReportSetup.from_config(loaded)
    base_commit, base_runs = _runs_of(project, base)
    head_commit, head_runs = _runs_of(project, head)
    machine = _choose_machine(base_runs, head_runs, machine)
    base_runs, head_runs = (
        [r for r in rs if r.machine == machine] for rs in (base_runs, head_runs)
    )
    if head_runs and not base_runs:
        raise CrucibleError(
            f"{project.results_dir} has no results of {base_commit[:8]} from {machine}; measure "
            f"it with `asv run {base_commit[:8]}^!`, or use `crucible-timer check`"
        )
    judged = judge_runs(base_runs, head_runs, project)
    cases = [verdict for case, verdict in judged if is_chosen(case.name, verdict.param_names)]
    return Verdicts(
        base_commit,
        head_commit,
        tuple(cases),
        paired=False,
        started=started,
        machine=machine,
        bench=tuple(patterns),
    )


def judge_runs(
    base_runs: Sequence[Run], head_runs: Sequence[Run], project: ReportSetup
) -> Iterator[tuple[CaseName, CaseVerdict]]:
    """Judge each environment by itself. The runs are one machine's, in the order of measurement."""
    catalog = read_catalog(project.results_dir)
    env_names = sorted({run.env_name for run in (*base_runs, *head_runs)})
    for env_name in env_names:
        base, head = (
            [with_profiles(run) for run in runs if run.env_name == env_name]
            for runs in (base_runs, head_runs)
        )
        for case, verdict in _judge_environment(base, head, catalog, project):
            yield case, replace(verdict, name=name_in(case.name, env_name, len(env_names)))


def _judge_environment(
    base_runs: Sequence[Run], head_runs: Sequence[Run], catalog: Catalog, project: ReportSetup
) -> Iterator[tuple[CaseName, CaseVerdict]]:
    settings, repo = project.settings, project.repo or project.results_dir
    base, head = _best_runs(base_runs), _best_runs(head_runs)
    benchmarks = {
        case: catalog.get(benchmark) or unlisted_benchmark(benchmark)
        for run in (*head_runs, *base_runs)
        for benchmark, axes in run.axes.items()
        for case in cases_of(benchmark, axes)
        if case.name in run.cases
    }
    pairs, details_of = {}, functools.cache(read_details)
    neighbours_of = functools.cache(functools.partial(_neighbours, catalog=catalog))
    proofs = StoredProofs(repo, base_runs[-1], head_runs[-1]) if base_runs and head_runs else None
    facts_of = functools.cache(functools.partial(read_details, with_samples=False))
    for (name, _, _), benchmark in benchmarks.items():
        runs = base.get(name), head.get(name)
        before, after = (_reestimated(run.cases[name]) if run else None for run in runs)
        thresholds = thresholds_for(benchmark, settings)
        if before and after and before.facts and after.facts and is_uneven(before, after):
            old, new = (details_of(run.path)[name].samples for run in runs if run)
            before, after = summed_alike(before, after, old, new, thresholds)
        is_exact_value = benchmark.returns_its_value and _is_exact(
            name, benchmark.unit, [run for run in runs if run], neighbours_of
        )
        judgement = judge_results(
            _with_its_machine(before, runs[0], after),
            _with_its_machine(after, runs[1], before),
            thresholds,
            higher_is_better=higher_is_better(benchmark, name, settings),
            exact_unit=benchmark.unit if is_exact_value else None,
        )
        pair = JudgedPair(before, after, judgement)
        pairs[name] = _settled(name, pair, thresholds, proofs) if proofs else pair
    for case, benchmark in benchmarks.items():
        baseline = pairs.get(benchmark.baseline_of(case.params) or "")
        pair, thresholds = pairs[case.name], thresholds_for(benchmark, settings)
        own = [side[case.name] for side in (base, head) if case.name in side]
        others = _other_answers(case.name, own, neighbours_of, facts_of)
        answer = judge_stored_answers(pair.base, pair.head, others)
        verdict = case_verdict(
            *(case, pair, benchmark.unit, mover_of(pair, baseline, thresholds), answer),
            paired=False,
            param_names=benchmark.param_names,
            thresholds=thresholds,
            higher_is_better=higher_is_better(benchmark, case.name, settings),
            proved_costs=proofs.of_costs(case.name, pair) if proofs else None,
        )
        yield case, verdict


def _settled(
    name: str, whole: JudgedPair, thresholds: Thresholds, proofs: StoredProofs
) -> JudgedPair:
    """Allow for few rounds and for proofs, and lead with the kernels' time where that says more."""

    def settle(old: CaseResult, new: CaseResult, found: Judgement, cost: str | None) -> JudgedPair:
        if found.reason is Reason.TOO_FEW_ROUNDS:
            found = judge_abridged(old, new, thresholds) or found
        return proofs.settle(name, JudgedPair(old, new, found), cost)

    if not (whole.base and whole.head):
        return whole
    old, new, kernels = by_kernels(whole.base), by_kernels(whole.head), None
    if old and new:
        kernels = settle(old, new, judge_results(old, new, thresholds), KERNEL_TIME.name)
    return leading(settle(whole.base, whole.head, whole.judgement, None), kernels, thresholds)


def _is_exact(
    name: str, unit: str, runs: Sequence[Run], neighbours_of: Callable[[Path], Sequence[Run]]
) -> bool:
    """Whether a case's values have no noise, by these two or else by its other results."""
    results = {run.commit: run.cases[name] for run in runs}
    values = [result.value for result in results.values() if result.value is not None]
    if len(values) < 2 or is_exact(unit, values):
        return len(values) == 2
    for run in neighbours_of(runs[-1].path):
        result = run.cases.get(name)
        is_alike = run.env_name == runs[-1].env_name and run.commit not in results
        if is_alike and result and result.value is not None:
            values.append(result.value)
    return is_exact(unit, values)


def _other_answers(
    name: str,
    runs: Sequence[Run],
    neighbours_of: Callable[[Path], Sequence[Run]],
    details_of: Callable[[Path], Mapping[str, CaseDetails]],
) -> Iterator[str]:
    """The case's sketches at other commits than those of `runs`."""
    for run in neighbours_of(runs[-1].path):
        if run.env_name == runs[-1].env_name and all(run.commit != one.commit for one in runs):
            with contextlib.suppress(CrucibleError, KeyError):
                yield details_of(run.path)[name].answer


def _neighbours(path: Path, catalog: Catalog) -> list[Run]:
    """Some runs of the same machine, written at about the same time."""
    written = path.stat().st_mtime
    paths = sorted(results_files(path.parent), key=lambda one: abs(one.stat().st_mtime - written))
    runs = []
    for one in paths[:_NEIGHBOURS]:
        with contextlib.suppress(CrucibleError):  # another commit's damage is no obstacle here
            runs.append(read_run(one, catalog, details={}))
    return runs


def _reestimated(result: CaseResult) -> CaseResult:
    """Estimate a result afresh if it has no details, as another program may have summed it up."""
    if result.facts or not result.rounds or result.value is None:
        return result
    value, low, high = estimate(result.rounds)
    if result.ci and math.isclose(value, result.value):  # only the stored bounds know the tick
        low, high = min(low, result.ci[0]), max(high, result.ci[1])
    return replace(result, value=value, ci=(low, high))


def _with_its_machine(
    result: CaseResult | None, run: Run | None, other: CaseResult | None
) -> CaseResult | None:
    """Give a result with no details asv's notes, so that a new GPU is not blamed on a commit."""
    if result is None or run is None or result.facts or (result.rounds and other and other.facts):
        return result
    return replace(result, facts=stock_facts(run))


def _best_runs(runs: Sequence[Run]) -> dict[str, Run]:
    """The run with the best result of each case."""
    best: dict[str, Run] = {}
    for run in runs:
        for name, result in run.cases.items():
            if name not in best or worth(result) >= worth(best[name].cases[name]):
                best[name] = run
    return best


def _runs_of(project: ReportSetup, revision: str) -> tuple[str, list[Run]]:
    """A revision's commit and runs.

    One that git has lost, or never had, is known by its results.
    """
    repo = project.repo or project.results_dir
    commit = find_commit(repo, revision)
    may_be_hash = commit is None and re.fullmatch("[0-9a-fA-F]{4,64}", revision)
    if may_be_hash and (runs := find_runs(project.results_dir, revision)):
        return runs[0].commit, runs
    commit = commit or resolve_commit(repository_root(repo), revision)
    return commit, find_runs(project.results_dir, commit)


def _choose_machine(base: Sequence[Run], head: Sequence[Run], wanted: str | None) -> str:
    of_base, of_head = ({run.machine for run in runs} for runs in (base, head))
    if wanted is None and len(of_head) == 1:  # no other machine has anything to judge
        return of_head.pop()
    machines = sorted(of_base | of_head)
    listed = ", ".join(map(repr, machines))
    if wanted is None and len(machines) > 1:
        raise CrucibleError(f"these commits have results from {listed}; choose with --machine")
    if wanted is not None and machines and wanted not in machines:
        raise CrucibleError(f"--machine {wanted!r}: these commits have results only from {listed}")
    return wanted or next(iter(machines), "")
