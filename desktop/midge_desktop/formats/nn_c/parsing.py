"""From the bytes of any of the three formats to a Network. Nothing in them is trusted."""

import re
from itertools import islice, pairwise
from struct import Struct
from typing import Any

import numpy as np

from midge import MidgeError, checks
from midge_desktop.formats.nn_c.network import (
    ACTIVATIONS,
    CONFIGS,
    FILE_HEADERS,
    LAYER_HEADERS,
    POOLS,
    Array,
    Field,
    Kind,
    Network,
    Record,
    layout,
)

_UNFINISHED = {0: "none", 7: "attention", 8: "transformer"}  # they compute nothing in the library


def parse(content: bytes) -> Network:
    source = _Binary(content) if content[:4] in (b"NNB1", b"NNP1") else _Text(content)
    int8, *version, depth = source.file_header()
    if int8 not in (0, 1):
        raise damaged(f"its int8 flag is {int8}")
    checks.whole("the number of layers", depth, 2, checks.MAX_LAYERS)
    records: list[Record] = []
    try:
        for number in range(depth):
            records.append(_record(source, records[-1].width if number else 0))
        for number, (before, record) in enumerate(pairwise(records), 1):  # noqa: B007
            for repeats, fields in layout(record, before.width, source.key, bool(int8)):
                for field, values in zip(fields, source.run(repeats, fields), strict=True):
                    if field.name:
                        record.tensors[field.name] = (
                            values if field.name == "weights" else values.ravel()
                        )
            if not all(np.isfinite(tensor).all() for tensor in record.tensors.values()):
                raise MidgeError("it holds NaN or infinity: train it again at a lower rate")
    except MidgeError as error:
        raise MidgeError(f"layer {number}: {error}") from error
    source.finish()
    return Network(records, bool(int8), tuple(version))


def damaged(cause: str) -> MidgeError:
    return MidgeError(f"the file is damaged ({cause}): save or copy it again")


def _record(source: "_Binary | _Text", inputs: int) -> Record:
    code, width, activation = source.layer_header()
    if code in _UNFINISHED:
        raise MidgeError(f"its type is {_UNFINISHED[code]}, which computes nothing: remove it")
    if code not in list(Kind) or activation >= len(ACTIVATIONS):
        raise damaged(f"type {code} or activation {activation} is unknown")
    if (code == Kind.INPUT) != (inputs == 0):
        raise damaged("the first layer, and no other, must be the input")
    record = Record(Kind(code), width, activation)
    if record.kind in CONFIGS:
        fields = CONFIGS[record.kind].fields
        record.config = dict(zip(fields, source.config(record.kind), strict=False))
        # The library works these widths out again too.
        record.width = inputs if code == Kind.DROPOUT else _window_outputs(record.config, inputs)
    checks.whole("its width", record.width)
    if ACTIVATIONS[activation] == "softmax" and code != Kind.OUTPUT:
        raise damaged("only an output layer may have softmax")
    return record


def _window_outputs(c: dict[str, Any], inputs: int) -> int:
    height, width, padding = c["height"], c["width"], 2 * c.get("padding", 0)
    if c["channels"] * height * width != inputs:
        raise damaged(f"{c['channels']} x {height} x {width} is not the {inputs} values before it")
    fits = c["stride"] and 0 < c["size"] <= min(height, width) + padding
    if not fits or c.get("dilation", 1) != 1 or c.get("pool", 0) >= len(POOLS):
        raise damaged("its size, stride, dilation or kind of pool is impossible")
    out_h, out_w = ((n + padding - c["size"]) // c["stride"] + 1 for n in (height, width))
    return int(c.get("filters", c["channels"]) * out_h * out_w)


class _Binary:
    def __init__(self, content: bytes) -> None:
        self.key, self._rest = content[:4].decode().lower(), memoryview(content)

    def file_header(self) -> list[int]:
        _, int8, *version, depth = self._unpack(FILE_HEADERS[self.key])
        return [int8, *(version[::-1] if self.key == "nnp1" else version), depth]

    def layer_header(self) -> list[int]:
        return self._unpack(LAYER_HEADERS[self.key])

    def config(self, kind: Kind) -> list[Any]:
        return self._unpack(CONFIGS[kind].packing)

    def run(self, repeats: int, fields: list[Field]) -> list[Array]:
        ends = np.cumsum([np.dtype(field.dtype).itemsize * field.length for field in fields])
        rows = np.frombuffer(self._take(repeats * int(ends[-1])), np.uint8).reshape(repeats, -1)
        parts = np.split(rows, ends[:-1], axis=1)
        return [part.copy().view(field.dtype) for part, field in zip(parts, fields, strict=True)]

    def finish(self) -> None:
        if bytes(self._rest).strip(b"\x00\xff"):  # a dump of flash memory is padded with these
            raise damaged(f"{len(self._rest)} bytes follow the last layer")

    def _unpack(self, packing: Struct) -> list[Any]:
        return list(packing.unpack(self._take(packing.size)))

    def _take(self, count: int) -> memoryview:
        if count > len(self._rest):
            raise damaged("it ends too soon")
        taken, self._rest = self._rest[:count], self._rest[count:]
        return taken


class _Text:
    key = "ascii"

    def __init__(self, content: bytes) -> None:
        self._text = content.decode("utf-8-sig", "replace")
        self._words = re.finditer(r"\S+", self._text)
        self._taken = 0

    def file_header(self) -> list[int]:
        return self._wholes(6)

    def layer_header(self) -> list[int]:
        return self._wholes(3)

    def config(self, kind: Kind) -> list[Any]:
        if kind == Kind.DROPOUT:
            return [float(self._take(1)[0])]
        return self._wholes(CONFIGS[kind].in_text)

    def run(self, repeats: int, fields: list[Field]) -> list[Array]:
        ends, first = np.cumsum([field.length for field in fields]), self._taken
        rows = self._take(repeats * int(ends[-1])).reshape(repeats, -1)
        is_int8 = np.repeat([field.dtype == "i1" for field in fields], np.diff(ends, prepend=0))
        self._check(first, is_int8 & (rows != rows.clip(-128, 127).round()), "an int8 value")
        parts = np.split(rows, ends[:-1], axis=1)
        with np.errstate(over="ignore"):
            return [part.astype(field.dtype) for part, field in zip(parts, fields, strict=True)]

    def finish(self) -> None:
        if next(self._words, None):
            raise damaged(f"{self._place(self._taken)} follows the last layer")

    def _wholes(self, count: int) -> list[int]:
        values = self._take(count)
        self._check(self._taken - count, values != values.clip(0, 2**32).round(), "a whole number")
        return [int(value) for value in values]

    def _take(self, count: int) -> Array:
        if 2 * count > len(self._text):
            raise damaged("it ends too soon")
        values = np.fromiter(map(_number, islice(self._words, count)), np.float64)
        self._check(self._taken, ~np.isfinite(values), "a finite number")
        if len(values) < count:
            raise damaged("it ends too soon")
        self._taken += count
        return values

    def _check(self, first: int, wrong: Array, wanted: str) -> None:
        if wrong.any():
            raise damaged(f"{self._place(first + int(wrong.argmax()))} is not {wanted}")

    def _place(self, index: int) -> str:
        word = next(islice(re.finditer(r"\S+", self._text), index, None))
        line = self._text.count("\n", 0, word.start()) + 1
        return f"{word[0][:20]!r} on line {line}"


def _number(word: re.Match[str]) -> float:
    try:
        return float(word[0])
    except ValueError:
        return np.nan
