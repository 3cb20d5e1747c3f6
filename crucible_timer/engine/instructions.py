"""Counting a kernel's notable instructions, with the nvdisasm of Triton or of the CUDA toolkit."""

import bisect
import contextlib
import functools
import importlib.util
import itertools
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from crucible_timer.model.record import MachineCode, Record

_KINDS = {
    "tensor-core instructions": r"[A-Z]*MMA\b",
    "128-bit loads and stores": r"(LDG|STG|LDGSTS)\S*\.128",
    "bulk (TMA) copies": r"UTMA(LDG|STG)",
    "double-precision instructions": r"D(ADD|MUL|FMA)\b",
    "atomics": r"(ATOM[GS]?|REDG?)\b",
    "barriers": r"BAR\b",
    "special-function instructions": r"MUFU\b",
}
_PATTERNS = {kind: re.compile(pattern) for kind, pattern in _KINDS.items()}
_INSTRUCTION = re.compile(r"/\*([0-9a-f]{4,})\*/\s+(?:@!?\w+ )?(\S+)")
_TIMEOUT_S = 60

_known: dict[str, dict[str, int]] = {}


def instruction_mixes(codes: Mapping[str, MachineCode]) -> Mapping[str, Mapping[str, int]]:
    """The counts of each kind of instruction, by the code's hash, where it can be disassembled."""
    for architecture in {code.architecture for code in codes.values()}:
        new = {
            digest: code.text
            for digest, code in codes.items()
            if code.architecture == architecture and digest not in _known
        }
        # All in one run, since nvdisasm takes most of a second to start.
        if new and (listing := _disassemble(b"".join(new.values()), architecture)):
            ends = list(itertools.accumulate(map(len, new.values())))
            mixes = [dict.fromkeys(_KINDS, 0) for _ in new]
            for address, opcode in _INSTRUCTION.findall(listing):
                if kind := _kind_of(opcode):
                    mixes[bisect.bisect_right(ends, int(address, 16))][kind] += 1
            _known.update(zip(new, mixes, strict=True))
    return _known


def uses_tensor_cores(codes: Mapping[str, MachineCode]) -> bool:
    mixes = instruction_mixes(codes)
    return any(mixes.get(digest, {}).get("tensor-core instructions") for digest in codes)


def with_mixes(record: Record, mixes: Mapping[str, Mapping[str, int]]) -> Record:
    steps = [
        replace(step, kernel=replace(step.kernel, mix=mixes.get(step.kernel.code, {})))
        if step.kernel
        else step
        for step in record.steps
    ]
    return replace(record, steps=tuple(steps))


@functools.cache
def _kind_of(opcode: str) -> str | None:
    return next((kind for kind, pattern in _PATTERNS.items() if pattern.match(opcode)), None)


def _disassemble(text: bytes, architecture: str) -> str | None:
    triton = importlib.util.find_spec("triton")
    folders = [
        f"{one}/backends/nvidia/bin" for one in (triton and triton.submodule_search_locations) or ()
    ]
    program = shutil.which("nvdisasm", path=os.pathsep.join([*folders, *os.get_exec_path()]))
    if not program:
        return None
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(text)
        command = [program, "--no-dataflow", "--binary", architecture, file.name]
        with contextlib.suppress(subprocess.SubprocessError, OSError):
            return subprocess.check_output(
                command, text=True, stderr=subprocess.DEVNULL, timeout=_TIMEOUT_S
            )
    return None
