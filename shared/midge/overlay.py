"""What a board has learned, kept beside the factory model, which is never written.

There are two slots, MODEL.a and MODEL.b. A save overwrites the one that is not in use, so a
power cut leaves the other whole. A slot is a container: b"OVER", then one b"TENS" for each
section of the model that it replaces, and for the labels and each class's examples.
"""

import json
import os
import struct

from midge import MidgeError
from midge.container import Container, write

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Slot = tuple[int, int, list[int], str]  # generation, fingerprint, section numbers, path

SLOTS = (".a", ".b")
# Numbers that no section of a model can have.
LABELS = 0x10000  # a JSON list
EXAMPLES = 0x10001  # plus the class, plus 0x10000 times the index of the first layer that learns
_END = 1 << 29


def load(path: str, fingerprint: int, into: "dict[int, Any] | None" = None) -> "dict[int, Any]":
    """The newest overlay of the model at `path`, by section number.

    Given `into`, the buffers of the sections that a compiled model can change, it fills those.
    """
    whole, damaged = survey(path)
    if damaged:
        raise MidgeError(
            "%s is damaged: delete it to go back to an earlier model, or the factory's" % damaged[0]
        )
    if not (whole and whole[-1][2]):
        return {}
    _, owner, numbers, slot = whole[-1]
    problem = "was learned by another model: put that model back" * (owner != fingerprint)
    if into is not None and any(n < LABELS and n not in into for n in numbers):
        problem = problem or "is for layers that are now frozen: deploy with more --learn-layers"
    if problem:
        raise MidgeError("%s %s, or delete %s.a and .b" % (slot, problem, path))
    return read(whole[-1], 0, EXAMPLES, into or {})


def labels(learned: "dict[int, Any]", factory: "Any") -> "Any":
    """The labels that go with what `load` returned."""
    return json.loads(bytes(learned[LABELS])) if LABELS in learned else factory


def save(path: str, fingerprint: int, sections: "dict[int, Any]", keep: bool = True) -> None:
    """Write and verify a new overlay. `keep` carries the last one's labels and examples over."""
    whole, damaged = survey(path)
    generation, slot, parts = 1, path + SLOTS[0], _Parts(sections)
    if whole:
        last = whole[-1]
        generation, slot = last[0] + 1, path + SLOTS[last[3] == slot]
        if keep and last[1] == fingerprint:
            parts.last = last
            parts.numbers += [n for n in last[2] if n >= LABELS and n not in sections]
    parts.index = struct.pack("<%dI" % (1 + len(parts)), generation, fingerprint, *parts.numbers)
    written = False
    try:
        with open(slot, "wb") as stream:
            write(stream, parts)  # type: ignore[arg-type]
        _sync()
        with Container(slot) as file:
            _check(file)
        written = True
    except (OSError, MidgeError) as error:
        raise MidgeError("cannot save %s (%s): check the free space" % (slot, error))
    finally:
        for unwanted in damaged if written else [slot]:
            if unwanted != slot or not written:
                discard(unwanted)


class _Parts:
    """A slot's sections. Those from the `last` slot are read one at a time, to spare the heap."""

    index: bytes
    last: "Slot"

    def __init__(self, sections: "dict[int, Any]") -> None:
        self.sections, self.numbers = sections, sorted(sections)

    def __len__(self) -> int:
        return 1 + len(self.numbers)

    def __iter__(self) -> "Any":
        yield b"OVER", self.index
        for n in self.numbers:
            yield (
                b"TENS",
                (self.sections if n in self.sections else read(self.last, n, n + 1, {}))[n],
            )


def discard(slot: str) -> None:
    try:
        os.remove(slot)
        _sync()
    except OSError:
        pass


def views(model: "Any") -> "Any":
    """A `TrainableModel`'s `tensors` and `origin`."""
    path, fingerprint, names, sizes, _ = json.loads(model._table)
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
    save(path, fingerprint, {places[key]: tensors[key] for key in places})


def survey(path: str) -> "tuple[list[Slot], list[str]]":
    """The whole slots, oldest first, and the damaged ones that may have been newer."""
    whole, damaged = [], []
    for slot in (path + suffix for suffix in SLOTS):
        generation = _END  # for all that is known
        try:
            if _is_unfinished(slot):
                continue
            with Container(slot) as file:
                index = file.read(file.find(b"OVER"))
                generation, owner, *numbers = struct.unpack("<%dI" % (len(index) // 4), index)
                _check(file)
            whole.append((generation, owner, numbers, slot))
        except (OSError, MidgeError) as error:
            if error.args[0] != 2:  # ENOENT
                damaged.append((generation, slot))
    whole.sort()
    return whole, [slot for age, slot in damaged if not whole or age > whole[-1][0]]


def read(slot: "Slot", low: int, high: int, into: "dict[int, Any]") -> "dict[int, Any]":
    """A slot's sections with numbers from `low` to below `high`."""
    with Container(slot[3]) as file:
        return {n: file.read(i + 1, into.get(n)) for i, n in enumerate(slot[2]) if low <= n < high}


def _is_unfinished(slot: str) -> bool:
    """Whether its save was cut short. FAT and littlefs then leave an empty file.

    Elsewhere it is shorter than its header says, and than the last entry of its table does.
    """
    with open(slot, "rb") as stream:
        header, size = stream.read(16), stream.seek(0, 2)
        if size < 16:
            return True
        magic, _, count, declared = struct.unpack_from("<4sHHI", header)
        stream.seek(min(16 * count, size))
        end = sum(struct.unpack_from("<4xII", stream.read(12) + b"\xff" * 12))
    return bool(magic == b"MIDG" and size < min(declared, end + -end % 8))


def _check(file: Container) -> None:
    for section in range(file.count):
        file.check(section)


def _sync() -> None:
    """An STM32 keeps a sector in RAM until then."""
    if hasattr(os, "sync"):
        os.sync()
