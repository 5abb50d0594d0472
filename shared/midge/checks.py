"""Checks of the settings that a user or a model file gives, and the limits on a model's size."""

from midge import MidgeError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_LAYERS = 1024
MAX_RANK = 4
MAX_TENSOR = 1 << 24  # values in one tensor of one sample, or in one weight
MAX_TAPS = 1 << 16  # pixels under a sliding window
MAX_WORKSPACE = 1 << 26  # values that all layers produce or gather for one sample


def whole(name: str, value: "Any", low: int = 1, high: int = MAX_TENSOR) -> int:
    integral = isinstance(value, int) or hasattr(value, "__index__")
    if not integral or isinstance(value, bool) or not low <= value <= high:
        raise MidgeError("%s must be a whole number from %d to %d: %r" % (name, low, high, value))
    return int(value)


def wholes(name: str, values: "Any", low: int = 1) -> "tuple[int, ...]":
    """A tuple from a list, a tuple or one number."""
    values = values if isinstance(values, (tuple, list)) else (values,)
    return tuple(whole(name, value, low) for value in values)


def shape(name: str, value: "Any") -> "tuple[int, ...]":
    lengths = wholes(name, value)
    if not 1 <= len(lengths) <= MAX_RANK:
        raise MidgeError("%s must have 1 to %d axes: %r" % (name, MAX_RANK, value))
    size = 1
    for length in lengths:
        size *= length
    if size > MAX_TENSOR:
        raise MidgeError("%s %r holds over %d values: make it smaller" % (name, value, MAX_TENSOR))
    return lengths


def number(name: str, value: "Any", low: float = 0.0, high: float = 1e30) -> float:
    real = isinstance(value, (int, float)) or getattr(value, "ndim", None) == 0
    if not real or not low <= value <= high:
        raise MidgeError("%s must be a number from %g to %g: %r" % (name, low, high, value))
    return float(value)


def flag(name: str, value: "Any") -> bool:
    if value not in (True, False):
        raise MidgeError("%s must be True or False: %r" % (name, value))
    return bool(value)


def choice(name: str, value: "Any", choices: "Any") -> str:
    if not isinstance(value, str) or value not in choices:
        raise MidgeError("unknown %s %r: use %s" % (name, value, ", ".join(sorted(choices))))
    return value
