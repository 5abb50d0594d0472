"""Wake at the word "yes" in a microphone's endless stream, with a CNN and with a GRU."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from speech import RATE, SPEECH_COMMANDS, WORD, Clip, Stream, clips, noises, stream, varied

from midge import (
    GRU,
    Activation,
    Adam,
    BatchNormalization,
    Conv1D,
    Conv2D,
    Dense,
    Dropout,
    Frame,
    LogMel,
    MaxPool2D,
    Model,
    Normalization,
    Reshape,
    Standardize,
)
from midge.layers.base import Layer
from midge_desktop.data.dataset import Array
from midge_desktop.example import Example, run
from midge_desktop.quantization import quantize, quantize_weights
from midge_desktop.recording.simulated import equip_source
from midge_desktop.sensing import replay
from midge_desktop.training import front_ends, predict
from midge_desktop.training.signal_augmentation import Mask

HOP = RATE // 10
HEARD = 0.3, 0.7  # from when to when after a word's middle it should be recognised, in seconds
STEPS = 32  # calls in a training sequence
ROUNDS = 16  # altered copies of each training clip
FALSE_WAKES = 10  # an hour, on validation: the C library's limit
SENSOR = {"name": "microphone", "channels": 1, "rate": RATE, "scale": 2**-15}
MEL = LogMel(RATE, stream=True, floor=1000)  # in counts: 1e-6 of full scale's power
WINDOWS = Model((HOP, 1), [MEL, Frame(49), Standardize()])
SPECTRA = Model((HOP, 1), [MEL, Normalization(weights={"mean": 16, "scale": 1 / 4})])


def listen(front: Model, heard: Stream) -> tuple[Array, Array, Array]:
    """For each call: its features, the number of the word in focus, and that word's age."""
    x = front_ends.features(front, heard.sound)
    now = (front.warm_up + np.arange(len(x))) * HOP / RATE
    focus = np.searchsorted((heard.times[1:] + heard.times[:-1]) / 2, now - np.mean(HEARD))
    return x, focus, now - heard.times[focus]


