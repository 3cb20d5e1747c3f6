from pathlib import Path

import pytest

from tests.fake_libcuda import build_libcuda
from tests.scripts.folders import Folder

TORCH = """
import ctypes, os, random, types
gpu = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "libcupti.so"))
_C = types.SimpleNamespace(_cuda_init=lambda: None)
cuda = types.SimpleNamespace(is_initialized=lambda: False)
manual_seed = lambda seed: None
_speed, _names = random.uniform(0.9999, 1.0001), {}
"""
GPU = """
import torch
torch._C._cuda_init()
copy, synchronize = torch.gpu.copy, torch.gpu.synchronize
"""
LAUNCH = """
def launch(name, us, blocks=1, threads=128):
    gpu.launch(_names.setdefault(name, name.encode()), int(us * 1e3 * _speed), blocks, threads)
"""


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "repo")


@pytest.fixture(scope="session")
def on_fake_gpu(tmp_path_factory):
    """The start of a command whose Python has `gpu`, and a `torch` that can only launch."""
    fakes = tmp_path_factory.mktemp("fakes")
    (torch := fakes / "torch").mkdir()
    build_libcuda(torch, Path(__file__).with_name("fake_cupti.c").read_text())
    (torch / "libcuda.so.1").rename(torch / "libcupti.so")
    (torch / "libcuda.so.1").symlink_to("libcupti.so")
    (torch / "__init__.py").write_text(TORCH + LAUNCH)
    (fakes / "gpu.py").write_text(GPU + "launch = torch.launch\n")
    return f"LD_LIBRARY_PATH={torch} PYTHONPATH=$PYTHONPATH:{fakes}"
