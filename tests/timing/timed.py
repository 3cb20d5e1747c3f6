"""Timing a call as a worker does, and reading the round."""

import statistics

from crucible_timer.model.case import Method
from crucible_timer.timing.sampler import take_round
from crucible_timer.timing.sampling.audit import audit_call
from crucible_timer.timing.workload import Workload


def timed(call, resets=(), *, audited=True, **settings):
    workload = Workload(call if isinstance(call, list) else [call], resets)
    method = Method(**{"clock": "cuda", **settings})
    return take_round(workload, method, audit_call(workload, method) if audited else None)


def us(one):
    return statistics.median(one.samples_s) * 1e6


def codes(one):
    return {note.code for note in one.notes}
