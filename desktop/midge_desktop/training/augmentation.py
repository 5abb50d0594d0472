"""Ready-made `augment` hooks for `fit`."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from midge import MidgeError
from midge_desktop.data.dataset import Array


@dataclass(frozen=True)
class Shift:
    """Move each picture or signal by up to `most` pixels or steps, repeating its edge.

    Targets are left alone, so this does not suit heat maps or labels for each step.
    """

    most: int

    def __call__(self, x: Array, y: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        axes = tuple(range(1, x.ndim - 1))
        if not axes or y.ndim > 2 or (y.ndim == 2 and y.dtype.kind in "iu") or self.most < 0:
            raise MidgeError("a shift is 0 or more, for pictures or signals with one target each")
        padded = np.pad(x, [(0, 0), *[(self.most, self.most)] * len(axes), (0, 0)], "edge")
        windows = sliding_window_view(padded, x.shape[1:-1], axes)  # (N, *offsets, C, *size)
        offsets = rng.integers(0, 2 * self.most + 1, (len(axes), len(x)))
        return np.moveaxis(windows[np.arange(len(x)), *offsets], 1, -1), y
