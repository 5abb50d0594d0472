"""The two sets of falls, and how alarms are scored."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from midge_desktop.data.dataset import Array
from midge_desktop.example import Source

WEDA = Source(
    "falls_weda",
    "dataset/fall_timestamps.csv",
    [
        "https://github.com/joaojtmarques/WEDA-FALL/archive/"
        "392c0bf60629f8f5df7da96e49a9e074502d2199.zip"
    ],
)
RATE = 50  # samples a second
MILLI_G = 1000 / 9.80665  # in one m/s²
PATIENCE = 4 * RATE  # after the impact, for the alarm


@dataclass
class Trial:
    """One fall or daily activity. `start` and `impact` are numbers of samples."""

    person: str
    activity: str
    x: Array  # (samples, 3)
    start: int | None = None
    impact: int | None = None


def weda(folder: Path) -> list[Trial]:
    """In mg. Time stamps only place the marks: their spacing would give the label away."""
    with (folder / "dataset/fall_timestamps.csv").open(encoding="utf-8-sig") as file:
        marks = {row["filename"]: row for row in csv.DictReader(file)}
    trials = []
    for path in sorted(folder.glob("dataset/50Hz/*/U??_R??_accel.csv")):
        rows, activity = np.loadtxt(path, delimiter=",", skiprows=1), path.parent.name
        trial = Trial(path.name[:3], activity, (rows[:, 1:] * MILLI_G).astype(np.float32))
        if activity.startswith("F"):
            mark = marks[f"{activity}/{path.name[:7]}"]
            start, end = (int(sum(rows[:, 0] < float(mark[k]))) for k in ("start_time", "end_time"))
            trial.start = start
            trial.impact = start + int(np.linalg.norm(trial.x[start:end], axis=1).argmax())
        trials.append(trial)
    return trials


def synthetic(count: int, rng: np.random.Generator) -> list[Trial]:
    """The C library's task, in g: 150 steps of walking, of which every other has a fall."""

    def noise(size: float, steps: int) -> Array:
        return size * rng.uniform(-1, 1, (steps, 3, 3)).mean(axis=-1)

    trials = []
    for number in range(count):
        x = noise(0.12, 150) + np.array([0, 0, 1])
        x[:, 0] += 0.2 * np.sin(2 * np.pi * (rng.uniform(0.03, 0.06) * np.arange(150)))
        trials.append(Trial("", "walk", x))
        if number % 2:
            falling, hitting, start = rng.integers(5, 9), rng.integers(1, 3), rng.integers(30, 121)
            blow, lying = (way / np.linalg.norm(way) for way in rng.normal(size=(2, 3)))
            x[start:] = np.r_[
                noise(0.05, falling),
                noise(0.1, hitting) + rng.uniform(3, 4) * blow,
                noise(0.02, 150 - start - falling - hitting) + lying,
            ]
            trials[-1] = Trial("", "fall", x, start, start + falling)
    return trials


@dataclass
class Score:
    caught: float  # percent of the falls
    false_alarms: float  # percent of the other trials
    delays: Array  # of the falls that were caught, in samples after the impact
    lags: Array  # the same, after the start

    def row(self) -> dict[str, float]:
        return {"caught %": self.caught, "false alarms %": self.false_alarms}


def score(trials: list[Trial], outputs: list[Array], threshold: float = 0.5) -> Score:
    """From an output for each sample. A fall is missed if its first alarm is early or late."""
    falls, others, times = 0, [], []
    for trial, output in zip(trials, outputs, strict=True):
        alarms = np.flatnonzero(output >= threshold)
        if trial.impact is None:
            others.append(alarms.size > 0)
            continue
        falls += 1
        if alarms.size and trial.start <= alarms[0] <= trial.impact + PATIENCE:
            times.append((alarms[0] - trial.impact, alarms[0] - trial.start))
    return Score(100 * len(times) / falls, 100 * np.mean(others), *np.reshape(times, (-1, 2)).T)
