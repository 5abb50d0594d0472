"""Gathering rows, one for each time step, into samples."""

from dataclasses import replace

import numpy as np

from midge import MidgeError
from midge_desktop.data.dataset import Array, Dataset


def run_starts(count: int, *columns: Array | None) -> Array:
    """The rows at which any of `columns` changes, and row 0."""
    changes = np.arange(count) == 0
    for column in columns:
        if column is not None:
            changes[1:] |= (
                (column[1:] != column[:-1]).reshape(count - 1, column.size // count).any(axis=1)
            )
    return np.flatnonzero(changes)


def cut_windows(rows: Dataset, sequences: Array | None, size: int) -> Dataset:
    """Windows that do not overlap, so that a split shares no rows, and cross no change of class."""
    starts = run_starts(len(rows), sequences, rows.groups, rows.y if rows.has_classes else None)
    ends = np.r_[starts[1:], len(rows)]
    firsts = np.concatenate(
        [np.arange(start, end - size + 1, size) for start, end in zip(starts, ends, strict=True)]
    )
    if not len(firsts):
        raise MidgeError(f"no {size} rows in a row belong together: choose a shorter --window")
    return replace(rows.take(firsts + size - 1), x=rows.x[firsts[:, None] + np.arange(size)])


def gather(rows: Dataset, sequences: Array) -> Dataset:
    """One sample for each run of `sequences`. Targets stay per step only if they ever change."""
    starts = run_starts(len(rows), sequences, rows.groups)
    lengths = np.diff(starts, append=len(rows))
    if len(lengths) > 1 and np.median(lengths) == 1:
        raise MidgeError(
            "most sequences have a single row: keep each one's rows together, in order"
        )
    real = np.arange(lengths.max()) < lengths[:, None]

    def padded(values: Array) -> Array:
        result = np.zeros(real.shape + values.shape[1:], values.dtype)
        result[real] = values
        return result

    data = replace(rows.take(starts), x=padded(rows.x), lengths=None if real.all() else lengths)
    if rows.y is not None and len(run_starts(len(rows), sequences, rows.groups, rows.y)) > len(
        starts
    ):
        data.y = padded(rows.y)
    return data
