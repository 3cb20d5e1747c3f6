"""Reading a whole results folder, on several cores when it is large."""

from array import array
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from crucible_timer.errors import CrucibleError
from crucible_timer.model.case import CaseName, cost_name
from crucible_timer.model.result import CaseResult, Cost, CostKind, Facts, Sampling, Status
from crucible_timer.report.answers import ANSWER
from crucible_timer.report.parallel import run_all
from crucible_timer.report.points import EXACT, POINT, Condition, Numbering, Points, Source
from crucible_timer.report.stand_ins import stand_in_facts, without_needless_stand_ins
from crucible_timer.stats.columns import Columns
from crucible_timer.stats.interval import estimate
from crucible_timer.store.asv_file import Axes, cases_of
from crucible_timer.store.catalog import Catalog
from crucible_timer.store.details import read_details
from crucible_timer.store.judging import stock_facts
from crucible_timer.store.runs import Run, read_run

_FILES_IN_A_BATCH = 50
_FIRST_ANSWER = Cost(ANSWER, (1.0,))  # until its series is numbered
# What the catalog's clock says of a result that has lost its details.
_CLOCK_LABELS = {"host": "CPU timing", "auto": "clock not recorded: may be CPU timing"}


def read_points(paths: Sequence[Path], catalog: Catalog) -> tuple[Points, list[str]]:
    """Also gives a message for each file that could not be read."""
    starts = range(0, max(len(paths), 1), _FILES_IN_A_BATCH)
    jobs = [partial(_read_batch, paths[at : at + _FILES_IN_A_BATCH], catalog) for at in starts]
    parts = run_all(jobs, large=len(jobs) > 2)
    problems = [problem for _, some in parts for problem in some]
    points = without_needless_stand_ins(Points.join([points for points, _ in parts]))
    return points.with_oldest_conditions_first(), problems


def _read_batch(paths: Sequence[Path], catalog: Catalog) -> tuple[Points, list[str]]:
    batch, problems = _Batch(catalog), []
    for path in paths:
        try:
            details = read_details(path, with_samples=False, brief=True)
        except CrucibleError as error:
            problems.append(str(error))
            details = {}
        try:
            batch.add(read_run(path, catalog, details))
        except CrucibleError as error:
            problems.append(str(error))
    return batch.points(), problems


class _Batch:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._tables = [np.empty(0, POINT)]
        self._rounds = array("d")
        self._runs: list[Source] = []
        self._shapes: set[tuple[str, Axes]] = set()
        self._cases: list[CaseName] = []
        self._case_numbers: dict[str, int] = {}
        self._cost_origins: dict[str, tuple[CaseName, CostKind]] = {}
        self._cost_facts: dict[tuple[int, bool], tuple[Facts, Facts]] = {}
        self._conditions = Numbering[Condition]()
        self._sketches = Numbering[str]({"": 0})
        # Holds on to the facts, so that their id is never given to others.
        self._by_identity: dict[tuple[object, ...], tuple[int, Facts | None]] = {}

    def add(self, run: Run) -> None:
        self._number_cases(run)
        named = {**run.cases, **self._costs_as_cases(run)}
        results = list(named.values())
        columns = Columns.of(results)
        table = np.zeros(len(results), POINT)
        table["run"] = len(self._runs)
        table["case"] = cases = [self._case_numbers[name] for name in named]
        table["condition"] = self._number_conditions(run, cases, results)
        table["sketch"] = [self._sketches[result.answer] for result in results]
        table["round_count"] = columns.rounds
        table["value"], table["low"], table["high"] = columns.value, columns.low, columns.high
        self._rounds.fromlist([one for result in results for one in result.rounds])
        self._tables.append(table)
        gpus = (result.facts.context.gpu for result in results if result.facts)
        gpu = next(filter(None, gpus), "")
        when = (run.date, run.started_at)
        self._runs.append(
            Source(run.path, run.commit, *when, run.machine, run.env_name, run.params, gpu)
        )

    def points(self) -> Points:
        table, rounds = np.concatenate(self._tables), np.array(self._rounds)
        conditions, sketches = list(self._conditions), list(self._sketches)
        return Points(
            table, rounds, self._runs, self._cases, conditions, self._cost_origins, sketches
        )

    def _number_cases(self, run: Run) -> None:
        for benchmark, axes in run.axes.items():
            if (benchmark, axes) not in self._shapes:
                self._shapes.add((benchmark, axes))
                for case in cases_of(benchmark, axes):
                    self._case_numbers[case.name] = len(self._cases)
                    self._cases.append(case)

    def _costs_as_cases(self, run: Run) -> dict[str, CaseResult]:
        """Each further cost gets a history of its own, as if another benchmark had measured it."""
        found = {}
        for name, result in run.cases.items():
            for cost in (*result.costs, _FIRST_ANSWER) if result.answer else result.costs:
                title = cost_name(name, cost.kind.name)
                if title not in self._case_numbers:
                    whole = self._cases[self._case_numbers[name]]
                    benchmark = cost_name(whole.benchmark, cost.kind.name)
                    self._case_numbers[title] = len(self._cases)
                    self._cases.append(CaseName(title, benchmark, whole.params))
                    self._cost_origins[title] = whole, cost.kind
                found[title] = self._result_of(cost, result)
        return found

    def _result_of(self, cost: Cost, whole: CaseResult) -> CaseResult:
        assert whole.facts  # costs are stored with them
        sampled = cost.kind.sampled
        key = id(whole.facts), sampled
        if key not in self._cost_facts:
            self._cost_facts[key] = whole.facts, _facts_of_cost(whole.facts, sampled)
        value, low, high = estimate(cost.readings) if sampled else [cost.readings[0]] * 3
        ci, rounds = ((low, high), cost.readings) if sampled else (None, ())
        facts = self._cost_facts[key][1]
        return CaseResult(Status.OK, value, ci, rounds, whole.version, facts, answer=whole.answer)

    def _number_conditions(
        self, run: Run, cases: list[int], results: list[CaseResult]
    ) -> list[int]:
        of_stock, numbers = stock_facts(run), []
        of_rounds = stand_in_facts(of_stock)
        for case, result in zip(cases, results, strict=True):
            facts, label = result.facts, None
            if facts is None:
                if result.value is not None:
                    facts = of_rounds if result.rounds else of_stock
                label = self._label_without_details(self._cases[case], result)
            key = (id(facts), result.status, result.version, label)
            if key not in self._by_identity:
                labels = (label,) if label else tuple(facts.labels if facts else ())
                has_details = result.facts is not None
                condition = Condition(
                    result.status, result.version, labels, has_details, facts, repr(facts)
                )
                self._by_identity[key] = self._conditions[condition], facts
            numbers.append(self._by_identity[key][0])
        return numbers

    def _label_without_details(self, case: CaseName, result: CaseResult) -> str | None:
        benchmark = self._catalog.get(case.benchmark)
        if benchmark and benchmark.clock and result.value is not None:
            return _CLOCK_LABELS.get(benchmark.clock)
        is_time = benchmark and benchmark.unit == "seconds"
        if is_time and result.ci and result.ci[0] <= 0:
            return "interval invalid: it reaches zero"
        return None


def _facts_of_cost(facts: Facts, sampled: bool) -> Facts:
    """No card's clocks touch a cost. One that is sampled is read on the host, so its CPU counts."""
    sampling = Sampling("host", quick=facts.sampling.quick) if sampled else Sampling(EXACT)
    return Facts(replace(facts.context, card=None), sampling)
