"""From a Network to the bytes of any of the three formats."""

import struct
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from midge import MidgeError
from midge_desktop.formats import Request
from midge_desktop.formats.nn_c.network import (
    CONFIGS,
    FILE_HEADERS,
    LAYER_HEADERS,
    Array,
    Network,
    Record,
    layout,
)


def encode(network: Network, request: Request) -> bytes:
    for record in network.records:  # the ASCII format is read into the same structs
        _packed_config(record)
    if request.key == "ascii":
        return "".join(f"{line}\n" for line in _lines(network, request.six_decimals)).encode()
    return b"".join(_pieces(network, request.key))


def _pieces(network: Network, key: str) -> Iterator[bytes]:
    version = network.version[::-1] if key == "nnp1" else network.version
    yield FILE_HEADERS[key].pack(key.upper().encode(), network.int8, *version, len(network.records))
    for record in network.records:
        yield LAYER_HEADERS[key].pack(record.kind, record.width, record.activation)
        yield _packed_config(record)
    for run in _runs(network, key):
        yield np.hstack([part.view(np.uint8) for part in run]).tobytes()


def _packed_config(record: Record) -> bytes:
    try:
        return CONFIGS[record.kind].packing.pack(*_config(record)) if record.config else b""
    except struct.error as error:
        raise MidgeError(
            f"a {record.kind.name} layer has over 255 channels or pixels in a kernel, stride or "
            "padding, or an image over 65,535 pixels wide: make it smaller"
        ) from error


def _config(record: Record) -> list[Any]:
    return [record.config[name] for name in CONFIGS[record.kind].fields]


def _lines(network: Network, six_decimals: bool) -> Iterator[str]:
    yield from (str(int(network.int8)), " ".join(map(str, network.version)))
    yield str(len(network.records))
    for record in network.records:
        config = _config(record)[: CONFIGS[record.kind].in_text] if record.config else []
        header = f"{record.kind:d} {record.width} {record.activation}"
        yield " ".join([header, *(f"{value:g}" for value in config)])
    for run in _runs(network, "ascii", zero_type="i1"):
        yield "\n".join(np.hstack([_spelled(part, six_decimals) for part in run]).flat)


def _spelled(values: Array, six_decimals: bool) -> Array:
    """Floats get the library's six decimals where those are exact, and else nine digits."""
    if values.dtype == np.int8:
        return values.astype(str).astype(object)
    words = np.array([f"{value:f}" for value in values.ravel().tolist()], object)
    if not six_decimals:
        inexact = words.astype(np.float32) != values.ravel()
        words[inexact] = [f"{value:.9g}" for value in values.ravel()[inexact].tolist()]
    return words.reshape(values.shape)


def _runs(network: Network, key: str, zero_type: str = "") -> Iterator[list[Array]]:
    """For each run of the layout, its fields as matrices with a row for each repeat."""
    for before, record in pairwise(network.records):
        for repeats, fields in layout(record, before.width, key, network.int8):
            yield [
                np.ascontiguousarray(record.tensors[name], dtype).reshape(repeats, length)
                if name
                else np.zeros((repeats, length), zero_type or dtype)
                for name, dtype, length in fields
            ]
