"""A network as the C library holds it, and where its files put each number."""

import struct
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
VERSION = (0, 1, 8, 0)
SETTING = "nn_c"  # the key in a model's settings for fields that affect no result


class Kind(IntEnum):
    FC = 1
    CNN = 2
    POOL = 3
    LSTM = 4
    GRU = 5
    RNN = 6
    INPUT = 9
    OUTPUT = 10
    DROPOUT = 11


GATES = {Kind.RNN: 1, Kind.GRU: 3, Kind.LSTM: 4}
# The customary activation code of each layer that ignores it.
IGNORED_ACTIVATIONS = {Kind.INPUT: 0, Kind.POOL: 1, Kind.DROPOUT: 1, Kind.GRU: 0, Kind.LSTM: 0}
# midge's names, by code. Code 0 always gives zero, and its "fast tanh" is softsign.
ACTIVATIONS = (
    *("none", "linear", "relu", "leaky_relu", "elu", "threshold", "sigmoid", "table_sigmoid"),
    *("tanh", "softsign", "gelu", "silu", "softmax"),
)
POOLS = ("none", "min", "max", "average")


class Config(NamedTuple):
    """A C struct after a layer's header. The ASCII format has only the first `in_text` fields."""

    packing: struct.Struct
    fields: list[str]
    in_text: int


CONFIGS = {
    Kind.CNN: Config(
        struct.Struct("<HH6B2xIIHH"),
        [
            *("height", "width", "channels", "filters", "size", "stride", "padding", "dilation"),
            *("weight_init", "bias_init", "out_h", "out_w"),
        ],
        8,
    ),
    Kind.POOL: Config(
        struct.Struct("<HH3BxIHH"),
        ["height", "width", "channels", "size", "stride", "pool", "out_h", "out_w"],
        6,
    ),
    Kind.DROPOUT: Config(struct.Struct("<f"), ["rate"], 1),
}
FILE_HEADERS = {"nnb1": struct.Struct("<4s5BI"), "nnp1": struct.Struct("<4sI4BI")}
LAYER_HEADERS = {"nnb1": struct.Struct("<BIB"), "nnp1": struct.Struct("<3I")}


@dataclass
class Record:
    """One layer. Its tensors are "weights" and "biases"; in int8 also "scales" and "bias_scale"."""

    kind: Kind
    width: int
    activation: int
    config: dict[str, Any] = field(default_factory=dict)
    tensors: dict[str, Array] = field(default_factory=dict)

    def weight_shape(self, inputs: int) -> tuple[int, int]:
        if self.kind == Kind.CNN:
            return self.config["filters"] * self.config["channels"], self.config["size"] ** 2
        if self.kind in GATES:  # the inputs' columns, then the state's
            return GATES[self.kind] * self.width, inputs + self.width
        return (self.width, inputs) if self.kind in (Kind.FC, Kind.OUTPUT) else (0, 0)

    def real(self) -> tuple[Array, Array]:
        """The weights and biases as floats."""
        t = self.tensors
        if "scales" not in t:
            return t["weights"], t["biases"]
        return t["weights"] * t["scales"][:, None], t["biases"] * t["bias_scale"]

    def quantized(self) -> "Record":
        """With a scale for each row of weights and one for all the biases."""
        if not self.tensors:
            return self
        weights, scales = _to_int8(self.tensors["weights"])
        biases, bias_scale = _to_int8(self.tensors["biases"][None])
        tensors = {"weights": weights, "biases": biases[0]}
        tensors |= {"scales": scales, "bias_scale": bias_scale}
        return Record(self.kind, self.width, self.activation, self.config, tensors)


@dataclass
class Network:
    records: list[Record]  # the first is the input
    int8: bool
    version: tuple[int, ...] = VERSION


def _to_int8(rows: Array) -> tuple[Array, Array]:
    """Divided in float32, and rounded half away from zero, as C's roundf does."""
    scales = abs(rows).max(1) / np.float32(127)
    scales[scales == 0] = 1e-8
    steps = (rows / scales[:, None]).astype(np.float64)
    return np.trunc(steps + np.copysign(0.5, steps)).clip(-127, 127).astype(np.int8), scales


def flip_update_gate(rows: Array) -> Array:
    """Between GRU conventions: the library's z weighs the new value, and midge's the old."""
    reset, update, new = np.split(rows, 3)
    return np.concatenate([reset, -update, new])


class Field(NamedTuple):
    name: str  # of a tensor, or "" for zeros that mean nothing
    dtype: str
    length: int


def layout(record: Record, inputs: int, key: str, int8: bool) -> list[tuple[int, list[Field]]]:
    """A layer's numbers in a file, as runs of fields and how often each run repeats."""
    rows, columns = record.weight_shape(inputs)
    count, stored = record.config.get("filters", rows), "i1" if int8 else "<f4"
    weights, biases = Field("weights", stored, columns), Field("biases", stored, count)
    scale, bias_scale = Field("scales", "<f4", 1), Field("bias_scale", "<f4", 1)
    zero = Field("", "<f4", 1)
    if not rows:
        return [] if int8 or key == "nnp1" else [(1, [zero])]
    if key == "nnp1" and int8:
        gap, end = Field("", "i1", -rows * columns % 4), Field("", "i1", -count % 4)
        return [(rows, [scale]), (rows, [weights]), (1, [gap, bias_scale, biases, end])]
    if key == "nnp1":
        return [(rows, [weights]), (1, [biases])]
    if int8:
        return [(rows, [scale, weights]), (1, [bias_scale, biases])]
    if record.kind == Kind.CNN:
        return [(2 if key == "ascii" else 1, [zero]), (rows, [zero, weights]), (1, [biases])]
    return [(1, [zero]), (rows, [zero, weights, Field("biases", stored, 1)])]
