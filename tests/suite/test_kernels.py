import importlib.util
import os
import subprocess
import sys

import pytest

from tests.suite.cases import ROOT


@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs Triton")
def test_the_kernels_give_right_answers_under_the_interpreter():
    # Triton picks its interpreter on import, for the whole process.
    environment = {
        **os.environ,
        "TRITON_INTERPRET": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "CUDA_VISIBLE_DEVICES": "",
        "PYTHONPATH": os.pathsep.join([str(ROOT / "kernels"), *sys.path]),
    }
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "tests/suite/kernel_answers.py"]
    done = subprocess.run(
        command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout + done.stderr
