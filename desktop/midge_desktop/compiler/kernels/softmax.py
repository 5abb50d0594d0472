"""TensorFlow Lite's int8 softmax, and picking the winner. `midge.integer` defines the rounding."""

from midge.integer import tables
from midge.integer.fixed_point import ONE
from midge.integer.parameters import LOWEST

from ..language import I8, I32, Function, Value
from ..program import Buffer, Step, Tensor
from .requantize import clamped, fixed_product
from .site import Site

_NEWTON_STEPS = 3


def integer_softmax(site: Site) -> Step:
    count = site.output.shape[-1]
    k = Step("softmax", site.output.count // count)
    table = k.constant(tables.softmax_exponentials(*site.layer.input_quants).astype("<i4"))
    with k.each_unit() as row:
        start, out = k.at(site.source) + row * count, k.var(k.at(site.output) + row * count)
        x, largest, total = k.var(start), k.var(LOWEST), k.var(0)
        with k.loop(count):
            largest.set(k.max(largest, *k.take(I8, x)))

        def exponential() -> Value:
            return k.load(I32, table, largest - k.take(I8, x)[0] << 2)

        x.set(start)
        with k.loop(count):
            total += _halves_up(exponential(), tables.SUM_BITS - 1)
        spare_bits = k.leading_zeros(total)
        inverse = _reciprocal(k, total << spare_bits)
        shift = k.min(34 - spare_bits, 31)
        x.set(start)
        with k.loop(count):
            share = _halves_up(fixed_product(k, inverse, exponential()), shift)
            k.put(I8, out, clamped(k, share + LOWEST))
    k.may_overlap(site.output, site.source)
    return k


def _halves_up(x: Value, bits: Value | int) -> Value:
    """x / 2^(bits + 1), rounded, without overflow."""
    return ((x >> bits) + 1) >> 1


def _reciprocal(k: Function, x: Value) -> Value:
    """1 / x in Q0, for an unsigned x from 1 to 2 in Q1."""
    half = x.unsigned_shift(1)
    slope, intercept = (round(number / 17 * 2**29) for number in (-32, 48))
    estimate = k.var(fixed_product(k, k.value(slope), half) + intercept)
    with k.loop(_NEWTON_STEPS):
        error = (1 << 29) - fixed_product(k, estimate, half)
        estimate += fixed_product(k, error, estimate) << 2
    return k.select(estimate >= 1 << 30, ONE, estimate << 1)


def argmax(scores: Tensor, winner: Buffer) -> Step:
    """The first of the highest scores, or whether a single score reaches one half."""
    k = Step("argmax")
    cursor, kind = k.var(k.at(scores)), scores.kind
    best, index = k.var(*k.take(kind, cursor)), k.var(0)
    if scores.count == 1:
        quant = scores.quant
        real = k.to_float(best - quant.zero_point) * quant.scale if quant else best
        index.set(k.select(real >= 0.5, 1, 0))
    position = k.var(0)
    with k.loop(scores.count - 1):
        position += 1
        (score,) = k.take(kind, cursor)
        with k.when(score > best):
            best.set(score)
            index.set(position)
    k.store(I32, k.at(winner), index)
    return k
