"""What a check says besides the time, as far as that needs no GPU."""

import json
import os
import signal

from tests.projects import ONE, SCRIPTED, UNLESS_WORSE, finish
from tests.workflows.suites import run_json

OPERATIONS = """
import os, numpy as np
HEAD = %s

def inputs(name):
    x = np.random.rand(300_000).astype("float32")
    return x + HEAD * (name == "other_inputs")

def run(name, x):
    if name == "reordered":
        return {"sum": x[::-1].sum() if HEAD else x.sum(), "rows": x.reshape(3, -1)}
    if name in ("half_done", "opted_out"):
        return np.where(HEAD * np.arange(len(x)) > len(x) // 2, 0, x).astype(x.dtype)
    if name == "one_nan":
        return np.where(HEAD * np.arange(len(x)) == 12_346, np.nan, x).astype(x.dtype)
    if name == "reshaped":
        return x[HEAD:]
    if name == "random":
        return np.random.rand(4 + HEAD)[-4:]
    return {"varies": os.getpid(), "other_inputs": x}.get(name)
"""
ANSWERS = {
    **{"reordered": "same", "half_done": "changed", "one_nan": "changed", "reshaped": "changed"},
    **{"other_inputs": "same", "varies": "unknown", "random": "unknown", "nothing": "unknown"},
}
SUITE = f"""
import numpy
class Ops:
    clock, samples, params = "host", 1, {list(ANSWERS)}
    def setup(self, name):
        import kern
        self.run, self.x = kern.run, kern.inputs(name)
    def time_op(self, name):
        return self.run(name, self.x)
class OptedOut(Ops):
    params, compare_answer = ["opted_out"], False
"""
SLEEPS = """
import time
def validate():
    time.sleep(%s)
def run():
    validate()
"""


def test_answers_are_compared_where_that_is_fair(project):
    project.configure(crucible={"rounds": 1, "max_rounds": 1, "samples": 3})
    project.commit(files={"kern.py": OPERATIONS % 0, "benchmarks/bench.py": SUITE})
    project.commit(files={"kern.py": OPERATIONS % 1})
    arguments = "check", "HEAD~", "HEAD"
    output, document, cases = run_json(project, *arguments, "--fail-on", "time,answer", status=1)
    answers = {case["params"][0].strip("'"): case["answer"] for case in cases.values()}
    assert answers == ANSWERS | {"opted_out": "unknown"}
    assert " of 300,000 elements, the first at [150001]" in output
    assert len(document["findings"]) == 3
    assert "see --fail-on" in project.crucible(*arguments, "-b", "reshaped", "--fail-on", "time")
    assert "peak_memory" in project.crucible(*arguments, "--fail-on", "memory", status=2)


def test_a_slower_function_is_named_by_check_compare_and_explain(project):
    suite = "import kern\nclock, samples, number = 'host', 3, 1\ndef time_it(): kern.run()"
    project.configure(crucible={"min_effect": 0.9, "margin": 0.9})
    base = project.commit(files={"kern.py": SLEEPS % 1e-4, "benchmarks/bench.py": suite})
    head = project.commit(files={"kern.py": SLEEPS % 1e-2})
    project.asv("continuous", base, head, status=1)
    _, document, cases = run_json(project, "compare", base, head, status=1)
    (cause,) = cases["bench.time_it"]["causes"]
    assert (cause["kind"], cause["subject"], cause["where"]) == ("host", "validate", "kern.py:3")
    assert cause["text"] in document["findings"][0]["text"]
    assert "in validate (kern.py:3)" in project.crucible("explain")
    assert "Nothing ran" in project.crucible("explain", "-b", "absent", status=3)


def test_first_call_times_one_call_in_a_fresh_process_with_empty_caches(project, tmp_path):
    suite = f"""
import os, time
clock, params = "first_call", [1, 2]
def time_it(n):
    cache = os.environ["TRITON_CACHE_DIR"]
    print(os.getpid(), cache, file=open({str(tmp_path / "log")!r}, "a"))
    time.sleep(0.01)
"""
    project.configure(crucible={"rounds": 2, "max_rounds": 2, **UNLESS_WORSE})
    project.commit(1, {"benchmarks/bench.py": suite})
    _, _, cases = run_json(project, "check")
    timed = [
        line.split() for line in (tmp_path / "log").read_text().splitlines() if "TRITON" in line
    ]
    assert len(timed) == len({pid for pid, _ in timed}) == len({cache for _, cache in timed}) == 8
    assert all(
        c["head"]["clock"] == "first_call" and c["head"]["value"] >= 0.01 for c in cases.values()
    )


ENDLESS = """
import signal

class Endless(Suite):
    rounds = max_rounds = 100
    timeout = 400

    def setup(self, n):
        super().setup(n)
        with open(%r, "a") as rounds:
            if rounds.tell() > 100:  # half way, for the two sides
                signal.pause()
            rounds.write(".")
"""


def test_a_finding_is_shown_once_settled_and_outlives_ctrl_c(project, tmp_path):
    # Only one case can settle, or a second might do so before or after the signal.
    endless = SCRIPTED.replace("[1, 2]", "[1]") + ENDLESS % str(tmp_path / "rounds")
    project.commit(1e-3, {"benchmarks/bench.py": endless})
    project.commit(2e-3)
    heeding = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    arguments = "check", "HEAD~", "HEAD", "--json", tmp_path / "out.json"
    with project.start("crucible_timer", *arguments, start_new_session=True, **heeding) as run:
        next(line for line in run.stdout if line.startswith("so far: slower"))
        os.killpg(run.pid, signal.SIGINT)
        assert "- it was interrupted with 1 case still" in finish(run, status=130)
    document = json.loads((tmp_path / "out.json").read_text())
    assert document["unfinished"] == 1 and ONE in str(document["findings"])
    assert "Unfinished" in project.crucible("comment", tmp_path / "out.json", "--dry-run")
