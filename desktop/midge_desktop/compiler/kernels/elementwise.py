"""Layers that treat each value on its own: activations, changes of format, sums and products."""

from collections.abc import Callable
from typing import Any

import numpy as np

from midge.integer import parameters, tables
from midge.integer.fixed_point import Rescale
from midge.integer.parameters import SUM_HEADROOM

from ..language import F32, FLOAT, I8, I32, INT, Value
from ..language.values import float_bits
from ..program import Array, Choice, Step, Tensor
from . import maths
from .requantize import clamped, rescaled
from .site import Site
from .softmax import integer_softmax

_ALMOST_HALF = float_bits(0.5) - 1  # adding it and truncating rounds halves away from zero
_UNIT_VALUES = 1024
_KINDS = {"int8": I8, "int32": I32, "float32": F32}
Operation = Callable[..., Value]


def mapping(
    name: str, output: Tensor, operands: list[Tensor | Array], build: Callable[[Step], Operation]
) -> Choice:
    """output[i] = build(step)(a[i], b[i], ...), where a shorter operand repeats."""
    return [_mapping(name, output, operands, build, unroll) for unroll in (1, 4)]


def _mapping(
    name: str,
    output: Tensor,
    operands: list[Tensor | Array],
    build: Callable[[Step], Operation],
    unroll: int,
) -> Step:
    counts = [o.count if isinstance(o, Tensor) else o.size for o in operands]
    kinds = [o.kind if isinstance(o, Tensor) else _KINDS[o.dtype.name] for o in operands]
    period = min((count for count in counts if count > 1), default=output.count)
    if period == output.count:  # nothing repeats, so any divisor will do
        period = max(n for n in range(1, _UNIT_VALUES + 1) if output.count % n == 0)
        period = period if period >= 16 else output.count
    rows = output.count // period
    rows_per_unit = max(n for n in range(1, max(_UNIT_VALUES // period, 1) + 1) if rows % n == 0)
    k = Step(name, rows // rows_per_unit)
    operation = build(k)
    starts = [k.at(o) if isinstance(o, Tensor) else k.constant(o) for o in operands]
    scalars = {i: k.load(kinds[i], starts[i]) for i, count in enumerate(counts) if count == 1}
    with k.each_unit() as unit:
        first = unit * (rows_per_unit * period)
        out = k.var(k.at(output) + first * output.kind.size)
        cursors = {
            i: k.var(start + first * kinds[i].size if counts[i] == output.count else start)
            for i, start in enumerate(starts)
            if i not in scalars
        }
        with k.loop(rows_per_unit):
            for n in k.unrolled(period, unroll):
                values = {i: k.take(kinds[i], cursor, n) for i, cursor in cursors.items()}
                values |= {i: [scalar] * n for i, scalar in scalars.items()}
                columns = zip(*(values[i] for i in sorted(values)), strict=True)
                k.put(output.kind, out, *[operation(*column) for column in columns])
            for i, cursor in cursors.items():
                cursor -= period * kinds[i].size * (counts[i] != output.count)
    for operand in operands:
        if isinstance(operand, Tensor) and operand.count == output.count:
            k.may_overlap(output, operand, output.buffer.size - operand.buffer.size)
    return k


def activation_step(name: str, alpha: float, source: Tensor, output: Tensor) -> Step:
    k = Step(name)
    columns = output.shape[-1]
    maths.activate(k, name, alpha, k.at(source), k.at(output), (output.count // columns, columns))
    k.may_overlap(output, source)
    return k


def activation(site: Site) -> list[Choice]:
    layer = site.layer
    if not site.output.quant:
        return [[activation_step(layer.activation, layer.alpha, site.source, site.output)]]
    return [[integer_softmax(site)]] if layer.activation == "softmax" else _lookup(site)


def _lookup(site: Site) -> list[Choice]:
    layer = site.layer
    table = tables.activation_table(
        layer.activation, layer.input_quants[0], layer.quant, layer.alpha
    )

    def build(k: Step) -> Operation:
        middle = k.constant(table) + 128
        return lambda x: k.load(I8, middle, x)

    return [mapping(site.name, site.output, [site.source], build)]


def quantize(site: Site) -> list[Choice]:
    if site.source.quant:
        return _lookup(site)
    quant = site.layer.quant

    def operation(k: Step, x: Value) -> Value:
        steps = x / quant.scale
        nudge = k.reinterpret(k.reinterpret(steps, INT) & -(2**31) | _ALMOST_HALF, FLOAT)
        return clamped(k, k.saturate(k.truncate(steps + nudge), 16) + quant.zero_point)

    return _simple(site, [site.source], operation)


def dequantize(site: Site) -> list[Choice]:
    (quant,) = site.layer.input_quants
    return _simple(site, [site.source], lambda k, q: k.to_float(q - quant.zero_point) * quant.scale)


def normalization(site: Site) -> list[Choice]:
    weights = site.layer.weights
    mean, scale = np.broadcast_arrays(weights["mean"], weights["scale"])
    return _simple(site, [site.source, mean.copy(), scale.copy()], lambda k, x, a, b: (x - a) * b)


def binary(site: Site) -> list[Choice]:
    """Add, Subtract and Multiply."""
    layer = site.layer
    operands: list[Tensor | Array] = [*site.inputs, layer.weights.get("operand")][:2]
    if layer.quant:
        return _integer_binary(site, operands)
    inline = "linear" if layer.activation == "softmax" else layer.activation

    def operation(k: Step, a: Value, b: Value) -> Value:
        result = a * b if layer.type_name == "Multiply" else _sum(layer, a, b)
        return maths.activation(k, inline, layer.alpha, result)

    choices = _simple(site, operands, operation)
    if inline != layer.activation:
        choices.append([activation_step(layer.activation, layer.alpha, site.output, site.output)])
    return choices


def _sum(layer: Any, a: Value, b: Value) -> Value:
    if layer.type_name == "Add":
        return a + b
    return b - a if layer.reverse else a - b


def _integer_binary(site: Site, operands: list[Tensor | Array]) -> list[Choice]:
    layer = site.layer
    first, second = parameters.operand_quants(layer, layer.input_quants)
    limits = parameters.clamp_range(layer.activation, layer.quant)

    def finished(k: Step, total: Value, rescale: Rescale) -> Value:
        return clamped(k, rescaled(k, total, rescale, layer.quant.zero_point), limits)

    def product(k: Step, a: Value, b: Value) -> Value:
        total = (a - first.zero_point) * (b - second.zero_point)
        return finished(k, total, parameters.product_rescale(first, second, layer.quant))

    if layer.type_name == "Multiply":
        return _simple(site, operands, product)
    scales, constant = parameters.sum_rescales(first, second, layer.quant), operands[1]
    # Keras often exports a bias this way. A short constant is rescaled now, not for each pixel.
    is_ready = not isinstance(constant, Tensor) and constant.size < site.output.count
    if is_ready:
        steps = np.asarray(constant, np.int64) - second.zero_point
        operands = [operands[0], scales.second.apply(steps << SUM_HEADROOM).astype("<i4")]

    def total(k: Step, a: Value, b: Value) -> Value:
        a = _term(k, a - first.zero_point, scales.first)
        b = b if is_ready else _term(k, b - second.zero_point, scales.second)
        return finished(k, _sum(layer, a, b), scales.output)

    return _simple(site, operands, total)


def _term(k: Step, x: Value, rescale: Rescale) -> Value:
    if rescale == Rescale.of(0.5):  # as the term with the larger scale always is
        return x << SUM_HEADROOM - 1
    return rescaled(k, x << SUM_HEADROOM, rescale)


def _simple(site: Site, operands: list[Tensor | Array], operation: Operation) -> list[Choice]:
    return [mapping(site.name, site.output, operands, lambda k: lambda *x: operation(k, *x))]
