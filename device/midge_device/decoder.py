"""Live decisions from a sensor, such as a wearer's intent from EMG. See docs/decisions.md."""

from time import ticks_diff, ticks_ms  # type: ignore[attr-defined]

from machine import idle

from midge_device.listener import Listener

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from midge_device.capture import Source


class Decoder(Listener):
    """While an electrode is off or samples are missing, it says rest and `signal_ok` is False."""

    def __init__(self, model: "Any", sensor: "Source", **changes: "Any") -> None:
        super().__init__(model, sensor, **changes)
        self._patience = 2000 * (self.capture.hop + sensor.backlog) // sensor.rate + 2  # ms
        self._stalled = self.signal_ok = False

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self.reset()

    def decide(self) -> int:
        """Wait for the next hop, and give the index of the label that holds now."""
        capture = self.capture
        block, start, sound = self.block, ticks_ms(), False
        while capture.waiting() < capture.hop:
            if ticks_diff(ticks_ms(), start) > self._patience:
                self._keep_running()
                self._stalled = True
                break
            idle()
        else:  # the block after a stall may start before it
            sound = capture.read(block) and not self._stalled
            self._stalled = False
        self.signal_ok = sound
        if sound:
            self.step(block)
        else:
            self.reset()
        return self.index
