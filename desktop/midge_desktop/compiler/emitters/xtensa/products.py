"""Long multiplications: the upper word of a product, and dot products on the MAC16 unit.

MAC16 multiplies halves of its own registers m0 to m3, or of an ordinary one, into a 40-bit
accumulator, and can load one of its registers in the same instruction.
"""

from typing import NamedTuple

from ...language import I8, Op, Value
from .builder import Builder

_UPPER_BYTES = 0xFF00FF00 - 2**32
_LOW_LOW, _HIGH_LOW, _LOW_HIGH, _HIGH_HIGH = range(4)


class Mac(NamedTuple):
    """The detail of a "mac". Its arguments are the pointer if it loads, then y if not in `m`."""

    halves: int | None = None  # None: it only loads
    x: int = 0
    y: int | None = None
    load: int | None = None


def halves_of(b: Builder, value: Value) -> tuple[Value, Value]:
    """The upper half with its sign, and the lower without."""
    return b.make("srai", value, 16), b.make("extui", value, 0, 16)


def mul_high(b: Builder, op: Op, factor: tuple[Value, Value]) -> None:
    """By four products of halves, ordered so that no sum overflows."""
    (a_high, a_low), (b_high, b_low) = halves_of(b, b.register(op.args[0])), factor
    lowest, right = b.make("mull", a_low, b_low), b.make("mull", a_high, b_low)
    left, total = b.make("mull", a_low, b_high), b.make("mull", a_high, b_high)
    right = b.make("add", right, b.make("extui", lowest, 16, 16))
    if op.detail:
        right = b.make("sub", right, b.register(-0x8000))
    left = b.make("add", left, b.make("extui", right, 0, 16))
    total = b.make("add", total, b.make("srai", right, 16))
    if op.args[2] != 0:
        total = b.make("add", total, b.register(op.args[2]))
    b.put("add", op.outs[0], total, b.make("srai", left, 16))


def dot(b: Builder, op: Op) -> None:
    """Weights are multiplied as upper bytes, so the sum is bits 8 to 39 of the accumulator.

    A turn does four products. It is never unrolled: within one basic block, QEMU 7.2 goes on
    reading the old value of an m register that it has read before.
    """
    (x, weights), (kind, count) = op.reads, op.detail
    x, turns = b.plus(x, -4), b.register(count // 4)  # LDINC adds 4, then loads
    b.put("mul.aa.ll", None, *[b.register(0)] * 2)
    _load(b, 0, x)
    if kind is I8:
        weights, mask = b.make("copy", weights), b.register(_UPPER_BYTES)
        _load(b, 1, x)
        b.put("loop", None, turns, detail=count // 4)
        word = b.make("l32i", weights, 0)
        b.plus(weights, 4, weights)
        even, odd = b.make("and", b.make("slli", word, 8), mask), b.make("and", word, mask)
        b.put("mac", None, even, detail=Mac(_LOW_LOW, 0))
        b.put("mac", x, x, odd, detail=Mac(_HIGH_LOW, 0, load=0))
        b.put("mac", None, even, detail=Mac(_LOW_HIGH, 1))
        b.put("mac", x, x, odd, detail=Mac(_HIGH_HIGH, 1, load=1))
    else:  # x goes through m0 and m1, the weights through m2 and m3
        _load(b, 2, weights := b.plus(weights, -4))
        _load(b, 1, x)
        b.put("loop", None, turns, detail=count // 4)
        for m in (0, 1):
            b.put("mac", weights, weights, detail=Mac(_LOW_LOW, m, 2 + m, load=3 - m))
            b.put("mac", x, x, detail=Mac(_HIGH_HIGH, m, 2 + m, load=m))
    b.put("next", None)
    b.put("ssai", None, 8)
    b.put("src", op.outs[0], b.make("rsr.acchi"), b.make("rsr.acclo"))


def _load(b: Builder, m: int, pointer: Value) -> None:
    b.put("mac", pointer, pointer, detail=Mac(load=m))
