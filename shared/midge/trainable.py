"""A compiled model that learns. MicroPython only; docs/learning.md is its manual.

All of this stays in a board's RAM, so setting up is left to the loader, and messages to
`midge.arguments`.
"""

import struct

from midge.compiled import CompiledModel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_RATE = 1000


class TrainableModel(CompiledModel):
    """Made by `midge.load`. `tensors` and `origin` cost RAM only once they are asked for."""

    tensors: "dict[tuple[int, str], Any]"  # live views of float32 bytes, by (layer index, name)
    origin: "Any"  # the model's path, its fingerprint, and each tensor's section by the same key
    feature_count: int
    _registers: "Any"  # a view of two floats in the arena: the rate and the last loss
    _number: "Any"  # an array for the target of a model with one output
    _table: str  # where each tensor lies, as JSON

    def __getattr__(self, name: str) -> "Any":
        if name != "tensors" and name != "origin":
            raise AttributeError(name)
        from midge import overlay

        self.tensors, self.origin = overlay.views(self)
        return getattr(self, name)

    def learn(self, x: "Any", target: "Any") -> None:
        """Learn from one sample or time step. `target` is a class, a label or the outputs."""
        if isinstance(target, str) and target in (self.labels or ()):
            target = self.labels.index(target)
        routine = "learn"
        if _is_number(target):
            if self._outputs == 1:
                self._number[0], target = target, self._number
            elif "learn_label" in self._routines:
                routine = "learn_label"
                if 0 <= target < self._outputs and target == int(target):
                    target = int(target)
        if verdict := self._run(routine, x, target):
            from midge.arguments import refusal

            raise refusal(verdict)

    def flush(self) -> None:
        """Apply the gradients that have accumulated so far."""
        self._run("flush", None, None)

    def reset_optimizer(self) -> None:
        """Forget the moments and any accumulated gradients, and undo the rate's decay."""
        self._run("reset_optimizer", None, None)

    def features(self, x: "Any", out: "Any") -> "Any":
        """Run the model, and put the input of the last layer that learns in `out`."""
        self._run("features", x, out)
        return out

    @property
    def last_loss(self) -> "Any":
        return struct.unpack("ff", self._registers)[1]

    @property
    def learning_rate(self) -> "Any":
        return struct.unpack("ff", self._registers)[0]

    @learning_rate.setter
    def learning_rate(self, value: float) -> None:
        if not (_is_number(value) and 0 <= value <= MAX_RATE):
            from midge.arguments import refusal

            raise refusal(0)
        struct.pack_into("f", self._registers, 0, value)

    def save(self) -> None:
        """Keep what has been learned beside the model's file, where `midge.load` finds it."""
        from midge import _forget_loaders, overlay

        self.flush()
        overlay.save_tensors(self)
        _forget_loaders()


def _is_number(value: "Any") -> bool:
    return isinstance(value, int) or isinstance(value, float)  # noqa: SIM101 (a tuple allocates)
