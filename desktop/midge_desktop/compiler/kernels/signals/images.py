"""Cropping and resizing."""

import math
from collections.abc import Sequence

import numpy as np

from ...language import F32, I32
from ...program import WORD, Array, Choice, Step, Tensor
from ..moving import Axis, copy
from ..site import Site
from .units import Pieces


def crop(site: Site) -> list[Choice]:
    layer, (height, width) = site.layer, site.output.shape[:2]
    line, kept = site.source.count // site.source.shape[0], width * layer.channels
    pieces = Pieces(site.name, 1, height, 4 * kept)
    k = pieces.step
    for _, first, count in pieces:
        start = (first + layer.top) * line + layer.left * layer.channels
        x, y = k.at(site.source) + start * WORD, k.at(site.output) + first * (kept * WORD)
        copy(k, x, y, 0, [Axis(count, line * WORD, kept * WORD), Axis(kept, WORD, WORD)], F32)
    k.may_overlap(site.output, site.source)
    return [[k]]


def resizing(site: Site) -> list[Choice]:
    """Down the picture, then across."""
    between = Tensor.new((site.output.shape[0], *site.source.shape[1:]))
    return [
        [_along(site.name, 0, site.source, between, site.layer.spans(0))],
        [_along(site.name, 1, between, site.output, site.layer.spans(1))],
    ]


def _along(
    name: str, axis: int, source: Tensor, result: Tensor, spans: Sequence[tuple[int, Array]]
) -> Step:
    """Every span is padded to the longest, and its weights stay in registers."""
    old, inner = source.shape[axis], math.prod(source.shape[axis + 1 :])
    taps, stride = max(weights.size for _, weights in spans), inner * WORD
    table = np.zeros((len(spans), 1 + taps), np.float32)
    for row, (first, weights) in zip(table, spans, strict=True):
        start = min(first, old - taps)
        row[:1].view(np.int32)[:] = start * stride
        row[1 + first - start :][: weights.size] = weights
    # Down the picture, a piece is some values of one line. Across it, some lines of one column.
    total, run = (source.shape[0], inner) if axis else (inner, 1)
    steps = (old * stride, len(spans) * stride) if axis else (WORD, WORD)
    pieces = Pieces(name, len(spans), total, run * (8 + 6 * taps))
    k = pieces.step
    rows = k.constant(table)
    for index, begin, count in pieces:
        entry = rows + index * table[0].nbytes
        factors = [k.load(F32, entry, (1 + tap) * WORD) for tap in range(taps)]
        x = k.var(k.at(source) + (k.load(I32, entry) + begin * steps[0]))
        y = k.var(k.at(result) + (index * stride + begin * steps[1]))
        with k.loop(count):
            with k.loop(run):
                terms = (k.load(F32, x, tap * stride) * w for tap, w in enumerate(factors))
                k.put(F32, y, sum(terms, next(terms)))
                x += WORD
            x += steps[0] - run * WORD
            y += steps[1] - run * WORD
    if axis == 0 and all(table[:, 0].view(np.int32) >= np.arange(len(spans)) * stride):
        k.may_overlap(result, source)  # no line is written before it has been read
    return k
