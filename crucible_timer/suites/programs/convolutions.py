"""Inside a program: cuDNN tries its algorithms in a call of their own, which is not recorded."""

import functools
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

_OPERATIONS = ("convolution", "convolution_backward")
_Unrecorded = Callable[[], AbstractContextManager[None]]


def watch_cudnn(torch: Any, unrecorded: _Unrecorded, device: str = "CUDA") -> None:
    """Leave convolutions alone until the program turns `cudnn.benchmark` on."""
    if not hasattr(getattr(torch, "library", None), "get_kernel"):  # before torch 2.9
        return
    switch = torch._C._set_cudnn_benchmark

    def set_benchmark(is_on: bool) -> None:
        switch(is_on)
        if is_on:
            _tune_apart(torch, unrecorded, device)

    torch._C._set_cudnn_benchmark = set_benchmark
    vars(type(torch.backends.cudnn))["benchmark"].setter = set_benchmark


@functools.cache  # which also keeps the library, and so its kernels, alive
def _tune_apart(torch: Any, unrecorded: _Unrecorded, device: str) -> Any:
    """Run each new convolution twice. The trials happen inside the first, out of Python's reach."""
    library, seen = torch.library.Library("aten", "IMPL"), set[object]()

    def outline(value: Any) -> object:
        if isinstance(value, torch.Tensor):
            return value.shape, value.stride(), value.dtype, value.device
        return tuple(value) if isinstance(value, list) else value

    def call(kernel: Any, keys: Any, *arguments: Any) -> Any:
        if torch.backends.cudnn.benchmark and (key := tuple(map(outline, arguments))) not in seen:
            seen.add(key)
            with unrecorded():
                kernel.call_boxed(keys, *arguments)
        return kernel.call_boxed(keys, *arguments)

    for name in _OPERATIONS:
        original = functools.partial(call, torch.library.get_kernel(f"aten::{name}", device))
        with warnings.catch_warnings(action="ignore"):  # that a kernel is overridden
            library.impl(name, original, device, with_keyset=True)
    return library
