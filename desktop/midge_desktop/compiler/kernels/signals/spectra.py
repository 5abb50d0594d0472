"""FFT, log-mel and MFCC. The spectra go one at a time through the same small buffers."""

from collections.abc import Callable

from midge.signals.spectra import FFT, taper_weights

from ...language import F32, Value
from ...program import WORD, Array, Buffer, Choice, Step
from ..site import Site
from . import fourier
from .fourier import PAIR, Complex, Place
from .history import continued
from .sums import log, weighted_sums
from .units import Phase, Turn, divided, phased

_PART_WEIGHTS = 2048
_FEW_BANDS = 64


def short_time(site: Site) -> list[Choice]:
    layer = site.layer
    spectra, columns, channels = layer.output_shape
    points, stride = layer.size // 2, int(channels) * WORD
    signal, steps = continued(site.name, site.source, layer.lookback, zeros=True)

    def within(buffer: Buffer, frames: int) -> Place:
        def place(turn: Turn) -> Value:
            spectrum, channel = divided(turn.lane, spectra, channels)
            return turn.k.at(buffer) + (spectrum * (frames * stride) + channel * WORD)

        return place

    def finish(k: Step, value: Complex) -> list[Value]:
        return [k.sqrt(value.power) if isinstance(layer, FFT) and not layer.power else value.power]

    work, stages = _temporary((points + 1) * PAIR), layer.stages()
    lengths = [points + 1, *map(len, stages)]
    results = [(_temporary(length * WORD), WORD) for length in lengths[:-1]]
    results.append((within(site.output.buffer, columns), stride))
    taper = taper_weights(layer.taper, layer.size) / 2  # as unpacking doubles
    phases = fourier.tapered_transform(within(signal.buffer, layer.hop), stride, taper, work)
    phases.append(fourier.unpacking(work, points, *results[0], finish))
    afterwards: list[Callable[[Step, Value], Value]] = [
        lambda k, energy: log(k, energy + layer.floor),
        lambda k, coefficient: coefficient,
    ]
    for index, spans in enumerate(stages):
        source = results[index][0], lengths[index]
        phases += _stage(*source, spans, *results[index + 1], afterwards[index])
    together = points <= fourier.PART and columns * len(stages) <= _FEW_BANDS
    steps.append(phased(site.name, spectra * channels, phases, together=together))
    return [[step] for step in steps]


def _temporary(size: int) -> Place:
    buffer = Buffer(size)
    return lambda turn: turn.k.at(buffer)


def _stage(
    source: Place,
    length: int,
    spans: list[tuple[int, Array]],
    result: Place,
    stride: int,
    finish: Callable[[Step, Value], Value],
) -> list[Phase]:
    def phase(first: int, end: int) -> Phase:
        def emit(turn: Turn) -> None:
            k = turn.k
            y = k.var(result(turn) + first * stride)
            for total in weighted_sums(k, source(turn), length, spans[first:end]):
                k.store(F32, y, finish(k, total))
                y += stride

        return Phase(1, emit)

    starts, weights = [0], 0
    for index, (_, span) in enumerate(spans):
        if weights > _PART_WEIGHTS:
            starts, weights = [*starts, index], 0
        weights += span.size
    return [phase(*bounds) for bounds in zip(starts, [*starts[1:], len(spans)], strict=True)]
