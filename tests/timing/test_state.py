import os
import warnings
from contextlib import contextmanager
from unittest import mock

import pytest
import torch

from crucible_timer.timing.state import forget_compiled_functions, global_state
from tests.timing.timed import timed


@contextmanager
def changed(setter, value, usual):
    setter(value)
    try:
        yield
    finally:
        setter(usual)


def flag(holder, name):
    usual = getattr(holder, name)
    return changed(lambda value: setattr(holder, name, value), not usual, usual)


LEAKS = {
    "cudnn search": lambda: flag(torch.backends.cudnn, "benchmark"),
    "fp16 reduction": lambda: flag(
        torch.backends.cuda.matmul, "allow_fp16_reduced_precision_reduction"
    ),
    "flash attention": lambda: changed(torch.backends.cuda.enable_flash_sdp, False, True),
    "dtype": lambda: changed(torch.set_default_dtype, torch.float64, torch.float32),
    "device": lambda: changed(torch.set_default_device, "meta", None),
    "threads": lambda: changed(torch.set_num_threads, 37, torch.get_num_threads()),
    "denormals": lambda: changed(torch.set_flush_denormal, True, False),
    "grad mode": torch.no_grad,
    "inference mode": torch.inference_mode,
    "autocast": lambda: torch.autocast("cpu"),
    "environment": lambda: mock.patch.dict(os.environ, NVIDIA_TF32_OVERRIDE="0"),
}


@pytest.mark.parametrize("leak", LEAKS)
def test_a_leak_shows(leak):
    before = global_state()
    with LEAKS[leak]():
        assert global_state() != before
    assert global_state() == before


@pytest.mark.parametrize("name", ["allow_tf32", "fp32_precision"])
def test_tf32_shows_quietly_by_either_name(name):
    matmul = torch.backends.cuda.matmul
    if not hasattr(matmul, name):
        pytest.skip("this torch has only the older flag")
    on, off = (True, False) if name == "allow_tf32" else ("tf32", matmul.fp32_precision)
    before = global_state()
    with changed(lambda value: setattr(matmul, name, value), on, off), warnings.catch_warnings():
        warnings.simplefilter("error")
        assert global_state() != before


def test_timing_and_the_compilers_own_variables_are_no_leak(monkeypatch):
    before = global_state()
    timed(lambda: torch.ones(64, 64) @ torch.ones(64, 64), clock="host", quick=True)
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", "elsewhere")
    assert global_state() == before


def test_what_torch_compiled_for_one_case_is_forgotten_before_the_next():
    graphs = []
    fast = torch.compile(lambda x: x + 1, backend=lambda g, _: graphs.append(g) or g, dynamic=False)
    for size in range(2, 12):  # more than torch compiles for one function
        fast(torch.ones(size))
        forget_compiled_functions()
    assert len(graphs) == 10
