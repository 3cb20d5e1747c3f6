"""Real cubins, which Triton compiles without a GPU, and real symbols."""

import runpy
import shutil
import subprocess

import pytest

from crucible_timer.engine.instructions import instruction_mixes
from crucible_timer.model.record import MachineCode
from crucible_timer.timing.cuda.machine_code import Modules, code_in
from crucible_timer.timing.cuda.symbols import float_types, parameter_types, readable_name

KERNEL = """%s
import triton, triton.language as tl
@triton.jit
def product(a, out):
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tl.store(out + at, tl.dot(tl.load(a + at), tl.load(a + at), input_precision="%s"))
"""
CURAND = "#if __has_include(<curand_kernel.h>)\n#include <curand_kernel.h>\n#endif\n"
ADD = "_ZN2at6native29vectorized_elementwise_kernelILi4E"
ADD += "NS0_15CUDAFunctor_addIfEESt5arrayIPcLm3EEEEviT0_T1_"


def test_code_is_told_apart_by_its_instructions_and_not_by_its_lines(tmp_path):
    triton = pytest.importorskip("triton")

    def cubin(name, lines, precision):
        (path := tmp_path / f"{name}.py").write_text(KERNEL % (lines, precision))
        source = triton.compiler.ASTSource(
            runpy.run_path(path)["product"], {"a": "*fp32", "out": "*fp32"}
        )
        return triton.compile(source, triton.backends.compiler.GPUTarget("cuda", 80, 32)).asm[
            "cubin"
        ]

    cubins = cubin("a", "", "tf32"), cubin("b", "\n\n", "tf32"), cubin("c", "", "ieee")
    plain, moved, exact = (code_in(one, "product") for one in cubins)
    assert cubins[0] != cubins[1] and plain.hash == moved.hash != exact.hash
    mixes = instruction_mixes(
        {code.hash: MachineCode("SM80", code.text) for code in (exact, plain)}
    )
    assert (
        mixes[plain.hash]["tensor-core instructions"]
        > 0
        == mixes[exact.hash]["tensor-core instructions"]
    )

    modules = Modules()
    modules.note_cubin(cubins[0])
    assert modules.code_of("product", 0) == plain
    modules.note_cubin(cubins[2])
    assert modules.code_of("product", 0) is None  # it could be either


def test_the_texts_and_tables_of_the_maths_library_are_no_gap(tmp_path):
    triton = pytest.importorskip("triton")
    (path := tmp_path / "maths.py").write_text(
        "import triton, triton.language as tl\n@triton.jit\ndef maths(x):\n"
        "    tl.store(x, tl.erf(tl.load(x)) + tl.sin(tl.rsqrt(tl.load(x))))\n"
    )
    source = triton.compiler.ASTSource(runpy.run_path(path)["maths"], {"x": "*fp32"})
    compiled = triton.compile(source, target=triton.backends.compiler.GPUTarget("cuda", 90, 32))
    assert ".global .align" in compiled.asm["ptx"]
    assert code_in(compiled.asm["cubin"], "maths").gaps == ()


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_a_device_variable_is_hashed_and_is_a_gap(tmp_path):
    def code(name, steps):
        (source := tmp_path / f"{name}.cu").write_text(
            f'#include <cassert>\n{steps};\nextern "C" __global__ void k(float* x) '
            "{ assert(x); for (int i = 0; i < steps; i++) *x = sinf(*x); }"
        )
        subprocess.run(["nvcc", "-cubin", source, "-o", tmp_path / "k.cubin"], check=True)
        return code_in((tmp_path / "k.cubin").read_bytes(), "k")

    two, moved = (code(name, "__device__ int steps = 2") for name in ("a", "b"))
    many, zeroed = code("a", "__device__ int steps = 32"), code("a", "__device__ int steps")
    assert two.text == many.text and moved.hash == two.hash != many.hash
    assert two.gaps == zeroed.gaps == ("a __device__ variable",)
    assert code("a", "__constant__ int steps").gaps == ("constant memory",)
    assert code("a", f"{CURAND}const int steps = 2").gaps == ()


def test_symbols_give_short_names_and_their_parameters():
    assert readable_name(ADD) == "vectorized_elementwise_kernel<CUDAFunctor_add>"
    assert parameter_types(ADD)[0] == "int" and len(parameter_types(ADD)) == 3
    assert (float_types(ADD), float_types("_Z5chasePfPVKi")) == (["float"], [])
    assert float_types("_Z3sumIN3c108BFloat16EdEvPT_") == ["BFloat16", "double"]
    assert (readable_name("_Z5chasePfPVKi"), readable_name("_add")) == ("chase", "_add")
    assert parameter_types("_add") == []
