"""What a `TrainableModel` does only now and then. A board loads this when it is first needed."""

import json
import struct

import midge
from midge import MidgeError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_RATE = 1000
DIVERGED, BAD_TARGET = 1, 2  # what "learn" returns for a sample that it has refused


class Upkeep:
    """These count as the model's own attributes."""

    def __init__(self, model: "Any") -> None:
        self._model = model

    def save(self) -> None:
        """Keep what has been learned beside the model's file, where `midge.load` finds it."""
        from midge import overlay

        self._model.flush()
        overlay.save_tensors(self._model)
        midge._forget_loaders()

    def reset_optimizer(self) -> None:
        """Forget the moments and any accumulated gradients, and undo the rate's decay."""
        self._model._run("reset_optimizer", None, None)

    @property
    def feature_count(self) -> "Any":
        return json.loads(self._model._table)[-1]

    @property
    def last_loss(self) -> "Any":
        return struct.unpack("ff", self._model._registers)[1]

    @property
    def tensors(self) -> "Any":
        """Live views of the float32 bytes of what learns, by (layer index, name)."""
        return self._with_views().tensors

    @property
    def origin(self) -> "Any":
        """The model's path, its fingerprint, and each tensor's section by the same key."""
        return self._with_views().origin

    def _with_views(self) -> "Any":
        from midge import overlay

        self._model.tensors, self._model.origin = overlay.views(self._model)
        return self._model

    def error(self, verdict: int) -> MidgeError:
        """Why `learn` left the model as it was. 0 stands for a bad learning rate."""
        if verdict == DIVERGED:
            return MidgeError(
                "training diverged: lower the learning rate, or scale the inputs down"
            )
        if verdict == BAD_TARGET:
            return MidgeError("this model's loss needs targets from 0 to 1")
        return MidgeError("learning_rate must be a number from 0 to %d" % MAX_RATE)
