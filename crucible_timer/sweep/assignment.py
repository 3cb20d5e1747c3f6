"""Which workers may add to the history, and which one of them speaks for each GPU."""

import time
from collections.abc import Callable

from crucible_timer.errors import CrucibleError
from crucible_timer.sweep.requests import WorkerInfo
from crucible_timer.sweep.workers import DaskWorker, Reply, WorkerPool

_POLL_S = 0.5
_WAIT_FOR_OTHERS_S = 60  # for the other workers to be ready, once one is


class GpuAssignment:
    def __init__(self, pool: WorkerPool, patience_s: float, say: Callable[[str], None]) -> None:
        self.pool, self._patience_s, self._say = pool, patience_s, say
        self.gpus: dict[str, DaskWorker] = {}
        self._info: WorkerInfo | None = None
        self._spares: set[str] = set()
        self._last_ready = time.monotonic()
        self._is_waiting = False

    def assemble(self, prefer: Callable[[WorkerInfo], int]) -> WorkerInfo:
        """Settle on one kind of worker: a GPU before none, then by `prefer`, then the commonest."""
        pool = self.pool
        while not pool.ready:
            self.poll()
        deadline = time.monotonic() + _WAIT_FOR_OTHERS_S
        while not pool.ready or (
            len(pool.ready) < len(pool.workers) and time.monotonic() < deadline
        ):
            self.poll()
        infos = [s for s in {m.gpu: m.info for m in pool.ready}.values() if s]
        self._info = max(
            infos,
            key=lambda info: (
                info.context.gpu is not None,
                prefer(info),
                sum(_kind(other) == _kind(info) for other in infos),
            ),
        )
        self._assign()
        return self._info

    def poll(self, wait: bool = True) -> list[Reply]:
        replies = self.pool.poll(_POLL_S * wait)
        self._assign()
        if self.pool.ready or replies:
            self._last_ready, self._is_waiting = time.monotonic(), False
        else:
            self._wait_for_a_worker()
        return replies

    def _assign(self) -> None:
        if self._info is None:
            return
        for worker in self.pool.ready:
            assert worker.info
            if _kind(worker.info) != _kind(self._info):
                kinds = f"it is {_kind(worker.info)}, and this history is {_kind(self._info)}"
                self.pool.refuse(worker, f"{kinds}; sweep each kind on a cluster of its own")
        ready = self.pool.ready
        self.gpus = {gpu: worker for gpu, worker in self.gpus.items() if worker in ready}
        for worker in ready:
            assigned = self.gpus.setdefault(worker.gpu, worker)
            if assigned is not worker and worker.address not in self._spares:
                self._spares.add(worker.address)
                self._say(
                    f"The worker {worker.address} stands by, as {assigned.address} has the same "
                    "GPU; give each worker its own with CUDA_VISIBLE_DEVICES"
                )

    def _wait_for_a_worker(self) -> None:
        pool = self.pool
        may_get_more = self._info is not None and not pool.is_local
        if pool.refused and not pool.workers and not may_get_more:
            raise CrucibleError(f"no worker can measure: {list(pool.refused.values())[-1]}")
        if time.monotonic() - self._last_ready > self._patience_s:
            raise CrucibleError(
                f"no worker has been ready for {self._patience_s:g} s. Finished results are "
                "stored: start some with `dask worker ADDRESS`, and run the same command to go on"
            )
        if not pool.workers and not pool.is_local and not self._is_waiting:
            self._is_waiting = True
            self._say(f"Waiting up to {self._patience_s:g} s for a worker")


def _kind(info: WorkerInfo) -> str:
    names = ", ".join(env.name for env in info.environments)
    return f"{info.context.gpu or info.hardware} with {names}"
