"""The two sets of gestures. Accelerations are in g."""

from pathlib import Path

import numpy as np

from midge_desktop.data import Dataset
from midge_desktop.example import Source

SMARTWATCH = Source(
    "gestures_smartwatch",
    "U*/01",
    [
        "https://github.com/raoulg/gestures/raw/"
        "384f902ae5975d059524292a52f11ba0cb4dfa32/gestures-dataset.zip"
    ],
)
SYNTHETIC_LABELS = ["still", "shake", "tilt left", "tilt right"]
GRAVITY = 9.80665  # m/s²


def smartwatch(folder: Path) -> Dataset:
    """U<person>/<gesture>/<repetition>.txt, whose lines hold three clocks, then x, y and z."""
    paths = sorted(folder.glob("U*/*/*.txt"))
    gestures = [np.loadtxt(path, usecols=(3, 4, 5), ndmin=2) / GRAVITY for path in paths]
    lengths = np.array([len(steps) for steps in gestures])
    x = np.zeros((len(paths), lengths.max(), 3), np.float32)
    for row, steps in zip(x, gestures, strict=True):
        row[: len(steps)] = steps
    labels, y = np.unique([path.parent.name for path in paths], return_inverse=True)
    people = np.array([path.parent.parent.name for path in paths])
    return Dataset(x, y, labels.tolist(), groups=people, lengths=lengths)


def synthetic(count: int, rng: np.random.Generator) -> Dataset:
    """The C library's task: 32 steps of lying still, shaking, or tilting to either side."""
    y, progress = rng.integers(0, 4, count), np.linspace(0, 1, 32)
    x = 0.08 * rng.uniform(-1, 1, (count, 32, 3, 3)).mean(axis=-1) + (0, 0, 1)
    turns = rng.uniform(3.2, 4.8, (count, 1)) * progress + rng.random((count, 1))
    x[y == 1, :, :2] += np.sin(2 * np.pi * turns[y == 1, :, None] + (0, 1))
    x[y == 2, :, 0] -= 1.2 * progress
    x[y == 3, :, 0] += 1.2 * progress
    return Dataset(x.astype(np.float32), y, SYNTHETIC_LABELS)
