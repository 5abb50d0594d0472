"""Recognise 20 wrist gestures with a GRU, and let the board adapt it to a new wearer."""

from dataclasses import replace
from functools import partial

import numpy as np
from tasks import SMARTWATCH, smartwatch, synthetic

from midge import GRU, RNN, Adam, Dense, Model
from midge_desktop.data import Dataset
from midge_desktop.data.dataset import Array
from midge_desktop.example import Example, run
from midge_desktop.quantization import quantize_weights
from midge_desktop.training import evaluate
from midge_desktop.training.scaling import input_scaling
from midge_desktop.training.signal_augmentation import Rotate, Stretch

LESSONS = 3  # of each gesture, from a new wearer
UPSIDE_DOWN = np.float32([-1, -1, 1])  # the watch turned half round, face still outwards
COLUMNS = "RNN 16", "GRU", "turned", "turned, taught", "as worn", "as worn, taught"


def vary(x: Array, y: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """As someone else would make them: at another angle, speed and size."""
    x, y = Stretch(1.4)(*Rotate(50)(x, y, rng), rng)
    x = x[:, :1] + (x - x[:, :1]) * 1.7 ** rng.uniform(-1, 1, (len(x), 1, 1))
    return x + rng.normal(0, 0.08, x.shape), y


def train(example: Example, data: Dataset, epochs: int, baseline: bool = False) -> Model:
    """The baseline is the C library's network, which is too small to gain from `vary`."""
    hidden = [RNN(16)] if baseline else [Dense(32, "relu"), GRU(64)]
    layers = [input_scaling(data), *hidden, Dense(len(data.labels), "softmax")]
    model = Model(3, layers, data.labels, settings={"learning": {"layers": 1, "clip_norm": 1}})
    options = {"optimizer": Adam(0.006, clip_norm=1, weight_decay=0.05), "decay": "cosine"}
    augment = None if baseline else vary
    example.fit(
        model, data, epochs=epochs, validation=None, augment=augment, progress=False, **options
    )
    return model


def personalise(example: Example, model: Model, own: Dataset) -> list[float]:
    """The board's accuracy before and after it learns from the first repetitions, on the later."""
    repetition = np.array([sum(own.y[:number] == y) for number, y in enumerate(own.y)])
    files = {"lessons.csv": b"", "exam.csv": b""}
    for number in np.argsort(repetition, kind="stable"):
        values = own.x[number, : own.lengths[number]].ravel()
        line = ",".join([own.labels[own.y[number]], *(f"{value:.4f}" for value in values)])
        files["lessons.csv" if repetition[number] < LESSONS else "exam.csv"] += f"{line}\n".encode()
    lines = example.run_on_board({"gestures": model}, files, learn=True)
    return [100 * int(line.split()[1]) / int(line.split()[3]) for line in lines]


def main(example: Example) -> None:
    rng = np.random.default_rng(0)
    made_up = train(example, synthetic(2000, rng), epochs=5, baseline=True)
    accuracy = evaluate(made_up, synthetic(1000, rng)).accuracy
    example.table("1,000 new synthetic gestures", [{"model": "RNN 16", "right %": 100 * accuracy}])

    data, rows = smartwatch(example.data(SMARTWATCH)), []
    epochs = 8 if example.quick else 60
    for person in np.unique(data.groups)[: 1 if example.quick else None]:
        others, own = data.take(data.groups != person), data.take(data.groups == person)
        job = partial(train, example, others, epochs)
        baseline = example.trained(f"rnn_without_{person}", partial(job, baseline=True))
        model = example.trained(f"gru_without_{person}", job)
        small = quantize_weights(model, float_layers=1)
        scores = [100 * evaluate(each, own).accuracy for each in (baseline, small)]
        scores += personalise(example, small, replace(own, x=own.x * UPSIDE_DOWN))
        scores += personalise(example, small, own)
        rows.append({"person": str(person), **dict(zip(COLUMNS, scores, strict=True))})
    rows.append({"person": "mean"} | {key: np.mean([row[key] for row in rows]) for key in COLUMNS})
    example.table("Percent right, for each person left out", rows)
    example.costs({"gestures": small}, learn=True)
    if not example.quick:
        example.trained("everyone", partial(train, example, data, epochs))

    with example.picture(7, 2.6) as figure:
        axes = figure.subplots()
        for name, style in zip(COLUMNS[:4], ("kx", "C0o", "C1v", "C1^"), strict=True):
            axes.plot(
                [row["person"] for row in rows], [row[name] for row in rows], style, label=name
            )
        axes.set(xlabel="person left out of training", ylabel="gestures right, %")
        axes.grid(axis="y")
        figure.legend(loc="outside right center")


if __name__ == "__main__":
    run(main)
