"""EMG features, window statistics and standardisation."""

from collections.abc import Callable
from typing import Any

from midge.signals.statistics import about_other_mean, statistics

from ...language import F32, INT, Function, Int, Value
from ...program import WORD, Choice
from ..site import Site
from .history import continued
from .sums import log
from .tallies import Piece, Tallies, Window

_AMPLITUDE, _STEP, _CROSSINGS, _TURNS = range(4)  # rows of sums
_LOW, _HIGH, _MEAN = range(3)


def emg_features(site: Site) -> list[Choice]:
    layer = site.layer
    signal, steps = continued(site.name, site.source, 2, stream=layer.has_state)
    plain = 2 + 2 * layer.counts  # rows, before the three that correlation needs
    rows = plain + 3 * layer.correlation
    tallies = Tallies(site.name, signal, layer.frames_in, layer.channels, rows)
    for piece in tallies.scan(6):
        total = piece.k.var(0.0)
        for x in piece.values():
            total += abs(x)
        piece.merge(_AMPLITUDE, total * (1 / layer.frames_in))
    for piece in tallies.scan(32):
        _steps(piece, layer)
    if layer.correlation:
        tallies.mean(plain)
        for piece in tallies.scan(16):
            _covariance(piece, plain, layer)
    for window in tallies.windows(layer.calls, site.output):
        features = window.means(plain, lambda read: [read(row) for row in range(plain)])
        if layer.log:
            features[:2] = [log(window.k, feature + layer.floor) for feature in features[:2]]
        if layer.correlation:
            features.append(_correlation(window, plain, layer))
        window.write(features)
    return [[step] for step in steps + tallies.steps]


def _steps(piece: Piece, layer: Any) -> None:
    """Comparisons are left in the sign bits of integers, which takes no flags and no branches."""
    k = piece.k
    last = k.var(k.load(F32, piece.x, -piece.stride))
    last_step = k.var(last - k.load(F32, piece.x, -2 * piece.stride))
    dead_band = piece.read(_AMPLITUDE) * layer.dead_band + layer.threshold
    below = k.reinterpret(dead_band, INT) - 1  # positive floats sort as their bits do
    was_large = k.var(below - k.reinterpret(abs(last_step), INT))
    total, crossings, turns = k.var(0.0), k.var(0), k.var(0)
    for x in piece.values(2):
        step = x - last
        size = abs(step)
        total += size
        if layer.counts:
            products = x * last, step * last_step
            large = below - k.reinterpret(size, INT)
            crossings += (_negative(k, products[0]) & large).unsigned_shift(31)
            turns += (_negative(k, products[1]) & (large | was_large)).unsigned_shift(31)
            was_large.set(large)
            last_step.set(step)
        last.set(x)
    sums = [total, k.to_float(crossings), k.to_float(turns)] if layer.counts else [total]
    for row, value in enumerate(sums, _STEP):
        piece.merge(row, value * (1 / layer.frames_in))


def _negative(k: Function, x: Value) -> Value:
    """Has its sign bit set if x < 0, which -0.0 is not."""
    bits = k.reinterpret(x, INT)
    return bits & bits - 1


def _to_neighbour(k: Function, channel: Int, channels: int) -> Int:
    """Bytes to the channel before, or from the first to the last."""
    if isinstance(channel, Value):
        return k.select(channel.equals(0), (channels - 1) * WORD, -WORD)
    return 0


def _covariance(piece: Piece, mean_row: int, layer: Any) -> None:
    k = piece.k
    shift = _to_neighbour(k, piece.channel, layer.channels)
    mean, other_mean = (
        piece.read(mean_row),
        k.load(F32, piece.sums + shift, mean_row * piece.stride),
    )
    other, variance, covariance = k.var(piece.x + shift), k.var(0.0), k.var(0.0)
    for x in piece.values(2):
        ours, theirs = x - mean, k.load(F32, other) - other_mean
        other += piece.stride
        variance += ours * ours
        covariance += ours * theirs
    piece.merge(mean_row + 1, variance * (1 / layer.frames_in))
    piece.merge(mean_row + 2, covariance * (1 / layer.frames_in))


def _correlation(window: Window, mean_row: int, layer: Any) -> Value:
    k = window.k
    shift = _to_neighbour(k, window.channel, layer.channels)
    mean, other_mean = window.mean(mean_row), window.mean(mean_row, shift)

    def terms(read: Callable[..., Value]) -> list[Value]:
        ours, theirs = read(mean_row) - mean, read(mean_row, shift) - other_mean
        return [
            ours * theirs + read(mean_row + 2),
            ours * ours + read(mean_row + 1),
            theirs * theirs + read(mean_row + 1, shift),
        ]

    covariance, *variances = window.means(3, terms)
    ours, theirs = (k.sqrt(variance + layer.floor**2 / 2) for variance in variances)
    return covariance / ours / theirs


def window_statistics(site: Site) -> list[Choice]:
    layer, highest = site.layer, site.layer.highest_moment
    tallies = Tallies(site.name, site.source, layer.frames_in, layer.channels, _MEAN + highest)
    for piece in tallies.scan(14):
        k = piece.k
        low, high = k.var(k.load(F32, piece.x)), k.var(k.load(F32, piece.x))
        for x in piece.values(2):
            low.set(k.min(low, x))
            high.set(k.max(high, x))
        piece.merge(_LOW, low, k.min)
        piece.merge(_HIGH, high, k.max)
    tallies.mean(_MEAN)
    tallies.moments(_MEAN, highest)
    for window in tallies.windows(layer.calls, site.output):
        values = _statistics(window, highest)
        window.write([values[name] for name in layer.statistics])
    return [[step] for step in tallies.steps]


def _statistics(window: Window, highest: int) -> dict[str, Value]:
    k, mean = window.k, window.mean(_MEAN)
    low, high = k.var(window.oldest(_LOW)), k.var(window.oldest(_HIGH))
    for read in window.calls():
        low.set(k.min(low, read(_LOW)))
        high.set(k.max(high, read(_HIGH)))

    def terms(read: Callable[..., Value]) -> list[Value]:
        own = [read(_MEAN + power) for power in range(1, highest)]
        return about_other_mean(own, read(_MEAN) - mean)

    return statistics(low, high, mean, window.means(highest - 1, terms), k.sqrt, k.max)


def standardize(site: Site) -> list[Choice]:
    channels = site.layer.channels
    tallies = Tallies(site.name, site.source, site.source.count // channels, channels, 2)
    tallies.mean(0)
    tallies.moments(0, 2)
    for piece in tallies.scan(9):
        k = piece.k
        mean, scale = piece.read(0), 1.0 / k.sqrt(piece.read(1) + site.layer.epsilon)
        y = k.var(k.at(site.output) + (piece.first * piece.stride + piece.channel * WORD))
        for x in piece.values():
            k.store(F32, y, (x - mean) * scale)
            y += piece.stride
    if channels == 1:
        tallies.steps[-1].may_overlap(site.output, site.source)
    return [[step] for step in tallies.steps]
