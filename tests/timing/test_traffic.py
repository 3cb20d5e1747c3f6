"""The bytes that a script's call is said to move, from its arrays or from the script's own rate."""

import numpy as np
import pytest
import torch

from crucible_timer.suites.scripts.stand_ins.perf_report import work_implied
from crucible_timer.timing.answers.answerer import Answerer
from crucible_timer.timing.answers.inputs import Inputs
from crucible_timer.timing.workload import Workload

ARRAY = 4 * 256 * 256


def calls():
    x, y, out = (torch.randn(256, 256) for _ in range(3))
    weight, order, view = torch.randn(256), torch.randperm(256), x.T
    leaf, plain = x.clone().requires_grad_(), np.random.default_rng(0).random(ARRAY // 8)
    return {
        "add": (lambda: x + y, 3 * ARRAY),
        "into a buffer": (lambda: torch.add(x, y, out=out), 3 * ARRAY),
        "in place": (lambda: x.add_(y), 3 * ARRAY),
        "softmax": (lambda: x.softmax(-1), 2 * ARRAY),
        "norm": (lambda: torch.nn.functional.layer_norm(x, (256,), weight), 2 * ARRAY + 1024),
        "cast": (lambda: x.half(), 1.5 * ARRAY),
        "numpy": (lambda: plain * 2, 2 * ARRAY),
        "gather": (lambda: x[order], None),
        "slice": (lambda: x[:8] * 2, None),
        "unread input": (lambda: (x, y)[0].exp(), None),
        "one row of an input": (lambda: x + y[0], None),
        "one row copied": (lambda: out[3].copy_(x[3]), None),
        "exact norm": (lambda: x / x.norm(dim=-1, keepdim=True), 2 * ARRAY),
        "two views": (lambda: x + view, None),
        "no work": (lambda: x.view(-1), None),
        "only the shape": (lambda: torch.zeros_like(x), None),
        "one row written": (lambda: out[3].copy_(weight), None),
        "backward": (lambda: torch.autograd.grad((leaf * y).sum(), leaf), None),
    }


@pytest.mark.parametrize("name", calls())
def test_bytes_are_given_only_where_the_arrays_leave_no_doubt(name):
    call, expected = calls()[name]
    inputs = Inputs(call, {})
    inputs.keep()
    call()
    inputs.find_overwritten()
    answerer = Answerer(Workload([call]), inputs)
    answerer.take(with_samples=False)
    assert answerer.bytes_moved() == expected


SECONDS = 1.00001234e-4


@pytest.mark.parametrize(
    ("label", "returned", "expected"),
    [
        ("GB/s", (12e6 / SECONDS / 1e9, 0, 0), {"bytes_moved": 12e6}),
        ("Bandwidth (GiB/s)", 12e6 / SECONDS / 2**30, {"bytes_moved": 12e6}),
        ("TFLOPS", 2e9 / SECONDS / 1e12, {"flops": 2e9}),
        ("ms", 123.456, {}),
        ("GB", 123.456, {}),
        ("GB/s or TFLOP/s", 123.456, {}),
        ("GB/s", SECONDS * 1e3, {}),
        ("TFLOPS", 0.02, {}),
        ("GB/s", float("nan"), {}),
        ("GB/s", None, {}),
    ],
)
def test_a_rate_implies_work_only_under_a_label_that_names_it(label, returned, expected):
    assert work_implied(label, returned, SECONDS) == expected
