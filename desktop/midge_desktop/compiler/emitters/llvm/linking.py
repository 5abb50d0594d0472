"""From LLVM's object file to one block of code and constants that runs at any address."""

import struct
from collections.abc import Callable
from io import BytesIO

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

# (image, where to patch, the address that is meant there). Addresses count from the image's start.
_Patch = Callable[[bytearray, int, int], None]


class LinkError(RuntimeError):
    """LLVM wants something that no board will supply."""


def link(object_file: bytes) -> tuple[bytes, dict[str, range]]:
    """The image, and where each function lies in it."""
    elf = ELFFile(BytesIO(object_file))
    image, bases = bytearray(), {}
    for index, section in enumerate(elf.iter_sections()):
        if section["sh_flags"] & SH_FLAGS.SHF_ALLOC and section["sh_type"] == "SHT_PROGBITS":
            image += bytes(-len(image) % section["sh_addralign"])
            bases[index] = len(image)
            image += section.data()

    symbols = list(elf.get_section_by_name(".symtab").iter_symbols())
    patches = _RELOCATIONS[elf["e_machine"]]
    for section in elf.iter_sections():
        if section["sh_type"] not in ("SHT_REL", "SHT_RELA") or section["sh_info"] not in bases:
            continue
        for relocation in section.iter_relocations():
            symbol, kind = symbols[relocation["r_info_sym"]], relocation["r_info_type"]
            if symbol["st_shndx"] not in bases:
                raise LinkError(f"the code refers to {symbol.name}, which nothing defines")
            if kind not in patches:
                raise LinkError(f"cannot resolve relocations of type {kind}")
            address = bases[symbol["st_shndx"]] + symbol["st_value"]
            address += relocation.entry.get("r_addend", 0)
            patches[kind](image, bases[section["sh_info"]] + relocation["r_offset"], address)

    spans = {}
    for symbol in symbols:
        if symbol["st_info"]["type"] == "STT_FUNC":
            start = bases[symbol["st_shndx"]] + symbol["st_value"]
            start &= ~1 if elf["e_machine"] == "EM_ARM" else -1  # bit 0 marks Thumb
            spans[symbol.name] = range(start, start + symbol["st_size"])
    return bytes(image), spans


def _set_field(image: bytearray, place: int, lowest: int, bits: int, value: int) -> None:
    mask = (1 << bits) - 1 << lowest
    (word,) = struct.unpack_from("<I", image, place)
    struct.pack_into("<I", image, place, word & ~mask | value << lowest & mask)


def _distance(place: int, address: int, bits: int) -> int:
    if not -(1 << bits - 1) <= address - place < 1 << bits - 1:
        raise LinkError("the code is too large for its branches")
    return address - place


def _relative_word(image: bytearray, place: int, address: int) -> None:
    _set_field(image, place, 0, 32, address - place)


def _thumb_branch(image: bytearray, place: int, address: int) -> None:
    """BL or B.W to the start of a function."""
    offset = _distance(place + 4, address & ~1, 25) >> 1
    sign = offset >> 23 & 1
    _set_field(image, place, 0, 11, sign << 10 | offset >> 11 & 0x3FF)
    _set_field(image, place, 16, 11, offset)
    _set_field(image, place, 27, 1, ~(offset >> 21) ^ sign)
    _set_field(image, place, 29, 1, ~(offset >> 22) ^ sign)


def _riscv_call(image: bytearray, place: int, address: int) -> None:
    """AUIPC, then a JALR whose offset is signed."""
    _set_field(image, place, 12, 20, address - place + 0x800 >> 12)
    _set_field(image, place + 4, 20, 12, address - place)


def _aarch64_branch(image: bytearray, place: int, address: int) -> None:
    _set_field(image, place, 0, 26, _distance(place, address, 28) >> 2)


def _aarch64_page(image: bytearray, place: int, address: int) -> None:
    """ADRP holds only if the image starts on a page, so it becomes an ADR of the same page."""
    offset = _distance(place, address & ~0xFFF, 21)
    _set_field(image, place, 29, 3, offset & 3)
    _set_field(image, place, 5, 19, offset >> 2)


def _aarch64_in_page(scale: int) -> _Patch:
    return lambda image, place, address: _set_field(image, place, 10, 12, address % 4096 // scale)


# By the numbers of each processor's ELF supplement.
_RELOCATIONS: dict[str, dict[int, _Patch]] = {
    "EM_X86_64": {2: _relative_word, 4: _relative_word},  # PC32, PLT32
    "EM_ARM": {10: _thumb_branch, 30: _thumb_branch},  # THM_CALL, THM_JUMP24
    "EM_RISCV": {18: _riscv_call, 19: _riscv_call},  # CALL, CALL_PLT
    "EM_AARCH64": {
        275: _aarch64_page,  # ADR_PREL_PG_HI21
        277: _aarch64_in_page(1),  # ADD_ABS_LO12_NC
        282: _aarch64_branch,  # JUMP26
        283: _aarch64_branch,  # CALL26
        285: _aarch64_in_page(4),  # LDST32_ABS_LO12_NC
        286: _aarch64_in_page(8),  # LDST64_ABS_LO12_NC
        299: _aarch64_in_page(16),  # LDST128_ABS_LO12_NC
    },
}
