"""A compiled model that learns. MicroPython only; docs/learning.md is its manual."""

import struct
from array import array

from midge import MidgeError
from midge.compiled import CompiledModel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

RATE_OFFSET = 4  # bytes into the registers that native code keeps in the arena
LOSS_OFFSET = 8
MAX_RATE = 1000
DIVERGED = 1  # why native code did not learn from a sample
BAD_TARGET = 2


class TrainableModel(CompiledModel):
    """Made by `midge.load`, which also gives it these:

    `tensors` has a live view of the float32 bytes of each tensor, by (layer index, name).
    `origin` is the model's path, its fingerprint, and each tensor's section by the same key.
    """

    tensors: "dict[tuple[int, str], Any]"
    origin: "Any"

    def __init__(self, call: "Any", arena: bytearray, blocks: "list[Any]", about: "Any") -> None:
        super().__init__(call, arena, blocks, about)
        learning = about["learning"]
        self._registers = learning["registers"]
        self._number = array("f", (0,))  # the target of a model with one output
        self.feature_count = learning["features"]
        self.learning_rate = learning["rate"]

    def learn(self, x: "Any", target: "Any") -> None:
        """Learn from one sample or time step. `target` is a class, a label or the outputs."""
        if isinstance(target, str) and target in (self.labels or ()):
            target = self.labels.index(target)
        routine = "learn"
        if isinstance(target, int) or isinstance(target, float):  # noqa: SIM101 (a tuple allocates)
            if self._outputs == 1:
                self._number[0], target = target, self._number
            elif "learn_label" in self._routines:
                routine = "learn_label"
                if 0 <= target < self._outputs and target == int(target):
                    target = int(target)
        if verdict := self._run(routine, x, target):
            from midge.arguments import refusal

            raise refusal(verdict == DIVERGED)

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
        return struct.unpack_from("f", self._arena, self._registers + LOSS_OFFSET)[0]

    @property
    def learning_rate(self) -> "Any":
        return struct.unpack_from("f", self._arena, self._registers + RATE_OFFSET)[0]

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        if not (isinstance(rate, int) or isinstance(rate, float)) or not 0 <= rate <= MAX_RATE:  # noqa: SIM101
            raise MidgeError("learning_rate must be a number from 0 to %d" % MAX_RATE)
        struct.pack_into("f", self._arena, self._registers + RATE_OFFSET, rate)

    def save(self) -> None:
        """Keep what has been learned beside the model's file, where `midge.load` finds it."""
        from midge import overlay

        path, fingerprint, _ = self.origin
        if not path:
            raise MidgeError("this model has no file to save beside: load it by its path")
        self.flush()
        try:
            overlay.save(path, fingerprint, self.sections())
        except OSError as error:
            raise MidgeError("cannot save %s (%s): check the free space" % (path, error))

    def sections(self) -> "dict[int, Any]":
        """`tensors` by section number, as an overlay holds them."""
        return {section: self.tensors[key] for key, section in self.origin[2].items()}
