"""Scripted suites, and reading what a command wrote."""

import json

from tests.projects import SCRIPTED

STOCK = """
def track_size():
    import kern
    return kern.SECONDS
track_size.unit = "widgets"
"""

# Writes down each round, and holds "ours" against "theirs".
LOGGED = """
import os, random

class Suite:
    clock = "host"
    number = 1
    params = ["ours", "theirs"]
    param_names = ["provider"]
    baseline = {"provider": "theirs"}

    def setup(self, provider):
        import kern
        self.seconds, self.calls = kern.SECONDS[provider], 0

    def time_kernel(self, provider, loops):
        self.calls += 1
        if self.calls == 35:  # more than a survey makes
            with open(os.environ["ROUND_LOG"], "a") as log:
                print(os.environ["ASV_COMMIT"], os.getpid(), provider, file=log)
        return loops * self.seconds * random.uniform(0.9999, 1.0001)
"""
OURS, THEIRS = "bench.Suite.time_kernel('ours')", "bench.Suite.time_kernel('theirs')"
MIXED = SCRIPTED + STOCK
BROKEN = {"kern/__init__.py": "raise RuntimeError('no kernel today')\n"}
UNBUILDABLE = {"pyproject.toml": "[build-system]\nrequires = []\nbuild-backend = 'absent'\n"}


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def run_json(project, *args, status=0, own_process=False, **options):
    """The command's output, its document, and the document's cases by name."""
    path = project.root.parent / "verdicts.json"
    path.unlink(missing_ok=True)
    run = project.crucible_process if own_process else project.crucible
    output = run(*args, "--json", path, status=status, **options)
    document = json.loads(path.read_text(), parse_constant=_refuse)
    return output, document, {case["name"]: case for case in document["cases"]}


def verdicts(cases):
    return {name: case["verdict"] for name, case in cases.items()}
