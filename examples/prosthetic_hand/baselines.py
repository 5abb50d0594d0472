"""What midge is compared with. Each method takes a calibration, and gives a way to score a test."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from midge import Adam, EMGFeatures, Model
from midge_desktop import fit, sensing
from midge_desktop.data import Dataset
from midge_desktop.data.dataset import Array
from midge_desktop.recording import Recording
from midge_desktop.training.networks import build_model

Scorer = Callable[[Recording], float]


def accuracy(said: Array, true: Array) -> float:
    """In percent, with every class weighted equally."""
    return 100 * float(np.mean([np.mean(said[true == k] == k) for k in np.unique(true)]))


def standard_lda(calibration: Recording) -> Scorer:
    """The field's usual method: scikit-learn's LDA on Hudgins's features."""
    x, y = _hudgins(calibration)
    lda = _lda(len(calibration.labels)).fit(x, y)

    def score(test: Recording) -> float:
        x, y = _hudgins(test)
        return accuracy(lda.predict(x), y)

    return score


def their_lda(calibration: Recording) -> Scorer:
    """The C library's: shrunk by 5%, on its own features."""
    data, standardise = _their_calibration(calibration)
    lda = _lda(len(data.labels), solver="lsqr", shrinkage=0.05).fit(data.x, data.y)
    return lambda test: _their_score(test, data.labels, lambda x: lda.predict(standardise(x)))


def their_network(people: Mapping[str, Recording], epochs: int) -> Model:
    """The C library's shared network, 32-64-32-N."""
    parts = [_their_calibration(recording)[0] for recording in people.values()]
    x, y = np.concatenate([part.x for part in parts]), np.concatenate([part.y for part in parts])
    data = Dataset(x, y, parts[0].labels, np.repeat(list(people), list(map(len, parts))))
    network = build_model(data, "dense(64, gelu), dense(32, gelu)")
    fit(network, data, epochs=epochs, validation=0.15, learning_rate=0.001, progress=False)
    return network


def their_tuning(network: Model, passes: int, calibration: Recording) -> Scorer:
    """All its layers learn, from one window at a time."""
    (data, standardise), tuned = _their_calibration(calibration), network.copy()
    options = {"batch_size": 1, "optimizer": Adam(0.0005), "decay": 1, "validation": None}
    fit(tuned, data, epochs=passes, progress=False, **options)
    return lambda test: _their_score(
        test, data.labels, lambda x: tuned.predict_batch(standardise(x)).argmax(axis=1)
    )


def _lda(classes: int, **options: object) -> LinearDiscriminantAnalysis:
    return LinearDiscriminantAnalysis(priors=np.full(classes, 1 / classes), **options)


def _hudgins(recording: Recording) -> tuple[Array, Array]:
    """Amplitude, waveform length, zero crossings and slope changes: 200 ms every 50 ms."""
    hop, rows, labels = recording.sensor.rate // 20, [], []
    for stretch in recording.stretches(4 * hop):
        x = sliding_window_view(stretch.counts.astype(float), 4 * hop, axis=0)[::hop]
        steps = np.diff(x)
        crossings = [(v[..., 1:] * v[..., :-1] < 0).sum(axis=2) for v in (x, steps)]
        rows.append(np.hstack([abs(x).mean(axis=2), abs(steps).sum(axis=2), *crossings]))
        labels += [stretch.label] * len(x)
    return np.concatenate(rows), np.array(labels)


def _their_windows(recording: Recording) -> Dataset:
    hop = recording.sensor.rate // 20
    front = Model((hop, recording.sensor.channels), [EMGFeatures(4 * hop)])
    return sensing.windows(front, {"wearer": recording})


def _their_calibration(recording: Recording) -> tuple[Dataset, Callable[[Array], Array]]:
    """Windows with rest thinned out, standardised to the wearer, and the way to do that."""
    data = _their_windows(recording)
    resting = data.y == data.labels.index("rest")
    step = max(round(resting.sum() * (len(data.labels) - 1) / (~resting).sum()), 1)
    data = data.take(~resting | (resting.cumsum() % step == 0))
    mean, spread = data.x.mean(axis=0), data.x.std(axis=0)

    def standardise(x: Array) -> Array:
        return (x - mean) / np.where(spread > 1e-6, spread, np.inf)

    return replace(data, x=standardise(data.x)), standardise


def _their_score(test: Recording, labels: list[str], classify: Callable[[Array], Array]) -> float:
    data = _their_windows(test)
    return accuracy(np.array(labels)[classify(data.x)], np.array(data.labels)[data.y])
