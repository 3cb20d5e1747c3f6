"""Lending an array to another process: where it lies on the GPU, or else as a file."""

import contextlib
import errno
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from crucible_timer.timing.answers.arrays import bytes_on_host, is_tensor, library_of
from crucible_timer.timing.cuda import driver


class OnGpu(NamedTuple):
    handle: bytes
    offset: int


Lent = OnGpu | Path


def lend(row: Any, folder: Path, in_place: bool) -> Lent:
    """Make a flat array readable by another process.

    With `in_place`, the flat array must stay as it is until the other process has read it.
    """
    if in_place and is_tensor(row) and row.is_cuda:
        with contextlib.suppress(driver.DriverError):  # not every allocator's memory can be shared
            return OnGpu(*driver.share_memory(row.data_ptr()))
    if row.nbytes > shutil.disk_usage(folder).free / 2:
        raise OSError(errno.ENOSPC, "there is no room for the base's arrays", str(folder))
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        for piece in bytes_on_host(row):
            file.write(piece)
    return Path(file.name)


@contextlib.contextmanager
def borrow(lent: Lent, like: Any) -> Iterator[Any]:
    """The other process's array, which has the length and the dtype of this flat one."""
    xp = library_of(like)
    if isinstance(lent, OnGpu):
        from crucible_timer.timing.cuda.memory import Block, bytes_of

        with driver.shared_memory(lent.handle) as address:
            there = bytes_of(Block(address + lent.offset, like.nbytes, True))
            yield (
                there.view(like.dtype) if is_tensor(like) else there.cpu().numpy().view(like.dtype)
            )
    elif is_tensor(like):
        yield xp.from_file(str(lent), size=like.nbytes, dtype=xp.uint8, device="cpu").view(
            like.dtype
        )
    else:
        yield xp.asarray(xp.memmap(lent, like.dtype, "r"))
