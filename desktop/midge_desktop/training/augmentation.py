"""Ready-made `augment` hooks for `fit`."""

from dataclasses import dataclass
from typing import Literal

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


@dataclass(frozen=True)
class Warp:
    """Move each picture by a random affine map, repeating its edge. Heat maps move with it.

    `shift` is a share of the size, `zoom` and `stretch` are shares of the scale (of both axes, and
    of each), and all go either way. `mirror` swaps left and right, and `flip` top and bottom, in
    half of the pictures.
    """

    shift: float = 0.0
    zoom: float = 0.0
    stretch: float = 0.0
    degrees: float = 0.0
    mirror: bool = False
    flip: bool = False

    def __call__(self, x: Array, y: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        if x.ndim != 4 or y.ndim == 3 or (y.ndim == 4 and y.dtype.kind != "f"):
            raise MidgeError(
                "a warp is for pictures of (height, width, channels), whose targets are classes, "
                "rows, or heat maps of (height, width, classes)"
            )
        maps = self._maps(len(x), x.shape[2] / x.shape[1], rng)
        return _resampled(x, maps, "edge"), _resampled(y, maps, "constant") if y.ndim == 4 else y

    def _maps(self, count: int, aspect: float, rng: np.random.Generator) -> Array:
        """(count, 2, 3): from a new (row, column, 1) to the old, as shares of the size from the
        centre."""
        angle, zoom, *stretches = rng.uniform(-1, 1, (4, count))
        cos, sin = (
            np.cos(np.radians(angle * self.degrees)),
            np.sin(np.radians(angle * self.degrees)),
        )
        turn = np.array([[cos, -sin * aspect], [sin / aspect, cos]])
        signs = np.where(rng.random((2, count)) < [[self.flip / 2], [self.mirror / 2]], -1, 1)
        scales = signs * (1 + self.zoom) ** zoom * (1 + self.stretch) ** np.array(stretches)
        shifts = rng.uniform(-1, 1, (2, 1, count)) * self.shift
        return np.concatenate([turn * scales, shifts], 1).transpose(2, 0, 1)


@dataclass(frozen=True)
class Lighting:
    """Vary each picture's exposure, contrast and balance of channels, by up to these shares."""

    exposure: float = 0.0
    contrast: float = 0.0
    balance: float = 0.0

    def __call__(self, x: Array, y: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        rows, channels = x.reshape(len(x), -1), x.shape[-1]
        exposure, contrast = rng.uniform(-1, 1, (2, len(x), 1))
        gains = (1 + self.balance) ** rng.uniform(-1, 1, (len(x), channels))
        gains = (gains * (1 + self.exposure) ** exposure).astype(np.float32)
        contrast = ((1 + self.contrast) ** contrast).astype(np.float32)
        rows = rows * contrast + rows.mean(1, keepdims=True) * (1 - contrast)
        return (rows * np.tile(gains, rows.shape[1] // channels)).reshape(x.shape), y


def _resampled(x: Array, maps: Array, outside: Literal["edge", "constant"]) -> Array:
    """Bilinear. Channels go first meanwhile, since numpy is slow along short rows."""
    count, height, width, _ = x.shape
    size = np.array([[height], [width]])
    centres = (np.indices((height, width)).reshape(2, -1) + 0.5) / size - 0.5
    grid = np.r_[centres, np.ones((1, height * width))].astype(np.float32)
    # In pixels of the picture with a frame: one wide before it, and two after.
    maps = maps * size + (size + 1) / 2 * np.array([0, 0, 1])
    places = (maps.astype(np.float32) @ grid).clip(0, (size + 1).astype(np.float32))
    corners = np.floor(places)
    down, across = (places - corners).transpose(1, 0, 2)
    row, starts = width + 3, np.arange(count)[:, None] * (height + 3) * (width + 3)
    first = (corners[:, 0] * row + corners[:, 1]).astype(np.intp) + starts
    planes = np.ascontiguousarray(x.transpose(3, 0, 1, 2), np.float32)
    framed = np.pad(planes, [(0, 0), (0, 0), (1, 2), (1, 2)], outside)
    moved = np.empty((count, height * width, len(framed)), np.float32)
    for channel, plane in enumerate(framed):
        a, b, c, d = (plane.ravel()[offset:].take(first) for offset in (0, 1, row, row + 1))
        top, bottom = a + (b - a) * across, c + (d - c) * across
        moved[..., channel] = top + (bottom - top) * down
    return moved.reshape(x.shape)
