"""Laying out instructions and literals.

The ESP32's code memory can only be read in aligned words, so literals are all the data that code
holds. L32R looks backwards: as in MicroPython's own output, they come first, behind a jump.
"""

from dataclasses import dataclass

from midge import MidgeError

from .encoding import OPPOSITE, encode

LOOP_BYTES = 256  # the longest body of a zero-overhead loop
_JUMP_REACH = 1 << 17


@dataclass(eq=False)
class Label:
    aligned: bool = False  # as a function must be
    address: int = 0


@dataclass(eq=False)
class Branch:
    """A jump, a call, a conditional branch, or a `loop` whose body ends at the target."""

    name: str
    target: Label
    operands: tuple[int, ...] = ()
    is_long: bool = False  # the opposite branch, over a jump


@dataclass(frozen=True)
class Literal:
    register: int
    value: int


Item = bytes | Label | Branch | Literal


def constant(register: int, value: int) -> Item:
    return encode("movi", register, value) if -2048 <= value < 2048 else Literal(register, value)


def longest(item: Item) -> int:
    """The most bytes that it can take."""
    if isinstance(item, Branch):
        return 6 if item.name in OPPOSITE else 3
    return len(item) if isinstance(item, bytes) else 3 * isinstance(item, Literal)


def assemble(items: list[Item]) -> bytes:
    """Code for any address that is a multiple of 4, entered at its first byte."""
    values = dict.fromkeys(item.value for item in items if isinstance(item, Literal))
    pool = {value: 4 + 4 * index for index, value in enumerate(values)}
    head = b"".join((value % 2**32).to_bytes(4, "little") for value in pool)
    head = encode("j", len(head)) + b"\0" + head if pool else b""
    while True:  # lengthen branches, and never shorten one, until all reach
        code, branches = _lay_out(head, pool, items)
        short = [branch for branch, address in branches if not _reaches(branch, address)]
        if not short:
            break
        for branch in short:
            branch.is_long = True
    if len(code) >= _JUMP_REACH:
        raise MidgeError(
            f"this model needs {len(code) // 1024} KiB of code, more than an ESP32 has room for: "
            "compile it with --optimize size, or use fewer layers"
        )
    for branch, address in branches:
        encoded = _encode(branch, address)
        code[address : address + len(encoded)] = encoded
    return bytes(code) + bytes(-len(code) % 4)  # the firmware copies whole words


def _lay_out(
    head: bytes, pool: dict[int, int], items: list[Item]
) -> tuple[bytearray, list[tuple[Branch, int]]]:
    code, branches = bytearray(head), []
    for item in items:
        if isinstance(item, Label):
            code += bytes(-len(code) % 4 * item.aligned)
            item.address = len(code)
        elif isinstance(item, Branch):
            if item.name == "loop" and len(code) % 4 in (0, 3):
                code += encode("nop")  # a body's first instruction must lie within one word
            branches.append((item, len(code)))
            code += bytes(6 if item.is_long else 3)
        elif isinstance(item, Literal):
            code += encode("l32r", item.register, pool[item.value] // 4 - (len(code) + 3) // 4)
        else:
            code += item
    return code, branches


def _reaches(branch: Branch, address: int) -> bool:
    if branch.is_long or branch.name not in OPPOSITE:
        return True
    reach = 2048 if branch.name.endswith("z") else 128
    return -reach <= branch.target.address - address - 4 < reach


def _encode(branch: Branch, address: int) -> bytes:
    distance = branch.target.address - address - 4
    if branch.name == "call8":
        return encode("call8", branch.target.address // 4 - address // 4 - 1)
    if branch.is_long:
        return encode(OPPOSITE[branch.name], *branch.operands, 2) + encode("j", distance - 3)
    return encode(branch.name, *branch.operands, distance)
