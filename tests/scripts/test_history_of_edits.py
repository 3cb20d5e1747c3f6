"""What a history of scripts makes of other inputs and of changed answers."""

import json

from crucible_timer.config import load_config
from crucible_timer.report import ReportSetup, analyse
from tests.scripts.folders import FEW_ROUNDS

TIMER = """
from time import perf_counter
def bench(function):
    began = perf_counter()
    function()
    return perf_counter() - began
"""
SIZED = """
import numpy, kern
from timer import bench
{name} = numpy.random.default_rng({seed}).random(kern.ROWS * {width})
bench(lambda: kern.run({name}))
"""
KERN = """
from stated import spend
ROWS = %d
def run(x):
    spend(len(x))
    return 2 * x[:4]
"""
TRAINING = """
import os, torch, kern
from timer import bench
x, out = torch.rand(64, requires_grad=True), torch.empty(64)
def backward(): bench(lambda: kern.loss(x).backward())
def fill(): bench(lambda: kern.fill(x, out))
def erratic(): bench(lambda: int.from_bytes(os.urandom(4)))
backward(), fill(), erratic()
"""
KERNELS = """
def loss(x):
    return (x[:{reach}] ** 2).sum()
def fill(x, out):
    {fill}
"""


def configure(folder, **settings):
    folder.write({".gitignore": ".asv/", "timer.py": TIMER})
    listed = {"scripts": ["bench.py"], "timers": ["timer.bench"]}
    folder.configure(branches=["main"], crucible=listed | settings)


def changes(folder):
    return analyse(ReportSetup.from_config(load_config(folder.root / "asv.conf.json"))).changes


def test_only_an_edit_that_gives_a_script_other_inputs_starts_a_series(folder):
    configure(folder, samples=3)

    def commit(rows, width, seed=0, name="x"):
        script = SIZED.format(name=name, seed=seed, width=width)
        return folder.commit(files={"bench.py": script, "kern.py": KERN % rows})

    first, shrunk = commit(4, 8), commit(4, 2, name="small")
    reseeded, by_project = commit(4, 2, 1, "small"), commit(8, 2, 1, "small")
    folder.asv("run", "ALL")
    told = {(one.state.value, one.after.hash) for one in changes(folder)}
    assert told == {("break", shrunk), ("open", by_project)}

    for pair, verdict in (
        ((first, shrunk), "incomparable"),
        ((shrunk, reseeded), "same"),
        ((reseeded, by_project), "slower"),
        ((by_project, reseeded), "incomparable"),
    ):
        folder.crucible("compare", *pair, "--fail-on", "answer", "--json", folder.root / "v.json")
        (case,) = json.loads((folder.root / "v.json").read_text())["cases"]
        assert case["verdict"] == verdict


def test_a_history_notices_lost_gradients_and_writes(folder):
    configure(folder, **FEW_ROUNDS)
    folder.write({"bench.py": TRAINING})
    versions = [(64, "out[:] = x.detach()"), (64, "out.copy_(x.detach())")]
    versions += [(16, "out.copy_(x.detach())"), (16, "pass")]
    commits = [
        folder.commit(files={"kern.py": KERNELS.format(reach=reach, fill=fill)})
        for reach, fill in versions
    ]
    folder.asv("run", "ALL")
    told = {one.after.hash: one.how_answer_changed for one in changes(folder) if one.is_answer}
    assert told.keys() == set(commits[2:])
    assert told[commits[2]].startswith("x.grad differs")
    assert told[commits[3]] == "the call no longer writes to out"
    assert "x.grad differs" in folder.crucible("compare", *commits[1:3], status=1)
