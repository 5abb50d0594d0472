"""Fitting a classifier to one wearer or machine, at the REPL. See docs/personalising.md."""

import gc
import json
import sys
import time
from struct import unpack_from

from midge import MidgeError, overlay
from midge.container import Container
from midge.replay import Replay

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

_SPARE = "(spare "  # starts the label of an output that has no class yet
_ROOM_FOR_NEW = 0.05  # the accuracy that the old classes may give up to a new one


class Report:
    """Accuracies on the held-back examples: their mean `before` and `after`, and by label."""

    def __init__(self, before: float, accuracies: "dict[str, float]", reason: str) -> None:
        self.before, self.after, self.accuracies = before, _mean(accuracies.values()), accuracies
        self.kept, self.reason = not reason, reason

    def __repr__(self) -> str:
        lines = ["%4.0f%%  %s\n" % (100 * a, label) for label, a in self.accuracies.items()]
        return "".join(lines) + "%.0f%% before, %.0f%% now: %s" % (
            100 * self.before,
            100 * self.after,
            "kept the old model, as " + self.reason if self.reason else "saved",
        )


class Session:
    """`source` is a sensor, a function that returns a sample, or an iterable of samples.

    A class is recorded for `seconds` from a sensor, and otherwise for `count` samples, `prepare`
    seconds after its prompt and a call of `cue(label)`. With `sequences`, each sample is a
    sequence of time steps. An `observer` gets `observe(class)` for each example, then `keep()`.
    """

    def __init__(
        self,
        model: "Any",
        source: "Any" = None,
        *,
        seconds: float = 5,
        count: int = 100,
        prepare: float = 2,
        cue: "Any" = None,
        sequences: bool = False,
        observer: "Any" = None,
    ) -> None:
        origin = getattr(model, "origin", None)
        if not (origin and origin[0]):
            raise MidgeError("deploy the model with --learn, and load it by its path")
        self.model, self._path, self._fingerprint = model, origin[0], origin[1]
        if hasattr(model, "layers"):
            from midge.halves import Halves

            self._halves: "Any" = Halves(model)
        else:
            self._halves = _CompiledHalves(model, self._description()["personal"])
        is_plain = hasattr(source, "rate") or callable(source) or source is None
        self._source: "Any" = source if is_plain else iter(source)
        self._cue = cue or getattr(sys.modules.get("sensor"), "cue", None)
        self._seconds, self._count, self._prepare = seconds, count, prepare
        self._sequences, self._observer = sequences, observer
        gc.collect()
        self._replay = Replay(self._halves.about["features"], model.output_shape[-1])
        # Examples that were stored for another cut are of no use.
        self._examples = overlay.EXAMPLES + (self._halves.about["first"] << 16)
        self._recall()

    def calibrate(self, *labels: str, only: bool = False) -> bool:
        """Record these classes, or all, and unless `only` any not yet recorded. Then `train`."""
        if self._source is None:
            raise MidgeError("this session has no source: use record() and train()")
        for label in labels:
            self._index(label)
        others = self._missing() if labels else self._classes()
        for label in [k for k in others if k not in labels and not only] + list(labels):
            print("%s: get ready" % label)
            if self._cue:
                self._cue(label)
            time.sleep(self._prepare)
            print("%s: recording" % label)
            self._record_source(label)
        report = self.train(only=only)
        print(report)
        return report.kept

    def record(self, label: str, samples: "Iterable[Any]") -> None:
        """Replace a class's examples, or add a class. None among the samples marks a gap."""
        index = self._index(label)
        try:
            self._replay.fill(index, self._features(index, samples))
        finally:
            self.model.reset()
        self._labels[index] = label

    def train(self, at_least: "float | None" = None, only: bool = False) -> Report:
        """Learn from the examples, and save the result unless the held-back ones speak against it.

        `at_least` is the accuracy needed; by default, halfway from chance to perfect.
        """
        model, halves, replay = self.model, self._halves, self._replay
        is_lda = halves.about.get("method") == "lda"
        labels = [label for label, take in enumerate(replay.takes) if take]
        old = [k for k in labels if not model.labels or model.labels[k] == self._labels[k]]
        can_guess = only and labels and labels == old and halves.about.get("prior")
        if (missing := self._missing()) and not can_guess:
            raise MidgeError("there are no examples of %s: record them too" % ", ".join(missing))
        if at_least is None:
            at_least = 0.5 + 0.5 / len(self._classes())
        gc.collect()
        before, kept = self._accuracies(labels), False
        snapshot = {key: bytes(halves.read(key)) for key in halves.places}
        try:
            halves.restart()
            if is_lda:
                self._solve(labels, replay.training)
            else:
                from midge.tuning import tune

                self._restore({}, halves.about["first"])
                tune(halves, replay)
            after = self._accuracies(labels)
            loss = _mean([before[k] - after[k] for k in old])
            reason = ""
            if _mean(after.values()) < at_least:
                reason = "the classes are too alike: check the sensor, and record the worst again"
            elif loss > (_ROOM_FOR_NEW if labels != old else 1e-6):
                reason = "it is better"
            else:
                if is_lda:  # the sums go on, so the held-back examples are not wasted
                    self._solve(labels, lambda k: range(len(replay.training(k)), replay.count(k)))
                self._save()
                kept = True
        finally:
            for key in () if kept else snapshot:
                halves.write(key, snapshot[key])
            halves.restart()
        if kept and self._observer:
            self._observer.keep()
        return Report(_mean(before.values()), {self._labels[k]: after[k] for k in labels}, reason)

    def roll_back(self) -> None:
        """Undo the last save, with its labels and examples."""
        whole = overlay.survey(self._path)[0]
        if not whole or not (whole[-1][0] == 1 or (whole[1:] and whole[0][1] == self._fingerprint)):
            raise MidgeError("there is no earlier model: reset() goes back to the factory's")
        overlay.discard(whole[-1][3])
        self._reload()

    def reset(self) -> None:
        """Go back to the factory model. `roll_back` undoes this too."""
        overlay.save(self._path, self._fingerprint, {}, False)
        self._reload()

    def _record_source(self, label: str) -> None:
        source = self._source
        if hasattr(source, "rate"):
            from midge_device.capture import Capture

            size = 1
            for length in self.model.input_shape:
                size *= length
            with Capture(source, max(size // source.channels, 1)) as capture:
                capture.interleave(self.model)
                block, count = capture.new_block(), int(self._seconds * source.rate / capture.hop)
                self.record(label, (block if capture.read(block) else None for _ in range(count)))
        elif callable(source):
            self.record(label, (source() for _ in range(self._count)))
        else:
            self.record(label, (x for _, x in zip(range(self._count), source)))

    def _features(self, label: int, samples: "Iterable[Any]") -> "Iterator[Any]":
        """One row for each window that is full and new."""
        model, embed, row, calls = self.model, self._halves.embed, self._replay.row, 0
        for x in samples:
            if not calls or self._sequences:
                model.reset()
            calls = 0 if x is None else calls + 1
            if calls:
                for step in x if self._sequences else (x,):
                    embed(step, row)
                if self._sequences or (calls >= model.warm_up and not calls % model.period):
                    if self._observer:
                        self._observer.observe(label)
                    yield row

    def _solve(self, labels: "list[int]", part: "Any") -> None:
        for label in labels:
            for index in part(label):
                self._halves.teach(self._replay.example(label, index), label)
        self._halves.solve()

    def _accuracies(self, labels: "list[int]") -> "dict[int, float]":
        replay, decide = self._replay, self._halves.decide
        return {
            k: _mean([decide(replay.example(k, index)) == k for index in replay.held_back(k)])
            for k in labels
        }

    def _save(self) -> None:
        halves, sections = self._halves, {overlay.LABELS: json.dumps(self._labels).encode()}
        for key, section in halves.places.items():
            data = sections[section] = halves.read(key)
            # NaN, unless all are finite.
            if sum(unpack_from("f", data, start)[0] for start in range(0, len(data), 4)) * 0:
                raise MidgeError("training diverged: check the sensor, and record again")
        for label, take in enumerate(self._replay.takes):
            sections[self._examples + label] = take
        overlay.save(self._path, self._fingerprint, sections, False)
        self.model.labels = self._labels[:]

    def _recall(self) -> None:
        """Take up the saved examples."""
        takes, first, found = self._replay.takes, self._examples, {}
        for slot in overlay.survey(self._path)[0][-1:]:
            rooms = dict(enumerate(self._replay.rooms, first))
            found = overlay.read(slot, first, first + len(takes), rooms)
        takes[:] = [found.get(first + label, b"") for label in range(len(takes))]
        self._labels = list(self.model.labels or map(str, range(len(takes))))

    def _reload(self) -> None:
        learned = overlay.load(self._path, self._fingerprint)
        self._restore(learned, 0)
        self.model.labels = overlay.labels(learned, self._description()["labels"])
        self._recall()

    def _restore(self, learned: "dict[int, Any]", first: int) -> None:
        """From this layer on, the weights in `learned`, or else the factory's."""
        with Container(self._path) as file:
            for key, section in self._halves.places.items():
                if key[0] >= first:
                    self._halves.write(key, learned.get(section) or file.read(section))

    def _description(self) -> "Any":
        with Container(self._path) as file:
            tag = b"GRPH" if hasattr(self.model, "layers") else b"EXEC"
            return json.loads(bytes(file.read(file.find(tag))))

    def _classes(self) -> "list[str]":
        return [label for label in self._labels if not label.startswith(_SPARE)]

    def _missing(self) -> "list[str]":
        return [k for k in self._classes() if not self._replay.takes[self._labels.index(k)]]

    def _index(self, label: str) -> int:
        """The output of this label, or else the first spare one."""
        if not isinstance(label, str) or label.startswith(_SPARE):
            raise MidgeError("%r is not a class: name one, such as %r" % (label, self._labels[0]))
        if label in self._labels:
            return self._labels.index(label)
        if len(self._classes()) == len(self._labels):
            raise MidgeError(
                "%r is not one of %r: to add it, deploy with --spare-classes"
                % (label, self._labels)
            )
        return len(self._classes())


class _CompiledHalves:
    """As `midge.halves.Halves`, through the routines that `--learn` compiles."""

    def __init__(self, model: "Any", about: "Any") -> None:
        if isinstance(about, str):  # why the compiler left them out
            raise MidgeError(about)
        self.about, self.places = about, model.origin[2]
        self._run, self.read = model._run, model.tensors.get

    def embed(self, x: "Any", out: "Any") -> None:
        self._run("embed", x, out)

    def decide(self, features: "Any") -> "Any":
        return self._run("decide", features, features)

    def restart(self) -> None:
        self._run("restart", None, None)

    def teach(self, features: "Any", label: int) -> None:
        self._run("aim", None, label)
        if self._run("teach", features, features):
            raise MidgeError("training diverged: lower the model's learning_rate")

    def solve(self) -> None:
        self._run("solve", None, None)

    def write(self, key: "tuple[int, str]", data: "Any") -> None:
        self.read(key)[:] = data


def _mean(values: "Any") -> float:
    values = list(values)
    return float(sum(values) / max(len(values), 1))
