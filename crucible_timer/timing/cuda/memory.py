"""torch's blocks of GPU memory: which are in use, and what they hold."""

import bisect
import functools
import itertools
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch

_CHUNK_WORDS = 1 << 22
_GOLDEN = -0x61C8864680B583EB  # odd, with well-mixed bits

our_addresses: set[int] = set()


class Block(NamedTuple):
    address: int
    size: int
    is_in_use: bool


def segments() -> list[dict[str, Any]] | None:
    """torch's segments of GPU memory.

    None under cudaMallocAsync or a pluggable allocator, which do not list their memory.
    """
    try:
        return torch.cuda.memory_snapshot()
    except RuntimeError:
        return None


class Blocks:
    """The blocks of torch's GPU allocator, as they are when this is made."""

    def __init__(self) -> None:
        self.all = sorted(
            Block(block["address"], block["requested_size"] if used else block["size"], used)
            for segment in segments() or ()
            if segment["device"] == torch.cuda.current_device()
            for block in segment["blocks"]
            for used in [block["state"] != "inactive"]
        )

    def in_use_at(self, address: int) -> Block | None:
        index = bisect.bisect_right(self.all, address, key=lambda block: block.address) - 1
        block = self.all[index] if index >= 0 else None
        return block if block and block.is_in_use and address < block.address + block.size else None


def bytes_of(block: Block) -> Any:
    """A tensor that views the block."""
    shape = {"shape": (block.size,), "typestr": "|u1", "data": (block.address, False), "version": 2}
    return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=shape), device="cuda")


def checksums(buffers: Sequence[Any]) -> list[str]:
    """A checksum of each flat tensor of bytes, in which the order of the words counts too."""
    totals = []
    for buffer in buffers:
        weights = _weights(buffer.device)
        whole = len(buffer) // 4 * 4 if buffer.storage_offset() % 4 == 0 else 0
        words = buffer[:whole].view(torch.int32).split(_CHUNK_WORDS) if whole else ()
        chunks = [chunk for chunk in (*words, *buffer[whole:].split(_CHUNK_WORDS)) if len(chunk)]
        totals.append([(chunk * weights[: len(chunk)]).sum() for chunk in chunks])
    every = list(itertools.chain(*totals))
    sums = iter(torch.stack(every).tolist() if every else ())  # with one wait for them all
    return [f"{hash(tuple(itertools.islice(sums, len(some)))) % 2**64:016x}" for some in totals]


@functools.cache
def _weights(device: Any) -> Any:
    with torch.inference_mode(False):
        mixed = torch.arange(1, _CHUNK_WORDS + 1, device=device) * _GOLDEN
        return as_ours((mixed ^ (mixed >> 29)) * _GOLDEN | 1)


def as_ours(buffer: Any) -> Any:
    """Mark a tensor that lasts as long as the process, and is no input of any call."""
    our_addresses.add(buffer.data_ptr())
    return buffer


def poison_free_blocks() -> None:
    """Fill free GPU memory with NaN, so that what a kernel leaves unwritten shows."""
    torch.cuda.synchronize()
    for block in Blocks().all:
        if not block.is_in_use:
            bytes_of(block).fill_(0xFF)
    torch.cuda.synchronize()
