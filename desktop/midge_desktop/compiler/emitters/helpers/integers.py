"""Integer operations for cores that have no instruction for them."""

from functools import cache

from ...language import INT, Function


@cache
def divide() -> Function:
    """(a, b): a / b toward zero, one bit at a time. Dividing by zero gives zero."""
    k = Function("divide", INT, INT, returns=INT)
    a, b = k.parameters
    rest, divisor, quotient, bit = k.var(abs(a)), k.var(abs(b)), k.var(0), k.var(1)
    with k.when(b.equals(0)):
        k.leave(0)
    half = rest.unsigned_shift(1)
    with k.when(half.outside(divisor)), k.repeat_while(half.outside(divisor)):
        divisor.set(divisor << 1)
        bit.set(bit << 1)
    with k.repeat_while(bit.differs(0)):
        with k.when(rest.outside(divisor)):
            rest -= divisor
            quotient += bit
        divisor.set(divisor.unsigned_shift(1))
        bit.set(bit.unsigned_shift(1))
    k.leave(k.select(a ^ b < 0, -quotient, quotient))
    return k


@cache
def leading_zeros() -> Function:
    k = Function("leading_zeros", INT, returns=INT)
    x, count = k.var(k.parameters[0]), k.var(32)
    for bits in (16, 8, 4, 2, 1):
        with k.when((high := x.unsigned_shift(bits)).differs(0)):
            x.set(high)
            count -= bits
    k.leave(count - x)
    return k


@cache
def mul_high(rounded: bool = False) -> Function:
    """(a, b, addend), as `Function.mul_high`, from four products of 16-bit halves."""
    k = Function("mul_high", INT, INT, INT, returns=INT)
    a, b, addend = k.parameters
    a_low, a_high, b_low, b_high = a & 0xFFFF, a >> 16, b & 0xFFFF, b >> 16
    middle = a_high * b_low + (a_low * b_low).unsigned_shift(16)
    other = a_low * b_high + (middle & 0xFFFF)
    carried = ((other >> 15) + 1) >> 1 if rounded else other >> 16
    k.leave(addend + a_high * b_high + (middle >> 16) + carried)
    return k
