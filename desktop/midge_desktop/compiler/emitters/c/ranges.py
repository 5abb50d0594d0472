"""Bounds on integer values. They prove where C's operators cannot overflow, and what is narrow."""

import operator
from collections import Counter
from typing import NamedTuple

from ...language import INT, Op, Operand, Value

_REVISIONS = 3  # a var that has grown this often may go on growing
_MONOTONIC = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "shl": operator.lshift,
    "shr": operator.rshift,
}


class Range(NamedTuple):
    low: int
    high: int

    @classmethod
    def of_bits(cls, bits: int, *, signed: bool = True) -> "Range":
        return cls(-(1 << bits - 1), (1 << bits - 1) - 1) if signed else cls(0, (1 << bits) - 1)

    def inside(self, other: "Range") -> bool:
        return other.low <= self.low and self.high <= other.high

    def joined(self, other: "Range") -> "Range":
        return Range(min(self.low, other.low), max(self.high, other.high))


SHORT, FULL = Range.of_bits(16), Range.of_bits(32)


class Ranges:
    """What each integer of a function can hold, at any time."""

    def __init__(self, ops: list[Op]) -> None:
        self.known: dict[Value, Range] = {}
        revisions: Counter[Value] = Counter()
        writes = [(op, out) for op in ops for out in op.outs if out.type is INT]
        settled = False
        while not settled:
            settled = True
            for op, out in writes:
                found, before = self.unwrapped(op), self.known.get(out)
                found = found.joined(before or found) if found.inside(FULL) else FULL
                if found != before:
                    revisions[out] += 1
                    self.known[out] = found if revisions[out] <= _REVISIONS else FULL
                    settled = False

    def __getitem__(self, operand: Operand) -> Range:
        if isinstance(operand, Value):
            return self.known.get(operand, FULL)
        return Range(operand, operand) if isinstance(operand, int) else FULL

    def unwrapped(self, op: Op) -> Range:
        """The result's bounds if integers had no limit."""
        args = [self[arg] for arg in op.args]
        match op.name:
            case "copy":
                return args[0]
            case "select":
                return _selected(op, args)
            case "load":
                return Range.of_bits(8 * op.detail.size, signed=op.detail.name[0] == "i")
            case "saturate" | "sign_extend":
                return Range.of_bits(op.detail)
            case "and" if masks := [arg.high for arg in args if arg.low >= 0]:
                return Range(0, min(masks))
            case "and" | "or" | "xor":
                bits = max((end if end >= 0 else ~end).bit_length() for arg in args for end in arg)
                return Range.of_bits(bits + 1)
            case "ushr" if args[1].low > 0:
                return Range(0, 0xFFFF_FFFF >> args[1].low)
            case name if name in _MONOTONIC:
                first, second = args
                if name in ("shl", "shr"):
                    second = Range(min(max(second.low, 0), 31), min(max(second.high, 0), 31))
                corners = [_MONOTONIC[name](a, b) for a in first for b in second]
                return Range(min(corners), max(corners))
        return FULL


def _selected(op: Op, args: list[Range]) -> Range:
    """`min` and `max` are selections between the very values compared."""
    a, b, if_so, if_not = op.args
    if (a, b) == (if_not, if_so) and op.detail in ("<", ">"):
        return Range(*map(max if op.detail == "<" else min, args[2], args[3]))
    return args[2].joined(args[3])
