"""Float division and square root for cores that can divide integers: many bits at a time.

The results are those of `floats`, to which anything but normal numbers is passed on. Neither
result can lie halfway between two floats, so one further bit is enough to round it.
"""

from functools import cache

from ...language import INT, Function, Value
from . import floats

_DIGIT_BITS = 12


@cache
def divide() -> Function:
    k = Function("quick_float_divide", INT, INT, returns=INT)
    a, b = k.parameters
    upper, lower = _exponent(a) - 1, _exponent(b) - 1
    exponent = k.var(upper - lower + 125)  # one too few, and two if the quotient is below 1
    with k.when(upper.within(254)), k.when(lower.within(254)), k.when(exponent.within(253)):
        rest, divisor = k.var(_significand(a)), _significand(b)
        with k.when(rest < divisor):
            rest += rest
        with k.otherwise():
            exponent += 1
        # A digit is never too large, and less than 9/8 too small: `rest` stays below 2^25.
        rough, digits = (divisor >> 7) + 1, []
        for _ in range(2):
            digits.append((rest << _DIGIT_BITS - 7) / rough)
            rest.set((rest << _DIGIT_BITS) - digits[-1] * divisor)
        quotient = (digits[0] << _DIGIT_BITS) + digits[1] + 1 + ((rest - divisor) >> 31)
        k.leave((exponent << 23) + ((quotient + 1) >> 1) | (a ^ b) & -(2**31))
    k.leave(k.call(floats.divide(), a, b))
    return k


@cache
def square_root() -> Function:
    k = Function("quick_float_square_root", INT, returns=INT)
    (a,) = k.parameters
    exponent = a.unsigned_shift(23)
    with k.when((exponent - 1).within(254)):
        square = _significand(a) << 6 - (exponent & 1)  # from 2^28 up to 2^30
        rough = (square >> 16) + 14000  # within 11%; two of Newton's steps leave it within 1
        for _ in range(2):
            rough = (rough + square / rough) >> 1
        rough = rough - 1  # now never too large, so that the next division rounds down
        root = (rough << 10) + ((square - rough * rough) << 9) / rough
        rest = (square << 20) - root * root  # both wrap, but their difference is small
        root = root + (rest >> 31) - ((root + root - rest) >> 31)
        k.leave(((exponent + 125) >> 1 << 23) + ((root + 1) >> 1))
    k.leave(k.call(floats.square_root(), a))
    return k


def _exponent(x: Value) -> Value:
    return x.unsigned_shift(23) & 255


def _significand(x: Value) -> Value:
    return x & (1 << 23) - 1 | 1 << 23
