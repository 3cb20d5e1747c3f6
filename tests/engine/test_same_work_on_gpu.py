"""Changes that a record might miss. None may pass for the same work."""

import shutil

import pytest

from measurements.planted_repo import HIDDEN, check, make_repo, operation_of, sources
from measurements.workload_repo import add_commit

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")]


def test_hidden_changes_are_measured_in_full_and_equal_work_is_not(tmp_path):
    names = [*HIDDEN, "scale"]
    base = make_repo(tmp_path / "repo", names, [2048])
    head = add_commit(tmp_path / "repo", sources(names, HIDDEN), "Plant the faults")
    document, printed, _ = check(tmp_path / "repo", base, head)
    print(printed)
    cases = {operation_of(case): case for case in document["cases"]}
    assert cases.pop("scale")["verdict"] == "same"
    assert [name for name, case in cases.items() if case["reason"] == "same_work"] == []
    del cases["cuda_cache"]  # whose effect depends on the GPU
    assert {case["verdict"] for case in cases.values()} == {"slower"}
