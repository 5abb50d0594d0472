"""From LLVM's object file to one block of code and constants that runs at any address."""

import struct
from io import BytesIO

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.enums import ENUM_RELOC_TYPE_x64

_RELATIVE_WORDS = {
    "EM_X86_64": {ENUM_RELOC_TYPE_x64[name] for name in ("R_X86_64_PC32", "R_X86_64_PLT32")},
}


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
    for section in elf.iter_sections():
        if section["sh_type"] not in ("SHT_REL", "SHT_RELA") or section["sh_info"] not in bases:
            continue
        for relocation in section.iter_relocations():
            symbol = symbols[relocation["r_info_sym"]]
            if symbol["st_shndx"] not in bases:
                raise LinkError(f"the code refers to {symbol.name}, which nothing defines")
            if relocation["r_info_type"] not in _RELATIVE_WORDS.get(elf["e_machine"], ()):
                raise LinkError(f"cannot resolve relocations of type {relocation['r_info_type']}")
            place = bases[section["sh_info"]] + relocation["r_offset"]
            address = bases[symbol["st_shndx"]] + symbol["st_value"] + relocation["r_addend"]
            struct.pack_into("<i", image, place, address - place)

    spans = {}
    for symbol in symbols:
        if symbol["st_info"]["type"] == "STT_FUNC":
            start = bases[symbol["st_shndx"]] + symbol["st_value"] & ~1  # bit 0 marks Thumb
            spans[symbol.name] = range(start, start + symbol["st_size"])
    return bytes(image), spans
