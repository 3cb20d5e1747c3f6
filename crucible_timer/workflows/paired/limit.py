"""Comparing each case's GB/s with the GPU's copy bandwidth, which is measured once and kept."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from crucible_timer.cache_dir import open_cache
from crucible_timer.engine.gpu_lock import lock_gpu
from crucible_timer.engine.workers.handles import WorkerLostError
from crucible_timer.errors import CrucibleError
from crucible_timer.files import read_text, write_atomically
from crucible_timer.model.environment import Context
from crucible_timer.model.verdicts import CaseVerdict
from crucible_timer.present.text import say
from crucible_timer.sides.side import Side
from crucible_timer.timing.cuda.bandwidth import copy_bytes_per_s
from crucible_timer.workflows.projects.project import Project

_LEAST_OF_THE_PEAK = 0.7  # a slower copy shared the GPU with other work


def with_limit(project: Project, side: Side, cases: Sequence[CaseVerdict]) -> list[CaseVerdict]:
    gpus = {case.name: card for case in cases if (card := _limiting_gpu(case))}
    if not gpus or (context := project.engine.context(side)).card not in gpus.values():
        return list(cases)
    limit = _copy_bandwidth(project, side, context)
    return [
        replace(case, head=replace(case.head, limit_bytes_per_s=limit))
        if case.head and gpus.get(case.name) == context.card
        else case
        for case in cases
    ]


def _limiting_gpu(case: CaseVerdict) -> str | None:
    """The GPU whose memory bounds a case. None where no bytes are known, or L2 is warm."""
    head = case.head
    if not (head and head.value and head.bytes_moved and head.clock in ("cuda", "cupti")):
        return None
    return None if "warm L2" in head.labels else head.card


def _copy_bandwidth(project: Project, side: Side, context: Context) -> float | None:
    file, peak = (
        open_cache(project.repo.resolve()) / f"bandwidth-{context.card}",
        context.peak_bytes_per_s,
    )
    if not peak:
        return None
    with contextlib.suppress(CrucibleError, ValueError):
        if _LEAST_OF_THE_PEAK * peak <= (kept := float(read_text(file))) <= peak:
            return kept
    try:
        with lock_gpu(context, say):
            measured = project.engine.ask(side, copy_bytes_per_s)[0]
    except WorkerLostError:  # as without torch
        return None
    if not _LEAST_OF_THE_PEAK * peak <= measured <= peak:
        return None
    write_atomically(file, str(measured).encode())
    return measured
