"""A snapshot of the process-wide settings by which one case could change the next one's reading."""

import gc
import os
import sys
import warnings
from operator import attrgetter
from pathlib import Path
from typing import Any

# Values, or functions that return one. A torch that lacks one goes without it.
_TORCH_SETTINGS = (
    "get_default_dtype",
    "get_num_threads",
    "get_num_interop_threads",
    "get_float32_matmul_precision",
    "is_grad_enabled",
    "is_inference_mode_enabled",
    "is_anomaly_enabled",
    "are_deterministic_algorithms_enabled",
    "_C._len_torch_function_stack",
    "_C._len_torch_dispatch_stack",
    "_C._autograd._profiler_enabled",
    "backends.fp32_precision",
    "backends.cuda.matmul.allow_tf32",
    "backends.cuda.matmul.fp32_precision",
    "backends.cuda.matmul.allow_fp16_reduced_precision_reduction",
    "backends.cuda.matmul.allow_bf16_reduced_precision_reduction",
    "backends.cuda.matmul.allow_fp16_accumulation",
    "backends.cuda.flash_sdp_enabled",
    "backends.cuda.mem_efficient_sdp_enabled",
    "backends.cuda.math_sdp_enabled",
    "backends.cuda.cudnn_sdp_enabled",
    "backends.cuda.fp16_bf16_reduction_math_sdp_allowed",
    "backends.cuda.preferred_blas_library",
    "backends.cuda.preferred_linalg_library",
    "backends.cudnn.enabled",
    "backends.cudnn.benchmark",
    "backends.cudnn.deterministic",
    "backends.cudnn.allow_tf32",
    "backends.cudnn.conv.fp32_precision",
    "backends.cudnn.rnn.fp32_precision",
    "backends.mha.get_fastpath_enabled",
    "backends.mkldnn.enabled",
    "backends.mkldnn.matmul.fp32_precision",
)
# Variables that torch, its compiler and profiler, and Triton set for themselves.
_SELF_SET_VARIABLES = frozenset(
    {
        "CUDA_MODULE_LOADING",
        "DISABLE_CUPTI_LAZY_REINIT",
        "KMP_DUPLICATE_LIB_OK",
        "KMP_INIT_AT_FORK",
        "TEARDOWN_CUPTI",
        "TORCHINDUCTOR_CACHE_DIR",
        "TORCH_WARM_POOL",
        "TRITON_CACHE_DIR",
        "TRITON_LIBDEVICE_PATH",
        "TRITON_PTXAS_PATH",
        "_TORCHINDUCTOR_PYOBJECT_TENSOR_DATA_PTR",
    }
)
_SMALLEST_FLOAT = 5e-324


def global_state() -> dict[str, object]:
    state: dict[str, object] = {
        "environment": users_variables(),
        "directory": _attempt(Path.cwd),
        "garbage collector": (gc.isenabled(), gc.get_threshold()),
        "tracing": (sys.gettrace() is not None, sys.getprofile() is not None),
        "cpu affinity": _attempt(lambda: os.sched_getaffinity(0)),
        "denormals flushed": _SMALLEST_FLOAT * 2 == 0,
    }
    if torch := sys.modules.get("torch"):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            state.update(_torch_state(torch))
    return state


def users_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _SELF_SET_VARIABLES}


def _torch_state(torch: Any) -> dict[str, object]:
    def setting(path: str) -> object:
        value = attrgetter(path)(torch)
        return value() if callable(value) else value

    state = {f"torch.{path}": _attempt(setting, path) for path in _TORCH_SETTINGS}
    for kind in ("cpu", "cuda"):
        state[f"{kind} autocast"] = (
            _attempt(torch.is_autocast_enabled, kind),
            _attempt(torch.get_autocast_dtype, kind),
        )
    # torch.get_default_device would start CUDA to find the device's index.
    default = getattr(torch._GLOBAL_DEVICE_CONTEXT, "device_context", None)
    state["default device"] = str(default.device) if default else "cpu"
    state["cuda device, stream and sync debugging"] = (
        _attempt(_cuda_state, torch.cuda) if torch.cuda.is_initialized() else (0, 0, 0)
    )
    return state


def _cuda_state(cuda: Any) -> tuple[int, int, int]:
    return cuda.current_device(), cuda.current_stream().cuda_stream, cuda.get_sync_debug_mode()


def _attempt(read: Any, *arguments: object) -> object:
    """Some of torch's getters raise once old and new precision flags have been mixed."""
    try:
        return read(*arguments)
    except Exception as error:
        return type(error).__name__


def forget_compiled_functions() -> None:
    """Reset torch.compile between cases.

    torch.compile gives up after 8 shapes, and makes a second shape dynamic.
    """
    counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", None)
    if counters:
        sys.modules["torch"].compiler.reset()
        counters.clear()
