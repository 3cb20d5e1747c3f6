"""Kernels that the call's own time does not show: behind a wait, and inside a graph."""

import pytest

from crucible_timer.git import git
from measurements.planted_repo import check
from measurements.workload_repo import add_commit

pytestmark = pytest.mark.gpu

SCRIPT = """
import torch, triton.testing, op
x = torch.randn(1 << 24, device="cuda")
op.double(x)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    y = op.double(x).sin()
waiting = triton.testing.do_bench(lambda: op.with_a_wait(x))
replayed = triton.testing.do_bench(lambda: graph.replay() or y)
"""
OP = """
import random, time, torch, triton, triton.language as tl

@triton.jit
def _double(x, y, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, 2 * tl.load(x + at))

def double(x, block=%d):
    y = torch.empty_like(x)
    _double[(x.numel() // block,)](x, y, block)
    return y

def with_a_wait(x):
    y = double(x)
    y[0].item()
    time.sleep(random.SystemRandom().uniform(0.005, 0.015))
    return y
"""


def test_a_slower_kernel_is_found_behind_a_wait_and_inside_a_graph(tmp_path):
    (root := tmp_path / "repo").mkdir()
    git(root, "init", "--initial-branch=main")
    for block in (1024, 64):
        add_commit(root, {"bench.py": SCRIPT, "op.py": OP % block}, f"Use blocks of {block}")
    document, printed, _ = check(root, "HEAD~", "HEAD", "--script", "bench.py")
    print(printed)
    assert document["exit"] == 1
    assert sorted("call_time" in case["costs"] for case in document["cases"]) == [False, True]
    for case in document["cases"]:
        cause, kernel = case["causes"][0], case["kernels"][0]
        assert (case["verdict"], case["costs"]["kernel_time"]["verdict"]) == ("slower", "worse")
        assert (cause["kind"], cause["subject"], kernel["name"]) == ("shape", "_double", "_double")
