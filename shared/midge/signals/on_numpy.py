"""Signal primitives under numpy and SciPy. Each works along the rows of a matrix.

SciPy's modules take up to a second to import, so each is imported by the function that needs it.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

if TYPE_CHECKING:
    from midge.arrays import Array


def filtered(sections: "Array", x: "Array", state: Any) -> "tuple[Array, Any]":
    """Through second-order sections. The state is None at rest, and is not changed."""
    from scipy.signal import sosfilt

    state = np.zeros((len(sections), len(x), 2)) if state is None else state
    y, state = sosfilt(sections.astype(np.float64), x, zi=state)
    return y.astype(x.dtype), state


def convolved(x: "Array", taps: "Array", stride: int) -> "Array":
    """Every `stride`th result of the places where the symmetric taps lie wholly over the row."""
    if len(taps) <= 32 * stride:
        return np.einsum("ijk,k->ij", sliding_window_view(x, len(taps), 1)[:, ::stride], taps)
    from scipy.signal import oaconvolve

    y = oaconvolve(x.astype(np.float64), taps[None].astype(np.float64), "valid", axes=1)
    return y[:, ::stride].astype(x.dtype)


def framed(x: "Array", size: int, hop: int) -> "Array":
    """A row for each whole frame of each row, in their order. Not to be changed."""
    return np.ascontiguousarray(sliding_window_view(x, size, 1)[:, ::hop]).reshape(-1, size)


def spectrum(x: "Array") -> "tuple[Array, Array]":
    """The real and imaginary parts of the Fourier transform's bins from 0 to half the size."""
    from scipy.fft import rfft

    bins = rfft(x)
    return bins.real, bins.imag


def inverse_magnitude(real: "Array", imaginary: "Array") -> "Array":
    """The magnitude of the inverse transform, which is not divided by the size."""
    from scipy.fft import ifft

    return np.abs(ifft(real + 1j * imaginary, norm="forward"))


def band_sums(x: "Array", edges: Sequence[int]) -> "Array":
    """A column for the sum from each edge up to the next."""
    return np.add.reduceat(x[:, : edges[-1]], edges[:-1], axis=1)
