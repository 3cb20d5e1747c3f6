"""A kernel's machine code, found among the modules that the process has loaded."""

import ctypes
import functools
import hashlib
import os
import struct
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from crucible_timer.timing.cupti import DriverCall

_ELF = b"\x7fELF"
_HEADER = struct.Struct("<40xQ10xHHH")  # the section table's place, row size, rows, and names' row
_ROW = struct.Struct("<II16xQQ")  # name, type, place and size
_INSTRUCTION_BYTES = 16


class Code(NamedTuple):
    text: bytes
    constants: bytes  # the compiler's tables for this kernel
    has_variables: bool  # its module has __constant__ ones, which the host may have set

    @property
    def hash(self) -> str:
        # Not of the whole cubin, which changes with line numbers.
        return hashlib.sha256(self.text + self.constants).hexdigest()[:16]

    @property
    def instructions(self) -> int:
        return len(self.text) // _INSTRUCTION_BYTES


class Modules:
    def __init__(self) -> None:
        self._cubins: list[bytes] = []
        self._by_handle: dict[int, list[bytes]] = {}
        self._load_began_at = 0

    def note_cubin(self, cubin: bytes) -> None:
        if cubin.startswith(_ELF):
            self._cubins.append(cubin)

    def note_load(self, call: "DriverCall") -> None:
        """Triton gives one name to all of a kernel's specializations, so the module must tell."""
        if not call.has_returned:
            self._load_began_at = len(self._cubins)
        elif not call.status[0]:
            place, image = (ctypes.c_uint64 * 2).from_address(call.parameters)
            if len(self._cubins) == self._load_began_at:  # it is loaded lazily
                self.note_cubin(_read_image(call.api, image))
            handle = ctypes.c_void_p.from_address(place).value or 0
            self._by_handle[handle] = self._cubins[self._load_began_at :]

    def code_of(self, symbol: str, module: int) -> Code | None:
        """None where it was not seen, or where several kernels have that name."""
        cubins = self._by_handle.get(module) or self._cubins
        found = {code for cubin in cubins if (code := code_in(cubin, symbol))}
        return found.pop() if len(found) == 1 else None


def code_in(cubin: bytes, symbol: str) -> Code | None:
    sections = _sections(cubin)
    if f".text.{symbol}" not in sections:
        return None
    text, constants = (
        cubin[sections.get(f"{prefix}.{symbol}", slice(0))] for prefix in (".text", ".nv.constant2")
    )
    return Code(text, constants, ".nv.constant3" in sections)


@functools.cache
def _sections(cubin: bytes) -> dict[str, slice]:
    table, row_bytes, count, names_row = _HEADER.unpack_from(cubin)
    rows = [_ROW.unpack_from(cubin, table + number * row_bytes) for number in range(count)]
    names = rows[names_row][2]
    return {
        cubin[names + name : cubin.index(0, names + name)].decode(errors="replace"): slice(
            at, at + size
        )
        for name, _, at, size in rows
    }


def _read_image(api: bytes, image: int) -> bytes:
    if api == b"cuModuleLoad":
        return Path(os.fsdecode(ctypes.string_at(image))).read_bytes()
    if ctypes.string_at(image, len(_ELF)) != _ELF:
        return b""
    table, row_bytes, count, _ = _HEADER.unpack(ctypes.string_at(image, _HEADER.size))
    return ctypes.string_at(image, table + row_bytes * count)  # the table follows the sections
