"""False alarms in checks of identical code on the host clock, where memory layout matters most.

python -m measurements.identical_on_cpu [CHECKS]
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from crucible_timer.git import git
from measurements.planted_repo import check
from measurements.workload_repo import add_commit

_SCRIPT = """
import numpy, torch
from triton.testing import do_bench
for columns in (4096, 8192):
    x = torch.randn(32, columns)
    softmax_ms = do_bench(lambda: (x.softmax(-1), x.softmax(-1))[1])
a, b = numpy.ones(4096), numpy.ones(4096)
add_ms = do_bench(lambda: a + b)
python_ms = do_bench(lambda: sum(i * i for i in range(50)))
"""


def main() -> None:
    verdicts = Counter[str]()
    with tempfile.TemporaryDirectory() as folder:
        (root := Path(folder, "repo")).mkdir()
        git(root, "init", "--initial-branch=main")
        add_commit(root, {"bench.py": _SCRIPT}, "Add")
        environ = {
            "OMP_NUM_THREADS": "1",
            "CUDA_VISIBLE_DEVICES": "",
            "CRUCIBLE_HOME": f"{folder}/c",
        }
        for number in range(int(sys.argv[1]) if sys.argv[1:] else 20):
            add_commit(root, {"notes.md": str(number)}, "Edit the notes")
            document, _, _ = check(root, "HEAD~", "HEAD", "--script", "bench.py", environ=environ)
            verdicts.update(case["verdict"] for case in document["cases"])
            print(dict(verdicts), flush=True)


if __name__ == "__main__":
    main()
