"""Signal primitives under ulab. `on_numpy` has the same names, and their docs."""

from ulab import numpy as np

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from midge.arrays import Array


def filtered(sections: "Array", x: "Array", state: "Any") -> "tuple[Array, Any]":
    from ulab import scipy

    state = list(state or [np.zeros((len(sections), 2))] * len(x))
    y = np.zeros(x.shape)
    for row in range(len(x)):
        y[row], state[row] = scipy.signal.sosfilt(sections, x[row], zi=state[row])
    return y, state


def convolved(x: "Array", taps: "Array", stride: int) -> "Array":
    count = (x.shape[1] - len(taps)) // stride + 1
    y = np.zeros((len(x), count))
    for index in range(count):
        y[:, index] = np.dot(x[:, index * stride : index * stride + len(taps)], taps)
    return y


def framed(x: "Array", size: int, hop: int) -> "Array":
    count = (x.shape[1] - size) // hop + 1
    starts = range(0, count * hop, hop)
    y = np.concatenate(tuple(x[:, start : start + size] for start in starts), axis=1)
    return y.reshape((len(x) * count, size))


def spectrum(x: "Array") -> "tuple[Array, Array]":
    bins = x.shape[1] // 2 + 1
    real, imaginary = np.zeros((len(x), bins)), np.zeros((len(x), bins))
    for row in range(len(x)):
        parts = _transform(x[row])
        real[row], imaginary[row] = parts[0][:bins], parts[1][:bins]
    return real, imaginary


def inverse_magnitude(real: "Array", imaginary: "Array") -> "Array":
    """From two transforms of real values, which builds without complex numbers have too."""
    y = np.zeros(real.shape)
    for row in range(len(y)):
        (a, b), (c, d) = _transform(real[row]), _transform(imaginary[row])
        a += d
        b -= c
        y[row] = np.sqrt(a * a + b * b)
    return y


def band_sums(x: "Array", edges: "Sequence[int]") -> "Array":
    y = np.zeros((len(x), len(edges) - 1))
    for band in range(len(edges) - 1):
        y[:, band] = np.sum(x[:, edges[band] : edges[band + 1]], axis=1)
    return y


def _transform(row: "Array") -> "Any":
    bins = np.fft.fft(row)
    return bins if isinstance(bins, tuple) else (np.real(bins), np.imag(bins))
