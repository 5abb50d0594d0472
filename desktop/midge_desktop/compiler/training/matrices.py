"""Products with float32 matrices that are stored row by row, as the model file has them.

Values move in runs, which a Cortex-M4 loads at about a cycle each instead of two. Neighbouring
operations are independent, as a result that is used at once costs a cycle more. Rows whose
factor is zero are skipped: after a ReLU that is half of them, and after a max pool most.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..kernels import maths
from ..language import F32, FLOAT, I32, Function, Operand, Value, Var
from ..targets import Target

Shape = tuple[int, int]  # rows, columns
_ROWS_AT_ONCE = 4
_UNIT_PRODUCTS = 4096


def run_length(target: Target) -> int:
    """Three runs fit in the registers, with room for some sums."""
    return max(target.float_registers // 4, 1)


def unit_share(count: int, cost: int, least: int = 8) -> int:
    """How many of `count` items, at `cost` products each, make one of a step's equal units."""
    most = min(max(_UNIT_PRODUCTS // cost, least), count)
    return next(n for n in range(most, 0, -1) if count % n == 0)


def multiply(
    k: Function,
    target: Target,
    shape: Shape,
    matrix: Value,
    x: Value,
    result: Value,
    bias: Value | None = None,
    clamp: str = "linear",
) -> None:
    """result = clamp(matrix @ x + bias)"""
    rows, columns = shape
    length = run_length(target)
    row, out, biases = k.var(matrix), k.var(result), bias and k.var(bias)
    for count in k.unrolled(rows, min(_ROWS_AT_ONCE, length)):
        starts: Sequence[Operand] = k.take(F32, biases, count) if biases else [0.0] * count
        sums, inputs = [k.var(start) for start in starts], k.var(x)
        cursors = [*(k.var(row + 4 * columns * i) for i in range(count - 1)), row]
        row += 4 * columns * (count - 1)
        for n in k.unrolled(columns, length):
            values = k.take(F32, inputs, n)
            for first in range(0, count, 2):
                pair = [k.take(F32, cursor, n) for cursor in cursors[first : first + 2]]
                for value, *weights in zip(values, *pair, strict=True):
                    _add(sums[first : first + 2], [weight * value for weight in weights])
        for index, total in enumerate(sums):
            maths.store_clamped(k, clamp, out, total, 4 * index)
        out += 4 * count


def multiply_transposed(
    k: Function, target: Target, shape: Shape, pitch: int, matrix: Value, y: Value, result: Value
) -> None:
    """result = y @ matrix, whose rows start `pitch` values apart."""
    rows, columns = shape
    corner, out = k.var(matrix), k.var(result)
    for n in k.unrolled(columns, _even_run(columns, target.float_registers // 2 - 2)):
        zero = k.value(0.0)
        sums, row = [k.var(zero) for _ in range(n)], k.var(corner)
        with _nonzero_factors(k, y, rows, row, 4 * pitch) as factor:
            _add(sums, [weight * factor for weight in k.load_many(F32, row, n)])
        k.put(F32, out, *sums)
        corner += 4 * n


def add_outer(
    k: Function, target: Target, shape: Shape, matrix: Value, y: Value, x: Value, gain: Operand = 1
) -> None:
    """matrix += gain * outer(y, x)"""
    rows, columns = shape
    length, row = run_length(target), k.var(matrix)
    held = k.load_many(F32, x, columns) if columns <= 2 * length else []
    with _nonzero_factors(k, y, rows, row, 4 * columns) as factor:
        factor = factor * gain
        if held:
            cursor = k.var(row)
            for first in range(0, columns, length):
                _add_run(k, cursor, held[first : first + length], factor)
        else:
            add_scaled(k, target, columns, row, x, factor)


def add_scaled(
    k: Function, target: Target, count: int, result: Value, x: Value, gain: Operand = 1
) -> None:
    """result += gain * x"""
    cursor, inputs = k.var(result), k.var(x)
    for n in k.unrolled(count, _even_run(count, target.float_registers // 2)):
        values = k.take(F32, inputs, n)
        for first in range(0, n, run_length(target)):
            _add_run(k, cursor, values[first : first + run_length(target)], gain)


def sum_of_squares(k: Function, target: Target, count: int, values: Value) -> Value:
    cursor, sums = k.var(values), [k.var(0.0), k.var(0.0)]
    for n in k.unrolled(count, 2 * run_length(target)):
        for index, square in enumerate([value * value for value in k.take(F32, cursor, n)]):
            sums[index % 2] += square
    return sums[0] + sums[1]


def _even_run(count: int, most: int) -> int:
    runs = -(-count // max(most, 1))
    return -(-count // runs)


def _add(sums: Sequence[Var], terms: Sequence[Value]) -> None:
    for total, term in zip(sums, terms, strict=True):
        total += term


def _add_run(k: Function, cursor: Var, values: Sequence[Value], gain: Operand) -> None:
    old, new = k.load_many(F32, cursor, len(values)), []
    for first in range(0, len(values), 2):
        terms = [value * gain for value in values[first : first + 2]]
        new += [a + b for a, b in zip(old[first : first + 2], terms, strict=True)]
    k.put(F32, cursor, *new)


@contextmanager
def _nonzero_factors(k: Function, y: Value, count: int, row: Var, pitch: int) -> Iterator[Value]:
    """A loop over `y` that leaves out its zeros, and moves `row` by `pitch` bytes for each."""
    cursor = k.var(y)
    with k.loop(count):
        (bits,) = k.take(I32, cursor)
        with k.when((bits << 1).differs(0)):
            yield k.reinterpret(bits, FLOAT)
        row += pitch
