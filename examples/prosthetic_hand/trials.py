"""How a model does on wearers that it never saw, beside the baselines."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterator
from functools import partial

import numpy as np
from baselines import Scorer, accuracy, standard_lda

from midge import Model
from midge_desktop import sensing
from midge_desktop.recording import Recording, Sensor, Take

Methods = dict[str, Callable[[Recording], Scorer]]

RULES = {
    "no rule": {"confidence": 0, "vote": 1},
    "vote": {"confidence": 0},
    "confidence 0.6": {"confidence": 0.6},
    "deployed": {},
}
STALE = "deployed, not recalibrated"
SITUATIONS = "same round", "band put on again", "recalibrated"


def repetitions(recording: Recording, wanted: Container[int] = range(2, 100)) -> Recording:
    """Each movement's takes of these numbers, counted from 1, with the rest before each."""
    made, takes, waiting = Counter(), [], []
    for take in recording.takes:
        waiting.append(take)
        if take.label != "rest":
            made[take.label] += 1
            takes += waiting if made[take.label] in wanted else []
            waiting = []
    return Recording(takes)


def settled(recording: Recording) -> Recording:
    """Without the first second after each cue, in which the wearer is still reacting."""
    sensor = recording.sensor
    stretches = recording.stretches(sensor.rate + 1)
    return Recording([Take.of(s.label, sensor, s.counts[sensor.rate :]) for s in stretches])


def score(model: Model, test: Recording) -> float:
    front, network = sensing.split(model)
    data = sensing.windows(front, {"test": test}, network)
    return accuracy(network.predict_batch(data.x).argmax(axis=1), data.y)


def held_gestures(
    model: Model, others: Methods, rounds: list[Recording], sensor: Sensor
) -> Iterator[tuple[str, float]]:
    """Each method's accuracy in the later rounds, after the first cycle of the first."""
    cycle = repetitions(rounds[0], [1])
    test = Recording([take for later in rounds[1:] for take in later.takes])
    own, _ = sensing.calibrated(model, sensing.converted(cycle, sensor))
    heard = sensing.converted(test, sensor)
    yield "midge, not calibrated", score(model, heard)
    yield "midge", score(own, heard)
    yield from ((name, method(cycle)(test)) for name, method in others.items())
    yield "standard LDA, four cycles", standard_lda(rounds[0])(test)


class DailyUse:
    """Wearers calibrate with the first repetition of each round, and are tested on the others."""

    def __init__(self, sensor: Sensor) -> None:
        self.sensor, self.kept = sensor, []
        self.accuracies = defaultdict(partial(defaultdict, list))  # by method, then situation
        self.streams = defaultdict(list)  # by rule

    def add(self, model: Model, others: Methods, rounds: list[Recording]) -> None:
        found = defaultdict(list)
        for number, recording in enumerate(rounds):
            calibration, stream = settled(repetitions(recording, [1])), repetitions(recording)
            model, report = sensing.calibrated(model, sensing.converted(calibration, self.sensor))
            self.kept.append(report.kept)
            heard = sensing.converted(stream, self.sensor)
            scorers = {"midge": partial(score, model)}
            scorers |= {name: method(calibration) for name, method in others.items()}
            if not number:
                first_model, first_scorers = model, scorers
                self.sample = model, heard
            for name, scorer in scorers.items():
                test = settled(heard if name == "midge" else stream)
                found[name, SITUATIONS[2 if number else 0]].append(scorer(test))
                if number:
                    found[name, SITUATIONS[1]].append(first_scorers[name](test))
            for name, rule in RULES.items():
                self.streams[name].append(sensing.score_stream(model, heard, **rule))
            if number:
                self.streams[STALE].append(sensing.score_stream(first_model, heard))
        for (name, situation), values in found.items():
            self.accuracies[name][situation].append(np.mean(values))

    def accuracy_rows(self) -> Iterator[dict[str, object]]:
        for name, values in self.accuracies.items():
            yield {"method": name} | {each: np.mean(values[each]) for each in SITUATIONS}

    def stream_rows(self) -> Iterator[dict[str, object]]:
        for name, streams in self.streams.items():
            scores, responses = zip(*streams, strict=True)
            seconds = np.concatenate(responses)
            yield {
                "rule": name,
                "median response, s": np.median(seconds),
                "never recognised %": 100 * np.isinf(seconds).mean(),
                "right %": 100 * np.mean([each.right for each in scores]),
                "wrong %": 100 * np.mean([each.wrong for each in scores]),
                "moves at rest %": 100 * np.mean([each.during_rest for each in scores]),
            }
