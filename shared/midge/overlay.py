"""What a board has learned, kept beside the factory model, which is never written.

There are two slots, MODEL.a and MODEL.b. A save overwrites the one that is not in use, so a
power cut leaves the other whole. A slot is a container: b"OVER", then one b"TENS" for each
section of the model that it replaces.
"""

import json
import os
import struct

from midge import MidgeError
from midge.container import Container, write

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SLOTS = (".a", ".b")


def load(path: str, fingerprint: int, into: "dict[int, Any] | None" = None) -> "dict[int, Any]":
    """The newest whole overlay of the model at `path`, by section number.

    Given `into`, the buffers of the sections that a compiled model can change, it fills those.
    """
    slot, _, owner, numbers = _newest(path)
    if not slot:
        return {}
    if owner != fingerprint:
        raise MidgeError(
            "%s was learned by another model: put that model back, or delete %s.a and .b"
            % (path + slot, path)
        )
    if into is not None and not all(number in into for number in numbers):
        raise MidgeError(
            "%s has learned in layers that are now frozen: deploy with more --learn-layers, "
            "or delete %s.a and .b" % (path, path)
        )
    with Container(path + slot) as file:
        return {n: file.read(i + 1, into[n] if into else None) for i, n in enumerate(numbers)}


def save(path: str, fingerprint: int, sections: "dict[int, Any]") -> None:
    slot, generation, _, _ = _newest(path)
    numbers = sorted(sections)
    index = struct.pack("<%dI" % (2 + len(numbers)), generation + 1, fingerprint, *numbers)
    with open(path + SLOTS[slot == SLOTS[0]], "wb") as stream:
        write(stream, [(b"OVER", index)] + [(b"TENS", sections[number]) for number in numbers])
    if hasattr(os, "sync"):
        os.sync()


def views(model: "Any") -> "Any":
    """A `TrainableModel`'s `tensors` and `origin`."""
    path, fingerprint, names, sizes = json.loads(model._table)
    tensors, places = {}, {}
    for block, keys, sections in zip(model._blocks, names, sizes):
        start = 0
        for key, (section, size) in zip(map(tuple, keys), sections):
            tensors[key], places[key] = memoryview(block)[start : start + size], section
            start += size
    return tensors, (path, fingerprint, places)


def save_tensors(model: "Any") -> None:
    """Save what a compiled model can change."""
    tensors, (path, fingerprint, places) = views(model)
    if not path:
        raise MidgeError("this model has no file to save beside: load it by its path")
    try:
        save(path, fingerprint, {places[key]: tensors[key] for key in places})
    except OSError as error:
        raise MidgeError("cannot save %s (%s): check the free space" % (path, error))


def _newest(path: str) -> "tuple[str, int, int, list[int]]":
    """The slot in use, its generation, its model's fingerprint and its section numbers."""
    newest: "tuple[str, int, int, list[int]]" = ("", 0, 0, [])
    for slot in SLOTS:
        try:
            with Container(path + slot) as file:
                index = file.read(file.find(b"OVER"))
                generation, owner, *numbers = struct.unpack("<%dI" % (len(index) // 4), index)
                for section in range(1, file.count):
                    file.check(section)
        except (OSError, MidgeError):
            continue  # never written, or cut short
        if generation > newest[1]:
            newest = (slot, generation, owner, numbers)
    return newest
