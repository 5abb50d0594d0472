"""Asking for a class and taking its samples, from whatever source a session has."""

import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class Prompter:
    """See `Session` for the arguments."""

    def __init__(
        self, source: "Any", seconds: float, count: int, prepare: float, cue: "Any"
    ) -> None:
        self.is_sensor = hasattr(source, "rate")
        self._source = source if self.is_sensor or callable(source) else iter(source)
        self._seconds, self._count, self._prepare = seconds, count, prepare
        self._cue = cue or getattr(sys.modules.get("sensor"), "cue", None)

    def connect(self, model: "Any", needs: "dict[str, Any]", listener: "Any") -> None:
        """Check the sensor, and take the buffers for it: a listener's, if that has the same."""
        from midge_device.capture import Capture

        source, self._model = self._source, model
        source.check(needs)
        if hasattr(listener, "capture") and listener.capture.source is source:
            self._capture, self._block = listener.capture, listener.block
            return
        size = 1
        for length in model.input_shape:
            size *= length
        self._capture = Capture(source, max(size // source.channels, 1))
        self._block = self._capture.new_block()

    def ask(self, label: str, record: "Callable[[str, Any], None]") -> None:
        """Prompt, then call `record(label, samples)`. None among them marks a gap."""
        print("%s: get ready" % label)
        if self._cue:
            self._cue(label)
        time.sleep(self._prepare)
        print("%s: recording" % label)
        source = self._source
        if self.is_sensor:
            with self._capture as capture:
                capture.interleave(self._model)
                block, count = self._block, int(self._seconds * source.rate / capture.hop)
                record(label, (block if capture.read(block) else None for _ in range(count)))
        elif callable(source):
            record(label, (source() for _ in range(self._count)))
        else:
            record(label, (x for _, x in zip(range(self._count), source)))
