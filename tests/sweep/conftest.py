from pathlib import Path

import pytest

from tests.fake_libcuda import build_libcuda
from tests.sweep.clusters import Cluster


@pytest.fixture(scope="session")
def fake_driver(tmp_path_factory):
    """The environment of a host whose driver shows the GPUs that FAKE_CARDS lists."""
    folder = tmp_path_factory.mktemp("driver")
    build_libcuda(folder, Path(__file__).with_name("fake_cards.c").read_text())
    # These benchmarks use no torch, and importing it would take longer than all of them.
    (folder / "torch.py").write_text("raise ImportError('not in this test')")
    return {"LD_LIBRARY_PATH": str(folder), "ASV_PYTHONPATH": str(folder)}


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    cluster = Cluster(tmp_path / "cluster")
    yield cluster
    cluster.close()
