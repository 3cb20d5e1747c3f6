"""What an author or a program does between two edits: list, check, and paste."""

import json
import subprocess
import sys

from markdown_it import MarkdownIt

from tests.scripts.folders import FEW_ROUNDS
from tests.workflows.suites import run_json

SCRIPT = """
import crucible_timer, kern

for mode in ("forward", "backward"):
    for dtype in ("float32",):
        for n in (8, 80):
            crucible_timer.measure(lambda: kern.scale(mode, n))
"""
KERNEL = """
from stated import spend

def scale(mode, n):
    spend(%s if mode == "forward" else 2)
    return 2 * n
"""


def test_from_a_label_to_a_table_and_a_file_on_standard_output(folder):
    folder.commit(files={"bench.py": SCRIPT, "kern.py": KERNEL % 2})
    folder.write({"kern.py": KERNEL % 1})

    def check(*options, status=0):
        command = [sys.executable, "-m", "crucible_timer", "check", "--script", "bench.py"]
        done = subprocess.run(
            [*command, *options], cwd=folder.root, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == status, done.stderr
        return done

    listed = check("--list")
    labels = [f"scale {mode}, n={n}" for mode in ("forward", "backward") for n in (8, 80)]
    assert listed.stdout.splitlines() == labels and "dtype=float32" in listed.stderr

    chosen = "-b", labels[0], "-b", labels[3], "--tolerance", "0.5", "--build", "true"
    done = check(*chosen, "--expect", "faster", "--json", "-", "--markdown", "table.md")
    document = json.loads(done.stdout)
    assert [case["label"] for case in document["cases"]] == [labels[0], labels[3]]
    assert document["summary"].endswith("Answers agree in all 2")
    assert document["summary"] in done.stderr
    table = (folder.root / "table.md").read_text()
    assert MarkdownIt().enable("table").render(table).count("<tr>") == 3
    assert "| **faster** | agrees |" in table and "1.41× the speed" in table
    assert "--build true --tolerance 0.5 -b 'scale forward, n=8'" in table


def test_a_pattern_that_matches_nothing_is_given_the_nearest_labels(folder):
    folder.commit(files={"bench.py": SCRIPT, "kern.py": KERNEL % 2})
    output = folder.crucible("check", "--script", "bench.py", "-b", "bakward n=80", status=3)
    assert "The nearest labels are:\n  - scale backward, n=80\n" in output


RATES = """
import numpy, triton
from stated import spend

x = numpy.linspace(1, 2, 1000)
double = triton.testing.do_bench(lambda: spend(1) or x * 2)

@triton.testing.perf_report(triton.testing.Benchmark(
    x_names=["n"], x_vals=[1000], line_arg="by", line_vals=["ours"], line_names=["a"],
    plot_name="total", args={}, ylabel="GB/s"))
def total(n, by):
    return 8 * n / triton.testing.do_bench(lambda: spend(1) or x.sum()) * 1e-6

total.run()
"""


def test_a_script_s_bytes_come_from_its_arrays_or_from_its_own_rate(folder):
    folder.configure(crucible=FEW_ROUNDS)
    folder.commit(files={"bench.py": RATES})
    _, _, cases = run_json(folder, "check", "--script", "bench.py")
    moved = {case["label"]: case["head"]["bytes_moved"] for case in cases.values()}
    assert moved == {"double": 16000, "total n=1000, ours": 8000}
