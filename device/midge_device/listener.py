"""A model and its rule on a live sensor: what the decoder and the monitor have in common."""

import midge
from midge import MidgeError
from midge.decisions import Decider
from midge_device.capture import Capture

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from midge_device.capture import Source


class Listener(Decider):
    """`model` may be a path. The sensor runs inside a `with` block."""

    def __init__(self, model: "Any", sensor: "Source", **changes: "Any") -> None:
        super().__init__(midge.load(model) if isinstance(model, str) else model, **changes)
        shape = self.model.input_shape
        for name, wanted in (self.sensor or {"channels": shape[-1]}).items():
            found = getattr(sensor, name)
            if found != wanted and not (name == "scale" and 0.999 < found / wanted < 1.001):
                raise MidgeError(
                    "the model needs a sensor with %s %r, not %r: change sensor.py, or train again"
                    % (name, wanted, found)
                )
        self.capture = Capture(sensor, shape[0] if len(shape) == 2 else 1)
        self.block = self.capture.new_block()
        self._started = False

    def __enter__(self) -> "Any":
        labels = self.model.labels or []  # personalising may have added one
        self.labels[: len(labels)] = labels
        self.capture.start()
        self.capture.interleave(self.model)
        self.restart()
        self._started = True
        return self

    def __exit__(self, *_: object) -> None:
        self.capture.stop()
        self._started = False

    def _check_started(self) -> None:
        if not self._started:
            raise MidgeError("the sensor is not running: do this inside a `with` block")

    def _kept(self, suffix: str, content: "Any" = None) -> "Any":
        """Read or write a small file beside the model's. A power cut leaves the old or the new."""
        from midge import overlay

        model, key = self.model, self.rule.get("key", 0)
        path = (getattr(model, "_source", None) or model.origin or (None,))[0]
        if content:
            if not isinstance(path, str):
                raise MidgeError("this model has no file to save beside: load it by its path")
            overlay.save(path + suffix, key, {0: content})
        elif isinstance(path, str):
            content = overlay.load(path + suffix, key).get(0)
        midge._forget_loaders()
        return content
