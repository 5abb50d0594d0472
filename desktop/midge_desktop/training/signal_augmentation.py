"""`augment` hooks for movements and sounds. Each keeps the targets: one for each sample."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from midge import MidgeError, checks
from midge_desktop.data.dataset import Array


@dataclass(frozen=True)
class Rotate:
    """Wear the sensor differently: turn it by up to `degrees` about a random axis.

    The channels are x, y and z, or several such triples, which all turn together.
    """

    degrees: float

    def __call__(self, x: Array, y: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        if x.ndim < 2 or x.shape[-1] % 3:
            raise MidgeError(f"a rotation needs channels in threes (x, y, z), not {x.shape[-1]}")
        axes = rng.normal(size=(len(x), 3))
        angles = rng.uniform(0, checks.number("degrees", self.degrees, 0, 180), (len(x), 1))
        axes *= angles / np.linalg.norm(axes, axis=1, keepdims=True)
        turns = Rotation.from_rotvec(axes, degrees=True).as_matrix().astype(np.float32)
        return (x.reshape(len(x), -1, 3) @ turns).reshape(x.shape), y


@dataclass(frozen=True)
class Stretch:
    """Play each sequence up to `most` times faster or slower, for a recurrent model.

    All end together, and the quicker ones wait at their first step.
    """

    most: float

    def __call__(self, x: Array, y: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        if x.ndim != 3 or y.shape[1:2] == x.shape[1:2]:
            raise MidgeError("a stretch needs (samples, steps, channels), with one target each")
        speeds = checks.number("most", self.most, 1, 10) ** rng.uniform(-1, 1, (len(x), 1))
        last = x.shape[1] - 1
        steps_left = np.arange(round(last / speeds.min()), -1, -1)
        places = np.maximum(last - steps_left * speeds, 0)
        rows, before = np.arange(len(x))[:, None], places.astype(int)
        early, late = x[rows, before], x[rows, np.minimum(before + 1, last)]
        return early + (late - early) * (places % 1).astype(np.float32)[..., None], y


@dataclass(frozen=True)
class Mask:
    """Zero up to `spectra` neighbouring spectra and `bands` bands, as SpecAugment does.

    It takes (samples, spectra, bands, ...) with a mean of about 0.
    """

    spectra: int
    bands: int

    def __call__(self, x: Array, y: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        if x.ndim < 3 or not (0 <= self.spectra < x.shape[1] and 0 <= self.bands < x.shape[2]):
            raise MidgeError(f"{self} needs more spectra and bands than that, not {x.shape[1:]}")
        kept = []
        for size, most in zip(x.shape[1:3], (self.spectra, self.bands), strict=True):
            widths = rng.integers(0, most + 1, (len(x), 1))
            offsets = np.arange(size) - rng.integers(0, size - widths + 1)
            kept.append((offsets < 0) | (offsets >= widths))
        mask = kept[0][:, :, None] & kept[1][:, None, :]
        return x * mask.reshape(mask.shape + (1,) * (x.ndim - 3)), y