def lessons(
    front: Model, spoken: list[Clip], noise: list[Array], rounds: int
) -> tuple[Array, Array]:
    """Short streams of altered clips in varied noise: as windows, or else as sequences."""
    rng, xs, ys = np.random.default_rng(0), [], []
    spoken = rounds * (spoken + [clip for clip in spoken if clip.word == WORD])
    for numbers in np.array_split(rng.permutation(len(spoken)), len(spoken) // 12):
        altered = [varied(spoken[number], rng) for number in numbers]
        heard = stream(
            altered, noise[rng.integers(len(noise))], rng.uniform(5, 50), (0.6, 1.6), rng
        )
        heard.sound *= 10 ** rng.uniform(-0.7, 0.2)
        x, focus, age = listen(front, heard)
        is_word, in_time = heard.words[focus] == WORD, (HEARD[0] < age) & (age < HEARD[1])
        y = is_word & in_time
        if front is WINDOWS:  # neighbours are alike, and a WORD at the edge is neither yes nor no
            unsure = is_word & ~in_time & (age > 0.1) & (age < 0.9)
            kept = ~unsure & (rng.random(len(y)) < np.where(in_time, 0.5, 0.15))
            x, y = x[kept], y[kept]
        else:
            count = len(y) // STEPS
            x, y = (a[: count * STEPS].reshape(count, STEPS, *a.shape[1:]) for a in (x, y))
        xs.append(x)
        ys.append(y)
    return np.concatenate(xs), np.concatenate(ys)


def cnn() -> list[Layer]:
    """Convolutions along time only, with the bands as channels."""
    layers: list[Layer] = [Reshape((49, 20))]
    for filters, size, stride in (32, 3, 1), (32, 5, 2), (48, 5, 2), (48, 5, 1):
        convolution = Conv1D(filters, size, stride, use_bias=False)
        layers += [convolution, BatchNormalization(), Activation("relu")]
    return [*layers, Dropout(0.2)]


def baseline_cnn() -> list[Layer]:
    layers: list[Layer] = []
    for filters in 16, 32, 32:
        layers += [Conv2D(filters, 3, padding="same", activation="gelu"), MaxPool2D(2)]
    return [*layers, Dropout(0.2)]


# The baselines are the C library's networks. Its GRU reads each window afresh.
DESIGNS = {
    "cnn": (WINDOWS, cnn()),
    "gru": (SPECTRA, [Dense(32, "relu"), Dropout(0.1), GRU(32)]),
    "baseline_cnn": (WINDOWS, baseline_cnn()),
    "baseline_gru": (WINDOWS, [GRU(32)]),
}


def train(example: Example, name: str, data: Callable[[Model], tuple[Array, Array]]) -> Model:
    front, layers = DESIGNS[name]
    x, y = data(front)
    shape = x.shape[2:] if any(layer.has_state for layer in layers) else x.shape[1:]
    network = Model(shape, [*layers, Dense(1, "sigmoid")], ["other", WORD])
    windowed = {"epochs": 5, "batch_size": 64, "augment": Mask(8, 3)}
    options = windowed if front is WINDOWS else {"epochs": 16, "batch_size": 16}
    optimizer = Adam(0.005, clip_norm=2, weight_decay=0.05)
    example.fit(network, x, y, validation=None, optimizer=optimizer, decay="cosine", **options)
    return network


def peaks(front: Model, network: Model, heard: Stream) -> tuple[Array, Array]:
    """The highest output while each word is in focus: for WORD, and for the others."""
    x, focus, _ = listen(front, heard)
    if front is SPECTRA:
        scores = predict(network, x[None]).ravel()
    else:
        scores = predict(network, x).reshape(len(x), -1)[:, -1]
    highest = np.zeros(len(heard.words))
    np.maximum.at(highest, focus, scores)
    return highest[heard.words == WORD], highest[heard.words != WORD]


def threshold(others: Array, allowed: float) -> float:
    """The lowest that no more than `allowed` of these scores reach."""
    return float(np.nextafter(np.float32(np.sort(others)[-1 - int(allowed)]), np.float32(1)))


def main(example: Example) -> None:
    folder, rng = example.data(SPEECH_COMMANDS), np.random.default_rng(0)
    spoken, noise = (
        clips(folder, (600, 200) if example.quick else (6000, 1000)),
        noises(folder, rng),
    )
    data = cache(lambda front: lessons(front, spoken[0], noise[0], 1 if example.quick else ROUNDS))
    apart = [stream(spoken[part], noise[part][0], 60, (2, 2), rng) for part in (1, 2)]
    live = [stream(2 * spoken[part], noise[part][0], 20, (1.25, 2.5), rng) for part in (1, 2)]
    hours = [len(heard.sound) / RATE / 3600 for heard in live]
    word_rows, stream_rows, models, curves = [], [], {}, {}
    for name in ["cnn", "gru"] if example.quick else DESIGNS:
        front, network = (
            DESIGNS[name][0],
            example.trained(name, partial(train, example, name, data)),
        )
        if network.has_state:
            network = quantize_weights(network)
        else:
            network = quantize(network, listen(front, live[0])[0])

        (_, others), (yes, no) = (peaks(front, network, heard) for heard in apart)
        limit = threshold(others, 0.01 * len(others))
        word_rows.append(
            {
                "model": name,
                "missed %": 100 * np.mean(yes < limit),
                "false accepts %": 100 * np.mean(no >= limit),
                "missed at 1%": 100 * np.mean(yes < threshold(no, 0.01 * len(no))),
            }
        )

        (_, others), (yes, no) = (peaks(front, network, heard) for heard in live)
        limit = max(threshold(others, FALSE_WAKES * hours[0]), 0.5)
        stream_rows.append(
            {
                "model": name,
                "threshold": limit,
                "caught %": 100 * np.mean(yes >= limit),
                "false wakes an hour": np.sum(no >= limit) / hours[1],
            }
        )
        curves[name] = [100 * np.mean(yes >= threshold(no, count)) for count in range(25)]
        if name != "baseline_gru":
            rule = {"rest": "other", "confidence": limit, "hold_off": 10}
            network.settings = {"sensor": SENSOR, "decision": rule}
            models[name] = front_ends.join(front, network)
    others, wanted = np.bincount(apart[1].words == WORD)
    print(f"\nTest: {wanted} times {WORD} and {others} other words, streamed for {hours[1]:.2f} h")
    example.table("New speakers, a word at a time", word_rows)
    example.table("New speakers, streamed in noise", stream_rows)
    example.costs(models)

    shown = [[clip for clip in spoken[2] if (clip.word == WORD) == kind] for kind in (False, True)]
    shown = shown[0][:: len(shown[0]) // 5][:5] + shown[1][:: len(shown[1]) // 3][:3]
    demo = stream(shown, noise[2][0], 20, (1.25, 2.5), rng)
    sound = demo.sound.round()[:, None]
    decisions = replay(models["cnn"], sound)
    wakes = example.results["wakes"] = decisions.frame[decisions.label == WORD] / RATE
    print(f"\n{WORD} is said at", *(f"{time:.1f}" for time in demo.times[demo.words == WORD]), "s")
    equip = partial(equip_source, sensor=SENSOR, counts=sound)
    example.run_on_board({"wake": models["cnn"]}, equip=equip, lines=len(wakes))

    with example.picture(8, 2.6) as figure:
        left, right = figure.subplots(1, 2, width_ratios=(3, 2))
        left.plot(np.arange(len(sound)) / RATE, sound / np.ptp(sound) + 0.5, "0.7", linewidth=0.5)
        left.plot(decisions.frame / RATE, decisions.scores)
        left.set_xticks(demo.times, [word.strip("_") for word in demo.words], rotation=45)
        left.set(ylabel="the CNN's output")
        for name, curve in curves.items():
            right.step(np.arange(len(curve)) / hours[1], curve, where="post", label=name)
        right.set(xlabel="false wakes an hour", ylabel="caught, %")
        right.legend(fontsize="small")


if __name__ == "__main__":
    run(main)
