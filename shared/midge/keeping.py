"""What a session keeps in the overlay: weights, labels, speed levels and examples, as one."""

import json
from binascii import crc32
from struct import unpack_from

from midge import MidgeError, overlay
from midge.committing import commit, discard
from midge.container import Container
from midge.replay import Replay

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Keeper:
    """`labels`, `levels` and `replay` are the session's own until `save` succeeds.

    `baseline` is the memory of the model's Baseline layer, if it has one.
    """

    def __init__(self, halves: "Any", baseline: "Any") -> None:
        self._halves, self._baseline, about = halves, baseline, halves.about
        self._path, self._fingerprint = halves.origin
        if not self._path:
            raise MidgeError("a session saves beside the model's file: load it by its path")
        self._start = about["head" if about.get("method") == "lda" else "first"]
        # The largest first, since the heap is in pieces.
        self._snapshot = {
            key: bytearray(len(halves.read(key))) for key in halves.places if key[0] >= self._start
        }
        self.replay = Replay(about["features"], halves.model.output_shape[-1])
        self._stamp = -1

    def refresh(self) -> None:
        """Take up what was saved, if the layers that make features are not those last seen.

        Examples that other layers, or another baseline, have made are of no use.
        """
        halves, baseline = self._halves, self._baseline
        stamp = crc32(baseline[: 2 + len(baseline) // 2] if baseline else b"", self._start)
        for key in sorted(halves.places):
            if key[0] in halves.about["trunk"]:
                stamp = crc32(halves.read(key), stamp)
        if stamp == self._stamp:
            return
        takes, first, found = self.replay.takes, overlay.EXAMPLES, {}
        notes = self._notes()
        if notes.get("stamp") == stamp:
            rooms = dict(enumerate(self.replay.rooms, first))
            found = overlay.read(self._newest()[0], first, first + len(takes), rooms)
        takes[:] = [found.get(first + label, b"") for label in range(len(takes))]
        self.labels = list(halves.model.labels or map(str, range(len(takes))))
        self.levels = notes.get("levels", [0] * len(takes))  # 0 where not measured
        self.saved, self._stamp = [bool(take) for take in takes], stamp

    def remember(self) -> None:
        """Copy the weights that training changes."""
        for key, copy in self._snapshot.items():
            memoryview(copy)[:] = self._halves.read(key)

    def undo(self) -> None:
        """Go back to that copy."""
        for key, copy in self._snapshot.items():
            self._halves.write(key, copy)

    def save(self) -> None:
        """If this raises anything, the flash holds the old model."""
        self._check_file()
        halves, notes = self._halves, {"labels": self.labels[:], "stamp": self._stamp}
        if any(self.levels):
            notes["levels"] = self.levels[:]
        sections = {overlay.NOTES: json.dumps(notes).encode()}
        for key, section in halves.places.items():
            data = sections[section] = halves.read(key)
            # NaN, unless all are finite.
            if sum(unpack_from("f", data, start)[0] for start in range(0, len(data), 4)) * 0:
                raise MidgeError("training diverged: check the sensor, and record again")
        sections.update(enumerate(self.replay.takes, overlay.EXAMPLES))
        saved, old = [bool(take) for take in self.replay.takes], self._newest()
        try:
            commit(self._path, self._fingerprint, sections, False)
            halves.adopt(notes)
        except BaseException:
            if (new := self._newest()) and new != old:
                discard(new[0][3])
            raise
        self.saved = saved

    def roll_back(self) -> None:
        whole, places = overlay.survey(self._path)[0], self._halves.places.values()
        usable = [
            owner == self._fingerprint and all(n in places for n in numbers if n < overlay.NOTES)
            for _, owner, numbers, _ in whole[:-1]
        ]
        if not (any(usable) or (whole and whole[-1][0] == 1)):
            raise MidgeError("there is no earlier model: reset() goes back to the factory's")
        self._change(discard, whole[-1][3])

    def reset(self) -> None:
        self._change(commit, self._path, self._fingerprint, {}, False)

    def restore(self, slots: "Any" = (), first: int = 0) -> None:
        """From this layer on, the weights in the one slot given, or else the factory's."""
        halves = self._halves
        for key, section in halves.places.items():
            if key[0] >= first:
                path, index = self._path, section
                for _, _, numbers, slot in slots:
                    if section in numbers:
                        path, index = slot, 1 + numbers.index(section)
                with Container(path) as file:
                    halves.load(key, file, index)

    def _change(self, action: "Any", *arguments: "Any") -> None:
        """Alter the flash. The model in RAM then follows it, even after an interruption."""
        self._check_file()
        try:
            action(*arguments)
            self._reload()
        except BaseException:
            self._reload()
            raise

    def _reload(self) -> None:
        notes = self._notes()
        self.restore(self._newest())
        self._halves.restart()
        self._halves.adopt(notes)
        self._stamp = -1
        self.refresh()

    def _check_file(self) -> None:
        """Beside another model, this one's overlay would stop it loading."""
        with Container(self._path) as file:
            if file.fingerprint != self._fingerprint:
                raise MidgeError("%s has changed: load it again" % self._path)

    def _notes(self) -> "Any":
        return overlay.notes(overlay.load(self._path, self._fingerprint, low=overlay.NOTES))

    def _newest(self) -> "Any":
        """A list of that slot, or an empty one."""
        return overlay.survey(self._path)[0][-1:]
