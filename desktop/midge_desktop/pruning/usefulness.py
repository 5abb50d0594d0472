"""How much each unit matters: its share of the variation that the following layers see."""

import numpy as np

from midge.layers.normalization import Normalization
from midge.model import Model
from midge_desktop.data.dataset import Array, Dataset
from midge_desktop.pruning.units import mixes_channels

Statistics = list[tuple[Array, Array]]  # for each tensor, its channels' means and variances

_SAMPLES = 1024
_NOISE_STEPS = 16
_PIECE = 64  # samples whose tensors are held at once


def channel_statistics(model: Model, data: Dataset | None) -> Statistics:
    """Without data, the means are unknown: they are given as 0, and count as variation."""
    rng = np.random.default_rng(0)
    inputs = _noise(model, rng) if data is None else data
    chosen = rng.permutation(len(inputs))[:_SAMPLES]
    moments = []
    for numbers in np.array_split(chosen, -(-len(chosen) // _PIECE)):
        piece = inputs.take(numbers)
        real = piece.real_steps if model.has_state else slice(None)
        rows = [t[real].reshape(-1, t.shape[-1]).astype(np.float64) for t in model.tensors(piece.x)]
        moments.append([np.stack([r.mean(axis=0), np.square(r).mean(axis=0)]) for r in rows])
    statistics = []
    for of_tensor in zip(*moments, strict=True):
        mean, square = np.mean(of_tensor, axis=0)
        mean *= data is not None
        statistics.append((mean, np.maximum(square - mean**2, 0)))
    return statistics


def _noise(model: Model, rng: np.random.Generator) -> Dataset:
    x = rng.standard_normal((4 * _PIECE, *[_NOISE_STEPS] * model.has_state, *model.input_shape))
    if isinstance(first := model.layers[0], Normalization):
        scale = first.weights["scale"]
        x = x / np.where(scale == 0, 1, scale) + first.weights["mean"]
    return Dataset(x.astype(np.float32))


def usefulness(model: Model, units: list[Array], statistics: Statistics) -> Array:
    """A score for each unit. Shares, unlike the size of weights, compare between layers."""
    scores = np.zeros(np.concatenate(units).max() + 1)
    for layer in filter(mixes_channels, model.layers):
        for name, tensor in (("kernel", layer.inputs[0]), ("recurrent_kernel", layer.index + 1)):
            if name in layer.weights:
                power = np.square(layer.weights[name], dtype=np.float64)
                effect = power.reshape(-1, len(units[tensor])).sum(axis=0) * statistics[tensor][1]
                np.add.at(scores, units[tensor], effect / (effect.sum() or 1))
    return scores
