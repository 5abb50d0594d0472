"""The vector kernels, and the checks between numpy's arrays and their raw pointers.

An image's patches, a transposed matrix and a pooling window are all read through two tables of
offsets: element (i, j) is `values[rows[i] + columns[j]]`. No kernel is specific to a shape,
and nothing is copied.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from midge_desktop.acceleration.jit import FLOAT, INT, POINTER, Kernel, vector_registers

Floats = NDArray[np.float32]

_MOST_ROWS = 10  # each takes a general register for its address


@dataclass(frozen=True)
class Gather:
    rows: NDArray[np.int64]
    columns: NDArray[np.int64]

    @cached_property
    def transposed(self) -> "Gather":
        return Gather(self.columns, self.rows)

    @cached_property
    def arguments(self) -> tuple[int, int, int, int]:
        assert self.rows.dtype == self.columns.dtype == np.int64
        assert self.rows.min() + self.columns.min() >= 0
        return self.rows.ctypes.data, len(self.rows), self.columns.ctypes.data, len(self.columns)

    @cached_property
    def last(self) -> int:
        return int(self.rows.max() + self.columns.max())


_GATHER = (POINTER, INT, POINTER, INT)


def product(
    a: Floats, gather: Gather, b: Floats, bias: Any = None, out: Any = None, *, apart: bool = False
) -> Floats:
    """The gathered matrix times `b`, plus a row of biases.

    With `apart`, channels do not mix: column c of `b` meets the values c places further on in `a`.
    """
    a, b = np.ascontiguousarray(a), np.ascontiguousarray(b)
    count, width = len(gather.rows), b.shape[1]
    out = np.empty((count, width), np.float32) if out is None else out
    bias = np.zeros(width, np.float32) if bias is None else bias
    registers, lanes = vector_registers()
    _product(_width(width, lanes * registers // 8), _MOST_ROWS if count > 1 else 1, apart)(
        _address(a, gather.last + (width if apart else 1)),
        *gather.arguments,
        _address(b, len(gather.columns) * width),
        width,
        _address(bias, width),
        _address(out, count * width),
    )
    return out  # type: ignore[no-any-return]


@cache
def _product(width: int, most_rows: int, apart: bool) -> Callable[..., None]:
    k = Kernel(width, POINTER, *_GATHER, POINTER, INT, POINTER, POINTER)
    a, rows, row_count, columns, depth, b, b_width, bias, out = k.parameters
    registers, lanes = vector_registers()
    block = min(most_rows, (registers - 2) // max(width // lanes, 1) - 1)
    with k.across(b_width) as column, k.loop(row_count, block) as first:
        # A block that runs past the last row computes that row again.
        last = k.sub(row_count, INT(1))
        numbers = [k.smaller(k.add(first, INT(i)), last) for i in range(block)]
        starts = [k.at(a, k.entry(rows, number)) for number in numbers]
        sums = [k.variable(k.read(bias, column)) for _ in numbers]
        with k.loop(depth) as term:
            offset = k.entry(columns, term)
            factor = k.read(k.at(b, column), k.mul(term, b_width))
            for start, total in zip(starts, sums, strict=True):
                place = k.at(start, offset)
                value = k.read(place, column) if apart else k.splat(k.load(place, typ=FLOAT))
                k.store(k.intrinsic("fmuladd", value, factor, k.load(total)), total)
        for number, total in zip(numbers, sums, strict=True):
            k.write(k.load(total), k.at(out, column), k.mul(number, b_width))
    return k.compile()


def extremes(image: Floats, gather: Gather, channels: int, relation: str) -> Floats:
    """For each row and channel, the largest (">") or smallest ("<") of the gathered pixels."""
    y = np.empty((len(gather.rows), channels), np.float32)
    kernel = _extremes(_width(channels, vector_registers()[1]), relation)
    kernel(_address(image, gather.last + channels), *gather.arguments, channels, _address(y))
    return y


@cache
def _extremes(width: int, relation: str) -> Callable[..., None]:
    k = Kernel(width, POINTER, *_GATHER, INT, POINTER)
    image, rows, row_count, taps, tap_count, channels, y = k.parameters
    with k.loop(row_count) as row, k.across(channels) as channel:
        corner = k.at(image, k.add(k.entry(rows, row), channel))
        best = k.variable(k.read(corner, k.entry(taps, INT(0))))
        with k.loop(tap_count) as tap:
            old, new = k.load(best), k.read(corner, k.entry(taps, tap))
            wins = k.or_(k.fcmp_ordered(relation, new, old), k.fcmp_unordered("uno", new, new))
            k.store(k.select(wins, new, old), best)
        k.write(k.load(best), k.at(y, channel), k.mul(row, channels))
    return k.compile()


def route(image: Floats, gather: Gather, y: Floats, dy: Floats) -> Floats:
    """The gradient of `extremes`: each value of dy goes to the first pixel that equals y."""
    dy = np.ascontiguousarray(dy)
    dx, channels = np.zeros(image.shape, np.float32), y.shape[1]
    # This adds in place, so vectors must not overlap: their width divides the channels.
    _route(min(channels & -channels, vector_registers()[1]))(
        _address(image, gather.last + channels),
        *gather.arguments,
        channels,
        _address(y, len(gather.rows) * channels),
        _address(dy, y.size),
        _address(dx),
    )
    return dx


@cache
def _route(width: int) -> Callable[..., None]:
    k = Kernel(width, POINTER, *_GATHER, INT, POINTER, POINTER, POINTER)
    image, rows, row_count, taps, tap_count, channels, y, dy, dx = k.parameters
    with k.loop(row_count) as row, k.across(channels) as channel:
        corner, output = k.add(k.entry(rows, row), channel), k.add(k.mul(row, channels), channel)
        best, left = k.read(y, output), k.variable(k.read(dy, output))
        with k.loop(tap_count) as tap:
            pixel = k.add(corner, k.entry(taps, tap))
            wins = k.fcmp_ordered("==", k.read(image, pixel), best)
            share = k.select(wins, k.load(left), k.vector(None))
            k.write(k.fadd(k.read(dx, pixel), share), dx, pixel)
            k.store(k.fsub(k.load(left), share), left)
    return k.compile()


def adam(gradient: Floats, first: Floats, second: Floats, *coefficients: float) -> None:
    """`Adam.step` in one pass over flat arrays."""
    lanes = vector_registers()[1]
    addresses = [_address(array, gradient.size) for array in (gradient, first, second)]
    rest = gradient.size % lanes
    for width, start, count in ((1, 0, rest), (lanes, rest, gradient.size - rest)):
        if count:
            _adam(width)(*(address + 4 * start for address in addresses), count, *coefficients)


@cache
def _adam(width: int) -> Callable[..., None]:
    k = Kernel(width, POINTER, POINTER, POINTER, INT, FLOAT, FLOAT, FLOAT, FLOAT)
    gradient, first, second, count = k.parameters[:4]
    beta_1, beta_2, epsilon, gain = map(k.splat, k.parameters[4:])
    with k.loop(count, width) as index:
        g = k.read(gradient, index)
        m = k.intrinsic("fmuladd", k.read(first, index), beta_1, g)
        v = k.intrinsic("fmuladd", k.read(second, index), beta_2, k.fmul(g, g))
        k.write(m, first, index)
        k.write(v, second, index)
        k.write(k.fdiv(k.fmul(m, gain), k.fadd(k.intrinsic("sqrt", v), epsilon)), gradient, index)
    return k.compile()


def _width(columns: int, most: int) -> int:
    """The largest power of two within both."""
    return 1 << (min(columns, most).bit_length() - 1)


def _address(array: Floats, size: int = 0) -> int:
    if array.dtype != np.float32 or not array.flags.c_contiguous or array.size < size:
        raise TypeError(f"a kernel needs {size} dense float32 values")
    return array.ctypes.data
