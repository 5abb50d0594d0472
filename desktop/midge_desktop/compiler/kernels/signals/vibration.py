"""The vibration fingerprint. All three transforms run in the buffer that gathers the frames."""

import math
from itertools import pairwise

import numpy as np

from midge.signals.vibration import FLOOR

from ...language import F32, I32, U16, Value
from ...program import WORD, Buffer, Choice, Step, Tensor
from ..site import Site
from . import fourier
from .fourier import PAIR, Complex, Place
from .history import Move, moving
from .sums import log, strided
from .units import Phase, Pieces, Turn, phased

_FILLED, _SLOT = 0, WORD  # offsets of the frames gathered, and of the newest row of energies
_PART_BINS = 1024


def fingerprint(site: Site) -> list[Choice]:
    return [[step] for step in _Fingerprint(site).steps()]


class _Fingerprint:
    def __init__(self, site: Site) -> None:
        self.site, self.layer = site, site.layer
        layer, channels = site.layer, site.layer.channels
        self.points: int = layer.size // 2
        self.row: int = layer.band_count * WORD  # bytes of a channel's energies
        self.counters = Buffer(2 * WORD, persistent=True)
        self.stretches = Buffer(channels * (self.points + 1) * PAIR, persistent=True)
        self.energies = Buffer(channels * layer.frames * self.row, persistent=True)
        self.levels = Tensor.new(site.output.shape, persistent=True)

    def steps(self) -> list[Step]:
        name, work, points = self.site.name, self._work, self.points
        bands, envelope_bands, carrier = self.layer.edges()
        transform = fourier.transform(work, points)
        phases = [
            self._taper(),
            *transform,
            *self._energies(points, bands, 0),
            self._keep_only(*carrier),
            # A forward transform gives the envelope backwards, which has the same spectrum.
            *transform,
            self._magnitudes(),
            *fourier.transform(work, points // 2),
            *self._energies(points // 2, envelope_bands, len(bands) - 1),
            self._levels(0, len(bands) - 1),
            self._levels(len(bands) - 1, len(envelope_bands) - 1),
        ]
        analysis = phased(
            name,
            self.layer.channels,
            phases,
            together=False,
            unless=lambda k: k.load(I32, k.at(self.counters), _FILLED).differs(0),
        )
        deliver = moving(Step(name), [Move(self.levels, 0, self.site.output, 0, self.levels.count)])
        return [self._gather(), self._count(), analysis, *deliver]

    def _work(self, turn: Turn) -> Value:
        return turn.k.at(self.stretches) + turn.lane * ((self.points + 1) * PAIR)

    def _gather(self) -> Step:
        """Less the stretch's first value, which waits in the spare place at its end."""
        layer, stride = self.layer, self.layer.channels * WORD
        pieces = Pieces(self.site.name, layer.channels, layer.frames_in, 6)
        k = pieces.step
        for channel, first, count in pieces:
            x = k.var(k.at(self.site.source) + (first * stride + channel * WORD))
            work = self._work(Turn(k, channel, 0))
            filled = k.load(I32, k.at(self.counters), _FILLED) + first
            with k.when(filled.equals(0)):
                k.store(F32, work, k.load(F32, x), self.points * PAIR)
            origin, y = k.load(F32, work, self.points * PAIR), k.var(work + filled * WORD)
            for n in k.unrolled(count, 4):
                k.put(F32, y, *[value - origin for value in strided(k, x, n, stride)])
        return k

    def _count(self) -> Step:
        k = Step(self.site.name)
        counters = k.at(self.counters)
        filled = k.load(I32, counters, _FILLED) + self.layer.frames_in & self.layer.size - 1
        k.store(I32, counters, filled, _FILLED)
        with k.when(filled.equals(0)):
            slot = k.load(I32, counters, _SLOT) + 1
            k.store(I32, counters, k.select(slot < self.layer.frames, slot, 0), _SLOT)
        return k

    def _taper(self) -> Phase:
        """Half of Hann's weights, as unpacking doubles. They add up to a half across the middle."""
        parts = fourier.parts_of(self.points)
        count = self.points // parts

        def emit(turn: Turn) -> None:
            k = turn.k
            early = k.var(self._work(turn) + turn.part * (count * WORD))
            late = k.var(early + self.points * WORD)
            for (w,) in fourier.phasors(turn, count, parts, self.layer.size):
                swing = w.re * 0.25
                k.put(F32, early, k.load(F32, early) * (0.25 - swing))
                k.put(F32, late, k.load(F32, late) * (swing + 0.25))

        return Phase(parts, emit)

    def _energies(self, points: int, edges: list[int], column: int) -> list[Phase]:
        work: Place = self._work
        starts = [0]  # the first band of each part
        for band, edge in enumerate(edges[:-1]):
            if edge - edges[starts[-1]] > _PART_BINS:
                starts.append(band)
        groups = [(a, b - a) for a, b in pairwise([*starts, len(edges) - 1])]

        def emit(turn: Turn) -> None:
            k = turn.k
            group = k.constant(np.array(groups, np.uint16)) + turn.part * (2 * U16.size)
            first, count = k.load_many(U16, group, 2)
            edge = k.var(k.constant(np.array(edges, np.uint16)) + first * U16.size)
            row = k.load(I32, k.at(self.counters), _SLOT) + turn.lane * self.layer.frames
            y = k.var(k.at(self.energies) + (row * self.row + (first + column) * WORD))
            z, bands = k.var(work(turn) + k.load(U16, edge) * PAIR), len(edges) - 1
            with k.nonempty_loop(count, bands // len(groups)):
                (low,), total = k.take(U16, edge), k.var(0.0)
                with k.nonempty_loop(k.load(U16, edge) - low, (edges[-1] - edges[0]) // bands):
                    total += Complex(*k.take(F32, z, 2)).power
                k.put(F32, y, total)

        return [
            fourier.unpacking(work, points, work, PAIR, lambda _, value: value),
            Phase(len(groups), emit),
        ]

    def _keep_only(self, low: int, high: int) -> Phase:
        def emit(turn: Turn) -> None:
            k, zero = turn.k, turn.k.value(0)
            for first, end in ((0, low), (high, self.points)):
                z = k.var(self._work(turn) + first * PAIR)
                for n in k.unrolled(2 * (end - first), 8):
                    k.put(I32, z, *[zero] * n)

        return Phase(1, emit)

    def _magnitudes(self) -> Phase:
        parts = fourier.parts_of(self.points)
        count = self.points // parts

        def emit(turn: Turn) -> None:
            k, work, first = turn.k, self._work(turn), turn.part * count
            z, y = k.var(work + first * PAIR), k.var(work + first * WORD)
            with k.loop(count):  # at half the engine's scale, as unpacking doubles
                k.put(F32, y, k.sqrt(Complex(*k.take(F32, z, 2)).power) * (2 / self.layer.size))

        return Phase(parts, emit)

    def _levels(self, column: int, count: int) -> Phase:
        def emit(turn: Turn) -> None:
            k, frames = turn.k, self.layer.frames
            x = k.var(k.at(self.energies) + (turn.lane * (frames * self.row) + column * WORD))
            y = k.var(k.at(self.levels) + (turn.lane * self.row + column * WORD))
            total = k.var(0.0)
            with k.loop(count):
                energy = k.var(FLOOR)
                with k.loop(frames):
                    energy += strided(k, x, 1, self.row)[0]
                x -= frames * self.row - WORD
                level = log(k, energy) * math.log10(math.e)
                total += level
                k.put(F32, y, level)
            y -= count * WORD
            mean = total * (1 / count)
            with k.loop(count):
                k.put(F32, y, k.load(F32, y) - mean)

        return Phase(1, emit)
