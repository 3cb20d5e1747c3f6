"""What is stored already: which cases still lack which commits, and whose GPU each is."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from crucible_timer.errors import CrucibleError
from crucible_timer.model.case import Case
from crucible_timer.model.result import CaseResult, Status
from crucible_timer.store.runs import read_run, results_files
from crucible_timer.sweep.plan import CaseGroup
from crucible_timer.sweep.requests import WorkerInfo


class AlreadyStored:
    def __init__(
        self,
        results_dir: Path,
        info: WorkerInfo,
        cases: Sequence[Case],
        slots: Sequence[tuple[str, str]],
    ) -> None:
        """Read the machine's results. `slots` are pairs of a commit and an environment's name."""
        self._cases = cases
        self._missing = {case.name: (1 << len(slots)) - 1 for case in cases}
        self._gpus: dict[str, Counter[str]] = defaultdict(Counter)
        numbers = {slot: number for number, slot in enumerate(slots)}
        for path in results_files(results_dir / info.machine["machine"]):
            run = read_run(path, catalog={})
            number = numbers.get((run.commit, run.env_name))
            for case in cases:
                result = run.cases.get(case.name)
                if not result or not _counts(result, case):
                    continue
                _refuse_another_model(result, info, path)
                if number is not None:
                    self._missing[case.name] &= ~(1 << number)
                if result.facts and result.facts.context.card and result.status is Status.OK:
                    self._gpus[case.name][result.facts.context.card] += 1

    def groups(self) -> list[CaseGroup[Any]]:
        together = defaultdict(list)
        for case in self._cases:
            together[case.baseline or case.name].append(case.name)
        groups: list[CaseGroup[Any]] = []
        for names in together.values():
            gpus = sum((self._gpus[name] for name in names), Counter[str]())
            missing = {name: self._missing[name] for name in names}
            groups.append(CaseGroup(missing, [gpu for gpu, _ in gpus.most_common()]))
        return groups


def _counts(result: CaseResult, case: Case) -> bool:
    """Whether it is what measuring the case now would give, failures included."""
    if result.version != case.version:
        return False
    if result.facts is None:
        return result.status is Status.OK
    taken = result.facts.sampling
    wanted = case.method.samples, case.method.loops, case.isolate
    return not taken.quick and (taken.samples, taken.loops, taken.isolate) == wanted


def _refuse_another_model(result: CaseResult, info: WorkerInfo, path: Path) -> None:
    if result.facts and result.status is Status.OK:
        then, now = result.facts.context.gpu, info.context.gpu
        if then != now:
            raise CrucibleError(
                f"{path} was measured on {then or 'no GPU'}, and the workers have "
                f"{now or 'no GPU'}; give them a history of their own with --machine NAME"
            )
