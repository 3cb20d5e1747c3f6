"""Builds a stand-in for NVIDIA's driver, which a process finds through LD_LIBRARY_PATH."""

import shutil
import subprocess

import pytest


def build_libcuda(folder, source, *flags):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    command = ["cc", "-shared", "-fPIC", *flags, "-x", "c", "-o", folder / "libcuda.so.1", "-"]
    subprocess.run(command, input=source, text=True, check=True)
