"""Detect falls in an accelerometer's endless stream, with an RNN, a GRU and an LSTM."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np
from tasks import RATE, WEDA, Trial, score, synthetic, weda

from midge import GRU, LSTM, RNN, Adam, Dense, Model, Normalization, WindowStatistics
from midge_desktop.data.dataset import Array
from midge_desktop.example import Example, run
from midge_desktop.recording.simulated import equip_source
from midge_desktop.sensing import replay
from midge_desktop.training import front_ends, predict
from midge_desktop.training.signal_augmentation import Rotate, Stretch

CELLS = {"RNN": RNN, "GRU": GRU, "LSTM": LSTM}
LABELS = ["upright", "fall"]
HOP = 10  # samples in a call
ALARM = 1 * RATE, 3 * RATE  # from when to when after the impact the output should be 1
STRETCH = 600  # samples in a training sequence
FOLDS = 5
SETTINGS = {
    "sensor": {"name": "accelerometer", "channels": 3, "rate": RATE, "scale": 0.001},
    "decision": {"rest": "upright", "confidence": 0.5, "hold_off": 5 * RATE // HOP},
}
FRONT = Model((HOP, 3), [WindowStatistics(), Normalization(weights={"mean": 0, "scale": 0.001})])
RAW = Model((1, 3), [Normalization(weights={"mean": 0, "scale": 0.001})])  # as the C library's


def lessons(trials: list[Trial], rounds: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """One person's trials end to end, at other speeds, strengths and angles in each round."""
    signal, targets = [], []
    for number in rng.permutation(rounds * len(trials)):
        trial = trials[number % len(trials)]
        x, _ = Stretch(1.3)(*Rotate(30)(trial.x[None], np.zeros(1), rng), rng)
        x = x[0] * np.float32([rng.choice([-1, 1]), 1, 1])  # on the other wrist
        signal.append(x)
        targets.append(np.zeros(len(x), int))
        if trial.impact is not None:
            impact = trial.impact * len(x) // len(trial.x)
            targets[-1][impact + ALARM[0] : impact + ALARM[1]] = 1
    return np.concatenate(signal).clip(-4000, 4000), np.concatenate(targets)


def sequences(front: Model, signal: Array, targets: Array) -> tuple[Array, Array]:
    hop, count = front.input_shape[0], len(signal) // STRETCH
    x = front_ends.features(front, signal[: count * STRETCH])
    y = targets[hop - 1 : count * STRETCH : hop]
    return x.reshape(count, -1, *front.output_shape), y.reshape(count, -1)


