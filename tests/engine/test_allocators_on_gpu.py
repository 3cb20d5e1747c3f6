"""Timing goes on under the allocators that torch cannot ask about their memory."""

import shutil
import subprocess

import pytest

from tests.scripts.folders import FEW_ROUNDS, Folder
from tests.workflows.suites import run_json

pytestmark = pytest.mark.gpu

ALLOCATOR = """
extern "C" void* take(size_t size, int, cudaStream_t) { void* p; cudaMalloc(&p, size); return p; }
extern "C" void give(void* p, size_t, int, cudaStream_t) {}
"""
PLUG_IN = """
memory = torch.cuda.memory
memory.change_current_allocator(memory.CUDAPluggableAllocator(%r, "take", "give"))
"""
SCRIPT = """
import torch, triton.testing
%s
x, out = torch.ones(1 << 20, device="cuda"), torch.empty(1 << 20, device="cuda")
ms = triton.testing.do_bench(lambda: torch.sin(x, out=out))
"""


@pytest.mark.parametrize("allocator", ["cudaMallocAsync", "pluggable"])
def test_a_case_is_timed_in_full_under_another_allocator(tmp_path, monkeypatch, allocator):
    folder, start = Folder(tmp_path / "repo"), ""
    library = folder.root / "allocator.so"
    if allocator == "cudaMallocAsync":
        monkeypatch.setenv("PYTORCH_CUDA_ALLOC_CONF", "backend:cudaMallocAsync")
    elif shutil.which("nvcc"):
        (source := tmp_path / "allocator.cu").write_text(ALLOCATOR)
        subprocess.run(["nvcc", "-shared", "-Xcompiler=-fPIC", source, "-o", library], check=True)
        start = PLUG_IN % "./allocator.so"
    else:
        pytest.skip("needs nvcc")
    folder.configure(crucible=FEW_ROUNDS)
    folder.commit(files={"bench.py": SCRIPT % start})
    folder.write({"bench.py": SCRIPT % start + "# edited"})
    _, _, cases = run_json(folder, "check", "--script", "bench.py", own_process=True)
    (case,) = cases.values()
    assert case["verdict"] in ("same", "inconclusive") and case["ratio"] > 0, case
    assert case["reason"] != "same_work"
