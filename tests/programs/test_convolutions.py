"""cuDNN's trials, with the CPU's convolutions in place of the GPU's."""

import subprocess
import sys

PROGRAM = """import contextlib, torch
from crucible_timer.suites.programs.convolutions import watch_cudnn

@contextlib.contextmanager
def unrecorded():
    print("trial", end=" ")
    yield

def step(images):
    layer.zero_grad()
    layer(images).sum().backward()
    print("step", end=" ")
    return layer.weight.grad

watch_cudnn(torch, unrecorded, "CPU")
layer, images = torch.nn.Conv2d(3, 4, 3), torch.randn(2, 3, 8, 8)
plain = step(images)
torch.backends.cudnn.benchmark = True
assert step(images).equal(plain) and step(images).equal(plain)
step(images[:1])
"""


def test_each_new_convolution_is_tuned_in_a_call_of_its_own():
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], stderr=subprocess.STDOUT)
    assert printed == b"step trial trial step step trial trial step "