def outputs(model: Model, trials: list[Trial]) -> list[Array]:
    """For each sample. A person's trials run end to end, and the state is never reset."""
    hop, found = model.input_shape[0], {}
    order = np.random.default_rng(0).permutation(len(trials))
    streams = [[n for n in order if trials[n].person == p] for p in {t.person for t in trials}]
    signals = [np.concatenate([trials[n].x for n in stream]) for stream in streams]
    calls = [signal[: len(signal) // hop * hop].reshape(-1, hop, 3) for signal in signals]
    for stream, scores in zip(streams, predict(model, calls), strict=True):
        held = np.r_[np.zeros(hop - 1), scores.repeat(hop)]  # each comes with its last sample
        ends = np.cumsum([len(trials[n].x) for n in stream])
        found |= dict(zip(stream, np.split(held, ends), strict=False))
    return [found[number] for number in range(len(trials))]


def train(example: Example, front: Model, layers: list, data: list[tuple[Array, Array]]) -> Model:
    network = Model(front.output_shape, [*layers, Dense(1, "sigmoid")], LABELS, settings=SETTINGS)
    x, y = map(np.concatenate, zip(*data, strict=True))
    epochs = 1 if front is RAW else 5 if example.quick else 8  # RAW has ten times the steps
    optimizer = Adam(0.01, clip_norm=1, weight_decay=0.05)
    options = {"optimizer": optimizer, "decay": "cosine", "validation": None, "progress": False}
    example.fit(network, x, y, epochs=epochs, **options)
    return front_ends.join(front, network)


def synthetic_task(example: Example) -> None:
    """The C library's networks, with a target at every step and the epoch chosen on validation."""
    rng, rows = np.random.default_rng(0), []
    lessons, test = synthetic(600 if example.quick else 2000, rng), synthetic(1000, rng)
    x = np.array([trial.x for trial in lessons])
    y = np.array([np.arange(150) >= (trial.start or 150) for trial in lessons], int)
    for name, cell in CELLS.items():
        model = Model(3, [cell(16), Dense(1, "sigmoid")], LABELS)
        options = {"optimizer": Adam(0.05, clip_norm=1), "decay": "cosine", "progress": False}
        example.fit(model, x, y, epochs=6 if example.quick else 12, **options)
        result = score(test, predict(model, [trial.x for trial in test])[..., 0])
        rows.append({"model": f"{name} 16", **result.row(), "steps late": result.lags.mean()})
    example.table("500 synthetic falls and 500 walks", rows)


def tested(title: str, folds: list[tuple[Model, list[Trial]]]) -> dict[str, object]:
    """A row of results for models, each with trials of people whom it has not met."""
    found = [output for model, trials in folds for output in outputs(model, trials)]
    result = score([trial for _, trials in folds for trial in trials], found)
    median, slow = np.percentile(result.delays, [50, 95]) / RATE
    return {"model": title, **result.row(), "median delay, s": median, "95% within": slow}


def thinned(trial: Trial) -> Trial:
    """A daily activity at 40 samples a second, as the falls are by their time stamps."""
    return trial if trial.impact else replace(trial, x=np.delete(trial.x, np.s_[::5], axis=0))


def show(example: Example, model: Model, own: list[Trial]) -> None:
    """One of each activity and fall, through the board and into the picture."""
    shown = list({trial.activity: trial for trial in own}.values())
    shown = [shown[number] for number in np.random.default_rng(0).permutation(len(shown))]
    signal = np.concatenate([trial.x for trial in shown]).round()
    starts = np.cumsum([0] + [len(trial.x) for trial in shown])
    impacts = [(at + t.impact) / RATE for at, t in zip(starts, shown, strict=False) if t.impact]
    decisions = replay(model, signal)
    alarms = example.results["alarms"] = decisions.frame[decisions.label == "fall"] / RATE
    print("\nImpacts at", *(f"{time:.1f}" for time in impacts), "s")
    equip = partial(equip_source, sensor=SETTINGS["sensor"], counts=signal)
    example.run_on_board({"falls": model}, equip=equip, lines=len(alarms))

    with example.picture(8, 2.4) as figure:
        axes = figure.subplots()
        axes.plot(decisions.frame / RATE, decisions.scores, label="output")
        axes.plot(impacts, [1.08] * len(impacts), "kv", label="impact")
        axes.plot(alarms, [0.5] * len(alarms), "ro", label="alarm")
        axes.set(xlabel="seconds of a new wearer's falls and daily activities", yticks=[0, 0.5, 1])
        figure.legend(loc="outside right center")


def main(example: Example) -> None:
    synthetic_task(example)
    trials, rng = weda(example.data(WEDA)), np.random.default_rng(0)
    people = sorted({trial.person for trial in trials})
    signals = {
        person: lessons([t for t in trials if t.person == person], 4 if example.quick else 30, rng)
        for person in people
    }
    designs = {name: (FRONT, [cell(32)]) for name, cell in CELLS.items()}
    designs |= {f"raw_{name}": (RAW, [cell(16)]) for name, cell in CELLS.items()}
    folds = defaultdict(list)
    for name in ["GRU"] if example.quick else designs:
        data = {person: sequences(designs[name][0], *signals[person]) for person in people}
        for number in range(1 if example.quick else FOLDS):
            left_out = people[number::FOLDS]
            others = [data[person] for person in people if person not in left_out]
            job = partial(train, example, *designs[name], others)
            model = example.trained(f"{name}_{number}".lower(), job)
            folds[name].append((model, [t for t in trials if t.person in left_out]))
    rows = [tested(name, folds[name]) for name in folds]
    rows += [tested(f"GRU, fold {n}", [fold]) for n, fold in enumerate(folds["GRU"], 1)]
    rows += [tested("GRU, all at 40 Hz", [(m, [*map(thinned, own)]) for m, own in folds["GRU"]])]
    example.table("People left out of training", rows)
    example.costs({name: folds[name][0][0] for name in folds})
    model, unseen = folds["GRU"][-1]
    show(example, model, [trial for trial in unseen if trial.person == unseen[-1].person])
    if not example.quick:
        everyone = [sequences(FRONT, *signals[person]) for person in people]
        example.trained("everyone", partial(train, example, *designs["GRU"], everyone))


if __name__ == "__main__":
    run(main)
