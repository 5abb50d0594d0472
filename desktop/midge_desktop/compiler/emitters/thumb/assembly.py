"""Laying out instructions, with each branch as short as its distance allows."""

from dataclasses import dataclass

from . import encoding

_NOP = encoding.short(0xBF00)


@dataclass(eq=False)
class Label:
    aligned: bool = False  # a branch to a long instruction across two words costs a cycle more
    address: int = 0


@dataclass(eq=False)
class Branch:
    target: Label
    condition: int | None = None
    link: bool = False
    is_long: bool = False
    tested: int | None = None  # a low register that the branch itself compares with zero
    is_compact: bool = True  # whether CBZ or CBNZ can do that


Item = bytes | Label | Branch


def assemble(items: list[Item]) -> bytes:
    """Lengthen branches, and never shorten one, until no address moves."""
    while True:
        code, settled = bytearray(), True
        branches: list[tuple[Branch, int]] = []
        for item in items:
            if isinstance(item, Label):
                code += _NOP * (item.aligned and len(code) % 4 != 0)
                item.address = len(code)
            elif isinstance(item, Branch):
                if item.tested is not None and not item.is_compact:
                    code += encoding.compare_immediate(item.tested, 0)
                branches.append((item, len(code)))
                code += bytes(4 if item.is_long else 2)
            else:
                code += item
        for branch, address in branches:
            distance = branch.target.address - address - 4
            reach = 2048 if branch.condition is None else 256
            if branch.tested is not None and branch.is_compact:
                if 0 <= distance < 128:
                    encoded = encoding.branch_on_zero(branch.tested, distance, branch.condition)
                    code[address : address + 2] = encoded
                else:
                    branch.is_compact = settled = False
            elif not branch.is_long and not -reach <= distance < reach:
                branch.is_long, settled = True, False
            elif settled:
                encoded = encoding.branch(
                    branch.condition, distance, is_long=branch.is_long, link=branch.link
                )
                code[address : address + len(encoded)] = encoded
        if settled:
            return bytes(code)
