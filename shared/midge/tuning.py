"""Personalising by gradient steps over stored examples, on either engine."""

from array import array

from midge.replay import UNUSED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from midge.replay import Replay

_SHUFFLE = 53  # a prime above any class's count of examples


def tune(halves: "Any", replay: "Replay") -> None:
    """Go on from the factory's weights, with the classes in turn so that none is forgotten."""
    about = halves.about
    labels = [label for label, take in enumerate(replay.takes) if take]
    if (key := (about["head"], "bias")) in halves.places:
        bias = _floats(halves, key)
        for label in labels:
            if bias[label] == UNUSED:
                bias[label] = 0
        halves.write(key, bytes(bias))
    if "spreads" in about and (about["first"], "bias") in halves.places:
        _standardise(halves, replay, [k for k in labels if k < about["classes"]])
    parts = [(label, len(replay.training(label))) for label in labels]
    for step in range(about.get("epochs", 5) * max(count for _, count in parts)):
        for label, count in parts:
            halves.teach(replay.example(label, step * _SHUFFLE % count), label)


def _standardise(halves: "Any", replay: "Replay", labels: "list[int]") -> None:
    """Fold into the first layer the map that gives the features the population's statistics."""
    about, size = halves.about, len(replay.row)
    means, squares, count = [0.0] * size, [0.0] * size, 0
    for label in labels:
        for index in replay.training(label):
            count += 1
            for i, value in enumerate(replay.example(label, index)):
                step = value - means[i]
                means[i] += step / count
                squares[i] += step * (value - means[i])
    keys = (about["first"], "kernel"), (about["first"], "bias")
    kernel, bias = _floats(halves, keys[0]), _floats(halves, keys[1])
    for i, spread in enumerate(about["spreads"]):
        gain = spread / max((squares[i] / count) ** 0.5, spread / 4, 1e-20)
        shift = about["centres"][i] - gain * means[i]
        for unit in range(len(bias)):
            bias[unit] += kernel[unit * size + i] * shift
            kernel[unit * size + i] *= gain
    halves.write(keys[0], bytes(kernel))
    halves.write(keys[1], bytes(bias))


def _floats(halves: "Any", key: "tuple[int, str]") -> "Any":
    return array("f", bytes(halves.read(key)))
