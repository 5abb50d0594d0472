"""Filters and framing."""

from collections.abc import Sequence

import numpy as np

from ...language import F32, I32, Operand, Value, Var
from ...program import WORD, Buffer, Choice
from ..site import Site
from .history import continued
from .sums import add_products, strided
from .units import Pieces


def biquad(site: Site) -> list[Choice]:
    """One pass takes a channel through every section, with the state in registers."""
    layer, stride = site.layer, site.layer.channels * WORD
    gain, sections = _with_gain_apart(layer.weights["sections"].tolist())
    record = WORD * (2 + 2 * len(sections))  # a channel's delays, first value and "has started"
    states = Buffer(record * layer.channels, persistent=layer.stream)
    pieces = Pieces(site.name, layer.channels, layer.frames_in, 12 + 10 * len(sections))
    k, delays_size = pieces.step, record - 2 * WORD
    for channel, first, count in pieces:
        start, state = first * stride + channel * WORD, k.at(states) + channel * record
        x, y = k.var(k.at(site.source) + start), k.var(k.at(site.output) + start)
        with k.when(k.load(I32, state, record - WORD).equals(0) if layer.stream else first < 1):
            k.store_many(I32, state, [0] * 2 * len(sections) + [k.load(I32, x), 1])
        delays = [k.var(k.load(F32, state, offset)) for offset in range(0, delays_size, WORD)]
        origin = k.load(F32, state, delays_size)
        settled = origin * layer.steady_gain
        with k.loop(count):
            value = (strided(k, x, 1, stride)[0] - origin) * gain
            for index, section in enumerate(sections):
                value = _section(value, section, *delays[2 * index : 2 * index + 2])
            k.store(F32, y, value + settled if layer.steady_gain else value)
            y += stride
        for index, delay in enumerate(delays):
            k.store(F32, state, delay, index * WORD)
    return [[k]]


def _with_gain_apart(rows: list[list[float]]) -> tuple[float, list[list[float]]]:
    """Numerators that start with 1 mostly end with 1 or -1 too, which saves two products."""
    gain, sections = 1.0, []
    for row in rows:
        factor = row[0] if 1e-12 < abs(gain * row[0]) < 1e12 else 1.0
        gain *= factor
        sections.append([b / factor for b in row[:3]] + row[4:])
    return gain, sections


def _section(x: Value, coefficients: Sequence[float], near: Var, far: Var) -> Value:
    """Transposed direct form II."""
    b0, b1, b2, a1, a2 = coefficients
    k, y = x.function, x * b0 + near
    ahead: Operand = far + x * b1 if b1 else far
    first, second = y * a1, y * -a2
    near.set(k.binary("sub", ahead, first))
    far.set(second - x if b2 == -1 else second + x * b2 if b2 else second)
    return y


def moving_average(site: Site) -> list[Choice]:
    """A running sum, which each unit starts afresh so that rounding cannot build up."""
    layer, stride = site.layer, site.layer.channels * WORD
    signal, steps = continued(site.name, site.source, layer.length - 1, stream=layer.stream)
    pieces = Pieces(site.name, layer.channels, layer.frames_in, 24)
    k = pieces.step
    for channel, first, count in pieces:
        start = first * stride + channel * WORD
        entering, leaving = k.var(k.at(signal) + start), k.var(k.at(signal) + start)
        y, total = k.var(k.at(site.output) + start), k.var(0.0)
        for n in k.unrolled(layer.length - 1, 4):
            for value in strided(k, entering, n, stride):
                total += value
        with k.loop(count):
            total += strided(k, entering, 1, stride)[0]
            k.store(F32, y, total * (1 / layer.length))
            total -= strided(k, leaving, 1, stride)[0]
            y += stride
    return [[step] for step in (*steps, k)]


def decimate(site: Site) -> list[Choice]:
    layer, stride = site.layer, site.layer.channels * WORD
    signal, steps = continued(site.name, site.source, layer.length - 1, stream=layer.stream)
    pieces = Pieces(site.name, layer.channels, site.output.shape[0], 6 * layer.length)
    k = pieces.step
    taps = k.constant(layer.taps().astype(np.float32))
    for channel, first, count in pieces:
        x = k.var(k.at(signal) + (first * (layer.factor * stride) + channel * WORD))
        y = k.var(k.at(site.output) + (first * stride + channel * WORD))
        with k.loop(count):
            total, weights = k.var(0.0), k.var(taps)
            for n in k.unrolled(layer.length, site.target.float_registers // 3):
                add_products(total, strided(k, x, n, stride), k.take(F32, weights, n))
            k.store(F32, y, total)
            x -= (layer.length - layer.factor) * stride
            y += stride
    return [[step] for step in (*steps, k)]


def frame(site: Site) -> list[Choice]:
    _, steps = continued(
        site.name, site.source, site.layer.lookback, zeros=True, result=site.output
    )
    return [[step] for step in steps]
