"""Files as `check --json` writes them, and the command line run in this process."""

import contextlib
import io
import sys
from dataclasses import dataclass
from unittest import mock

from crucible_timer.cli import main
from tests.comments.fakes import BASE, HEAD


def side(value, **changes):
    return {
        "value": value,
        "ci": value and [value * 0.995, value * 1.005],
        "rounds": 8,
        "clock": "cuda",
        "cpu_timing": False,
        "tier": "A",
        "gpu": "NVIDIA H200",
        "card": "GPU-1234",
        "bytes_moved": 12e6,
        "flops": None,
        "labels": [],
        "why": None,
        **changes,
    }


def case(name, verdict="same", ratio=1.0, **changes):
    return {
        "name": name,
        "verdict": verdict,
        "reason": "a_code",
        "explanation": "the reason in words",
        "ratio": ratio,
        "ratio_ci": ratio and [ratio - 0.01, ratio + 0.01],
        "unit": "seconds",
        "base": side(10e-6),
        "head": side(ratio and 10e-6 * ratio),
        **changes,
    }


def verdicts(*cases, **changes):
    return {
        "format": 1,
        "base": BASE,
        "head": HEAD,
        "paired": True,
        "working_tree": False,
        "started": "2020-01-02T03:04:05Z",
        "machine": "ci-gpu",
        "bench": [],
        "cases": list(cases),
        **changes,
    }


@dataclass
class Outcome:
    status: int
    out: str
    err: str


def run_cli(*args):
    out, err, status = io.StringIO(), io.StringIO(), 0
    with (
        mock.patch.object(sys, "argv", ["crucible-timer", *map(str, args)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            status = stop.code
    assert "internal error" not in err.getvalue(), err.getvalue()
    return Outcome(status, out.getvalue(), err.getvalue())
