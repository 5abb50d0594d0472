"""Sigmoid and tanh from a table, for cores on which a float multiplication is a long routine.

Two float additions, to and from fixed point, are all the float arithmetic that they take.
"""

import numpy as np

from ..language import FLOAT, I16, INT, Function, Value
from ..language.values import float_bits
from ..program import Step

# tanh in Q15 at steps of 1/16, from 0 to 4; the last entry is there to be multiplied by zero.
_TABLE = np.rint(np.tanh(np.arange(66) / 16) * 2**15).astype("<i2").tobytes()


def sigmoid(k: Function, x: Value) -> Value:
    """Within 0.0004."""
    return _tanh_of_share(k, x, 2, 0.5)


def tanh(k: Function, x: Value) -> Value:
    """Within 0.0008."""
    return _tanh_of_share(k, x, 1, 0.0)


def _tanh_of_share(k: Function, x: Value, n: int, middle: float) -> Value:
    """middle + tanh(x / n) / n."""
    assert isinstance(k, Step)
    known = k.block.data.find(_TABLE)
    table = k.constant(_TABLE) if known < 0 else k.weights + known
    bits = k.reinterpret(x, INT)
    distance = k.reinterpret(k.min(bits & 0x7FFF_FFFF, float_bits(4.0 * n)), FLOAT)
    place = k.reinterpret(distance + 2.0**11 * n, INT) & 0x7FFF  # x / n in Q12
    below, above = k.load_many(I16, table, 2, place >> 8 << 1)
    rise = k.sign_extend(above - below, 16) * (place & 0xFF) >> 8
    height = k.sign_extend(below + rise, 16)
    grid = 1.5 * 2**8 / n  # whose last bit is worth 2^-15 / n
    result = k.sign_extend(k.select(bits < 0, -height, height), 16) + float_bits(grid)
    return k.reinterpret(result, FLOAT) - (grid - middle)
