"""What this process has going on the GPU. Nothing here imports torch or starts CUDA."""

import sys

from crucible_timer.timing.cuda import driver


def timed_device_index() -> int:
    """The device that a GPU clock would time now. Does not start CUDA."""
    return sys.modules["torch"].cuda.current_device() if torch_uses_cuda() else 0


def torch_uses_cuda() -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and torch.cuda.is_initialized()


def memory_stats() -> dict[str, int]:
    """torch's figures for its GPU allocator. A pluggable allocator has none."""
    try:
        return sys.modules["torch"].cuda.memory_stats()
    except RuntimeError:
        return {}


def has_lacked_memory() -> bool:
    """Whether torch has raised for want of GPU memory in this process, even if that was caught."""
    return torch_uses_cuda() and bool(memory_stats().get("num_ooms"))


def drain() -> None:
    """Wait for all queued GPU work, on every GPU. Raises CUDA's error if there is one."""
    if torch_uses_cuda():
        for index in driver.devices_in_use() or [timed_device_index()]:
            sys.modules["torch"].cuda.synchronize(index)
    else:
        driver.synchronize_current_context()


def release_memory() -> None:
    """Give back what the last case used, so that it does not shape the next one's allocations."""
    if torch_uses_cuda():
        sys.modules["torch"].cuda.empty_cache()
