"""Whether a script's GB/s agree with figures worked out by hand, and a gather gets none.

python -m measurements.throughput
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from crucible_timer.git import git

_ROWS, _COLUMNS = 8192, 4096
_ELEMENTS, _ALLOWED = _ROWS * _COLUMNS, 0.05
_SCRIPT = f"""
import torch, triton
from triton.testing import Benchmark, do_bench, perf_report

x, y = (torch.randn({_ROWS}, {_COLUMNS}, device="cuda") for _ in range(2))
half, weight = x.bfloat16(), torch.randn({_COLUMNS}, device="cuda").bfloat16()
order = torch.randperm({_ROWS}, device="cuda")

add = do_bench(lambda: x + y)
softmax = do_bench(lambda: torch.softmax(x, -1))
norm = do_bench(lambda: torch.nn.functional.layer_norm(half, weight.shape, weight))
gather = do_bench(lambda: x[order])

@perf_report(Benchmark(["n"], [1], "by", ["torch"], ["torch"], "total", {{}}, ylabel="GB/s"))
def total(n, by):
    return x.nbytes / do_bench(lambda: x.sum()) * 1e-6

total.run()
"""
_CONFIG = {"version": 1, "project": "rates", "repo": ".", "environment_type": "overlay"}
_CONFIG |= {"plugins": [".crucible_timer.asv_plugin"], "crucible": {"rounds": 2, "max_rounds": 2}}
# The last comes from the script's own conversion, and the others from the tensors.
_BYTES = {
    "add": 3 * 4 * _ELEMENTS,
    "softmax": 2 * 4 * _ELEMENTS,
    "norm": 2 * 2 * _ELEMENTS + 2 * _COLUMNS,
    "gather": None,
    "total": 4 * _ELEMENTS,
}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "bench.py").write_text(_SCRIPT)
        (root / "asv.conf.json").write_text(json.dumps(_CONFIG))
        git(root, "init", "--initial-branch=main")
        git(root, "add", "--all")
        git(root, "-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-m", "Add")
        command = [sys.executable, "-m", "crucible_timer", "check", "HEAD", "HEAD"]
        command += ["--script", "bench.py", "--json", "-", "--markdown", "table.md"]
        done = subprocess.run(command, cwd=root, stdout=subprocess.PIPE, text=True, check=False)
        cases = json.loads(done.stdout)["cases"]
        print((root / "table.md").read_text())
    heads, wrong = {case["label"].split()[0]: case["head"] for case in cases}, 0
    for name, expected in _BYTES.items():
        head = heads[name]
        found, limit = head["bytes_moved"], head["limit_bytes_per_s"]
        is_right = (
            abs(found / expected - 1) <= _ALLOWED if found and expected else found == expected
        )
        is_right &= bool(limit) == bool(expected)
        wrong += not is_right
        shown, by_hand, most = (
            f"{one / 1e9:,.0f} GB/s" if one else "none"
            for one in (
                found and found / head["value"],
                expected and expected / head["value"],
                limit,
            )
        )
        print(
            f"{name:8} {shown:>11}, by hand {by_hand:>11}, limit {most}",
            "" if is_right else "WRONG",
        )
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
