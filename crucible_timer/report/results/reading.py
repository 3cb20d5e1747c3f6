"""Reading a whole results folder, on several cores when it is large."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from crucible_timer.errors import CrucibleError
from crucible_timer.model.case import CaseName, cost_name
from crucible_timer.model.result import CaseResult, Cost, CostKind, Metadata, Sampling, Status
from crucible_timer.report.parallel import run_all
from crucible_timer.report.results.answer_series import ANSWER
from crucible_timer.report.results.cost_levels import cost_levels
from crucible_timer.report.results.points import EXACT, POINT, Condition, Numbering, Points, RunInfo
from crucible_timer.report.results.without_details import fallback_facts, without_needless_fallbacks
from crucible_timer.stats.history.columns import Columns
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
    """Read these results files, and give a message for each that could not be read."""
    starts = range(0, max(len(paths), 1), _FILES_IN_A_BATCH)
    jobs = [partial(_read_batch, paths[at : at + _FILES_IN_A_BATCH], catalog) for at in starts]
    parts = run_all(jobs, large=len(jobs) > 2)
    problems = [problem for _, some in parts for problem in some]
    points = without_needless_fallbacks(Points.join([points for points, _ in parts]))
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
    """Gathers some runs into one table of points."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._tables = [np.empty(0, POINT)]
        self._rounds = array("d")
        self._runs: list[RunInfo] = []
        self._shapes: set[tuple[str, Axes]] = set()
        self._cases: list[CaseName] = []
        self._case_numbers: dict[str, int] = {}
        self._cost_origins: dict[str, tuple[CaseName, CostKind]] = {}
        self._cost_numbers: dict[str, dict[str, int]] = defaultdict(dict)  # by cost, then by case
        self._cost_conditions: dict[tuple[int, bool], int] = {}  # by the case's own condition
        self._conditions = Numbering[Condition]()
        self._sketches = Numbering[str]({"": 0})
        # Holds on to the facts, so that their id is never given to others.
        self._by_identity: dict[tuple[object, ...], tuple[int, Metadata | None]] = {}

    def add(self, run: Run) -> None:
        self._number_cases(run)
        results = list(run.cases.values())
        columns = Columns.of(results)
        table = np.zeros(len(results), POINT)
        table["run"] = len(self._runs)
        table["case"] = cases = [self._case_numbers[name] for name in run.cases]
        table["condition"] = self._number_conditions(run, cases, results)
        table["round_count"] = columns.rounds
        table["value"], table["low"], table["high"] = columns.value, columns.low, columns.high
        self._rounds.fromlist([one for result in results for one in result.rounds])
        self._tables.append(table)
        self._add_costs(run, table["condition"].tolist())
        gpus = (result.facts.context.gpu for result in results if result.facts)
        gpu = next(filter(None, gpus), "")
        when = (run.date, run.started_at)
        self._runs.append(
            RunInfo(run.path, run.commit, *when, run.machine, run.env_name, run.params, gpu)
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

    def _add_costs(self, run: Run, conditions: Sequence[int]) -> None:
        """Add each further cost as a series of its own, as if another benchmark had measured it."""
        alike: dict[tuple[int, int], list[tuple[str, int, Cost]]] = defaultdict(list)
        for (name, result), condition in zip(run.cases.items(), conditions, strict=True):
            for cost in (*result.costs, _FIRST_ANSWER) if result.answer else result.costs:
                # The cases of one file share their kinds, which are slow to hash.
                alike[id(cost.kind), len(cost.readings)].append((name, condition, cost))
        for (_, count), members in alike.items():
            names, own_conditions, costs = zip(*members, strict=True)
            kind, readings = costs[0].kind, [cost.readings for cost in costs]
            table = np.zeros(len(members), POINT)
            table["run"] = len(self._runs)
            table["case"] = self._number_costs(names, kind)
            numbers = {
                condition: self._condition_of_cost(condition, run.cases[name], kind.sampled)
                for condition, name in dict(zip(own_conditions, names, strict=True)).items()
            }
            table["condition"] = [numbers[condition] for condition in own_conditions]
            levels = cost_levels(readings, sampled=kind.sampled)
            table["value"], table["low"], table["high"] = levels
            if kind is ANSWER:
                table["sketch"] = [self._sketches[run.cases[name].answer] for name in names]
            if kind.sampled:
                table["round_count"] = count
                self._rounds.extend(chain.from_iterable(readings))
            self._tables.append(table)

    def _number_costs(self, names: Sequence[str], kind: CostKind) -> list[int]:
        numbers = self._cost_numbers[kind.name]
        for name in names:
            if name not in numbers:
                whole, title = self._cases[self._case_numbers[name]], cost_name(name, kind.name)
                numbers[name] = len(self._cases)
                benchmark = cost_name(whole.benchmark, kind.name)
                self._cases.append(CaseName(title, benchmark, whole.params))
                self._cost_origins[title] = whole, kind
        return [numbers[name] for name in names]

    def _condition_of_cost(self, own: int, whole: CaseResult, sampled: bool) -> int:
        if (own, sampled) not in self._cost_conditions:
            assert whole.facts  # costs are stored with them
            facts = _facts_of_cost(whole.facts, sampled)
            labels = tuple(facts.labels)
            condition = Condition(Status.OK, whole.version, labels, True, facts, repr(facts))
            self._cost_conditions[own, sampled] = self._conditions[condition]
        return self._cost_conditions[own, sampled]

    def _number_conditions(
        self, run: Run, cases: list[int], results: list[CaseResult]
    ) -> list[int]:
        of_stock, numbers = stock_facts(run), []
        of_rounds = fallback_facts(of_stock)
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


def _facts_of_cost(facts: Metadata, sampled: bool) -> Metadata:
    """The metadata of a further cost, made from its case's.

    No GPU's clocks touch a cost. One that is sampled is read on the host, so its CPU counts.
    """
    sampling = Sampling("host", quick=facts.sampling.quick) if sampled else Sampling(EXACT)
    context = replace(facts.context, card=None)
    return Metadata(
        context, sampling, script=facts.script, inputs=facts.inputs, needs_proof=facts.needs_proof
    )
