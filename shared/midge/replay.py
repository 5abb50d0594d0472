"""A bounded store of examples, in the order in which they were recorded.

An example is a row of float32 features, of which the upper 16 bits are kept: two to three
digits, over the whole range. MicroPython's own half floats can round 1.9999 to 1.
"""

import struct
from array import array

from midge import MidgeError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

FEWEST = 12  # examples of a class, to have some to hold back
_MOST = 64
_BYTES = 32 * 1024  # of all classes together
UNUSED = -1e9  # the bias of an output that has no class yet


class Replay:
    def __init__(self, features: int, classes: int) -> None:
        self.takes: "list[Any]" = [b""] * classes
        self.row = array("f", range(features))
        self._size = 2 * features
        self._packed, self._spread = "<%dH" % features, "<" + "xxH" * features
        # Even, so that thinning keeps the spacing, and at least FEWEST after it.
        self._capacity = max(min(_BYTES // (self._size * classes), _MOST) & ~1, 2 * FEWEST)

    def fill(self, label: int, rows: "Iterable[Any]") -> None:
        """Replace a class's examples. Of more than fit, evenly spaced ones are kept."""
        size, count, stride = self._size, 0, 1
        take = memoryview(bytearray(self._capacity * size))
        for number, row in enumerate(rows):
            if number % stride:
                continue
            if count == self._capacity:
                count, stride = count // 2, stride * 2
                for index in range(size, count * size, size):
                    take[index : index + size] = take[2 * index : 2 * index + size]
            struct.pack_into(self._packed, take, count * size, *struct.unpack(self._spread, row))
            count += 1
        if count < FEWEST:
            raise MidgeError(
                "only %d of the %d examples needed: record for longer, and check the sensor"
                % (count, FEWEST)
            )
        self.takes[label] = bytes(take[: count * size])

    def count(self, label: int) -> int:
        return len(self.takes[label]) // self._size

    def training(self, label: int) -> range:
        """The first two thirds. A gap follows, as neighbouring windows overlap."""
        return range(self.count(label) * 2 // 3)

    def held_back(self, label: int) -> range:
        """The last quarter."""
        return range(self.count(label) * 3 // 4, self.count(label))

    def example(self, label: int, index: int) -> "Any":
        """In `row`, which the next call overwrites."""
        halves = struct.unpack_from(self._packed, self.takes[label], index * self._size)
        struct.pack_into(self._spread, self.row, 0, *halves)
        return self.row
