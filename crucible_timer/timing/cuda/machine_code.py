"""A kernel's machine code, found among the modules that the process has loaded."""

import ctypes
import functools
import hashlib
import os
import re
import struct
from pathlib import Path
from typing import NamedTuple

from crucible_timer.timing.cuda.driver import DriverCall

_ELF = b"\x7fELF"
_HEADER = struct.Struct("<40xQ10xHHH")  # the section table's place, row size, rows, and names' row
_ROW = struct.Struct("<II16xQQ")  # name, type, place and size
_SYMBOL = struct.Struct("<IBxHQQ")  # name, kind, section, place in that, and size
_OBJECT = 1
_INSTRUCTION_BYTES = 16
_VARIABLES = dict.fromkeys((".nv.global", ".nv.global.init"), "a __device__ variable")
_VARIABLES[".nv.constant3"] = "constant memory"
# Variables that no user sets: the texts of asserts, which hold paths, and libraries' constants.
_COMPILERS_OWN = re.compile(
    rb"_?\$_?str|__unnamed_|__cudart_|assert(Message|File|Func)|printf(Format|Prefix)"
    rb"|_ZN\d+_INTERNAL_\w+(4cuda|6thrust|3cub|4cute)\d"
    rb"|\w*(precalc_xorwow_|mrg32k3aM|__cr_lgamma_table)"  # cuRAND's
)


class Code(NamedTuple):
    text: bytes
    constants: bytes  # the compiler's tables for this kernel, and variables' initial values
    gaps: tuple[str, ...]  # what its module has that the host or a kernel may have set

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

    def note_load(self, call: DriverCall) -> None:
        """Note which cubins a module holds.

        Triton gives one name to all of a kernel's specializations, so the module must tell.
        """
        if not call.has_returned:
            self._load_began_at = len(self._cubins)
        elif not call.status[0]:
            place, image = (ctypes.c_uint64 * 2).from_address(call.parameters)
            if len(self._cubins) == self._load_began_at:  # it is loaded lazily
                self.note_cubin(_read_image(call.api, image))
            handle = ctypes.c_void_p.from_address(place).value or 0
            self._by_handle[handle] = self._cubins[self._load_began_at :]

    def code_of(self, symbol: str, module: int) -> Code | None:
        """A kernel's code. None where it was not seen, or where several kernels have that name."""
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
    values = _variables(cubin)
    return Code(
        text,
        constants + b"".join(value for _, value in values),
        tuple(dict.fromkeys(gap for gap, _ in values)),
    )


@functools.cache
def _variables(cubin: bytes) -> list[tuple[str, bytes]]:
    """The kind and the initial value of each variable of the module. A zeroed one's is empty."""
    sections, found = _sections(cubin), []
    rows = _section_table(cubin)
    for name, kind, row, at, size in _SYMBOL.iter_unpack(cubin[sections[".symtab"]]):
        section, place = rows[row] if row < len(rows) else ("", slice(0))
        is_own = _COMPILERS_OWN.match(_text_at(cubin, sections[".strtab"].start + name))
        if section in _VARIABLES and kind & 15 == _OBJECT and not is_own:
            value = b"" if section == ".nv.global" else cubin[place][at : at + size]
            found.append((_VARIABLES[section], value))
    return found


@functools.cache
def _sections(cubin: bytes) -> dict[str, slice]:
    return dict(_section_table(cubin))


def _section_table(cubin: bytes) -> list[tuple[str, slice]]:
    table, row_bytes, count, names_row = _HEADER.unpack_from(cubin)
    rows = [_ROW.unpack_from(cubin, table + number * row_bytes) for number in range(count)]
    names = rows[names_row][2]
    return [
        (_text_at(cubin, names + name).decode(errors="replace"), slice(at, at + size))
        for name, _, at, size in rows
    ]


def _text_at(cubin: bytes, place: int) -> bytes:
    return cubin[place : cubin.index(0, place)]


def _read_image(api: bytes, image: int) -> bytes:
    if api == b"cuModuleLoad":
        return Path(os.fsdecode(ctypes.string_at(image))).read_bytes()
    if ctypes.string_at(image, len(_ELF)) != _ELF:
        return b""
    table, row_bytes, count, _ = _HEADER.unpack(ctypes.string_at(image, _HEADER.size))
    return ctypes.string_at(image, table + row_bytes * count)  # the table follows the sections
