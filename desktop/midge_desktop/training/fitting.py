"""The training loop."""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from tqdm import tqdm

from midge import MidgeError, checks
from midge.learning import DivergenceError
from midge.model import Model
from midge.optimizers import Adam, Optimizer
from midge_desktop.data.dataset import Array, Dataset
from midge_desktop.data.splitting import hold_out
from midge_desktop.training import batches
from midge_desktop.training.evaluation import evaluate
from midge_desktop.training.history import Epoch, History, Monitor
from midge_desktop.training.scaling import TargetScaling

Augmentation = Callable[[Array, Array, np.random.Generator], tuple[Array, Array]]
ClassWeights = Literal["balanced"] | Sequence[float] | Mapping[str, float] | None
Decay = float | Literal["plateau", "cosine"]

DEFAULT_RATE = 0.003
_PATIENCE_UPDATES = 600  # small data has few updates in an epoch, so it needs more epochs
_EXPLODED = 1e4  # times the first batch's loss


def fit(
    model: Model,
    x: Any,
    y: Any = None,
    *,
    epochs: int | None = None,
    batch_size: int = 32,
    validation: float | Dataset | tuple[Any, Any] | None = 0.1,
    groups: Any = None,
    patience: int | None = None,
    monitor: Monitor = "loss",
    optimizer: Optimizer | None = None,
    learning_rate: float | None = None,
    decay: Decay = "plateau",
    class_weights: ClassWeights = None,
    augment: Augmentation | None = None,
    depth: int = 0,
    scale_targets: bool = False,
    resume: History | None = None,
    seed: int = 0,
    progress: bool = True,
) -> History:
    """Train `model` in place on arrays or a Dataset, and leave it with its best epoch's weights.

    Ctrl-C ends training early and returns. Divergence raises MidgeError, with the best weights
    back in place. docs/training.md describes each option.
    """
    data = batches.as_dataset(model, x, y, groups)
    model.labels = model.labels or data.labels
    seed = checks.whole("seed", seed, 0, 0xFFFFFFFF)
    data, held_out = _with_validation(model, data, validation, seed)
    count = batches.count_batches(data, checks.whole("batch_size", batch_size, 1, sys.maxsize))
    usual_patience = min(max(round(_PATIENCE_UPDATES / count), 6), 60)
    patience = usual_patience if patience is None else checks.whole("patience", patience, 0)
    epochs = 10 * usual_patience if epochs is None else checks.whole("epochs", epochs)
    if not isinstance(decay, str):
        decay = checks.number("decay", decay, 1e-6, 1.0)
    elif decay not in ("plateau", "cosine"):
        raise MidgeError(f"decay must be a factor per epoch, 'plateau' or 'cosine', not {decay!r}")
    checks.choice("monitor", monitor, ("loss", "accuracy"))

    optimizer = optimizer or (resume and resume.optimizer) or model.optimizer or Adam(DEFAULT_RATE)
    if learning_rate is not None:
        optimizer.learning_rate = checks.number("learning_rate", learning_rate)
    history = resume or History(optimizer, optimizer.learning_rate)
    with ExitStack() as afterwards:
        afterwards.callback(
            vars(model).update, optimizer=model.optimizer, class_weights=model.class_weights
        )
        model.optimizer = optimizer
        if class_weights is not None:
            model.class_weights = _class_weights(model, data, class_weights)
        if scale_targets:
            scaling = TargetScaling(model, data)
            data, held_out = scaling.scaled(data), held_out and scaling.scaled(held_out)
            afterwards.enter_context(scaling.scaled_outputs())
        run = _Run(model, data, held_out, history, batch_size, augment, depth, seed, monitor)
        with tqdm(
            total=count, unit="batch", leave=False, disable=None if progress else True
        ) as bar:
            run.train(epochs, patience, decay, bar, log=progress and bar.disable)
    return history


@dataclass
class _Run:
    model: Model
    data: Dataset
    held_out: Dataset | None
    history: History
    batch_size: int
    augment: Augmentation | None
    depth: int
    seed: int
    monitor: Monitor
    first_loss: float | None = None

    def train(self, epochs: int, patience: int, decay: Decay, bar: Any, log: bool) -> None:
        model, history = self.model, self.history
        if history.last_weights is None:
            self._record(0, None)
        else:
            model.set_weights(history.last_weights)
        history.stopped = "finished"
        number, last = len(history.epochs), len(history.epochs) + epochs
        try:
            while number < last:
                if decay == "cosine":
                    model.learning_rate = (
                        history.first_rate * (1 + math.cos(math.pi * number / last)) / 2
                    )
                number += 1
                bar.set_description(f"epoch {number}/{last}", refresh=False)
                bar.reset()
                epoch = self._record(number, self._train_epoch(number, bar))
                bar.set_postfix_str(str(epoch), refresh=False)
                if log:
                    print(f"epoch {number}/{last}: {epoch}", file=sys.stderr)
                if not isinstance(decay, str):
                    model.learning_rate *= decay
                if 0 < patience <= history.stale_epochs:
                    history.stopped = "early"
                    break
                if (
                    decay == "plateau"
                    and history.stale_epochs
                    and not history.stale_epochs % max(patience // 3, 2)
                ):
                    model.learning_rate /= 2
        except KeyboardInterrupt:
            history.stopped = "interrupted"
        except DivergenceError as error:
            raise MidgeError(
                f"training diverged in epoch {number}: lower the learning rate from "
                f"{model.learning_rate:g}, clip the gradient, or scale the inputs and targets"
            ) from error
        finally:
            model.set_weights(history.best_weights)

    def _train_epoch(self, number: int, bar: Any) -> float:
        """Each epoch has a generator of its own, so a resumed run shuffles like an unbroken one."""
        rng = np.random.default_rng([self.seed, number])
        every_step = batches.has_step_targets(self.model, self.data)
        learn, total = self.model.learn_batch, 0.0
        for x, y in batches.shuffled_batches(self.data, self.batch_size, every_step, rng):
            size = len(x)
            if self.augment:
                x, y = self.augment(x, y, rng)
            loss = learn(x, y, every_step=every_step, depth=self.depth)
            if self.first_loss is None:
                self.first_loss = max(loss, 1.0)
            total += loss * size
            bar.update()
        self.model.flush()
        if total / len(self.data) > _EXPLODED * (self.first_loss or 1):
            raise DivergenceError
        return total / len(self.data)

    def _record(self, number: int, loss: float | None) -> Epoch:
        report = self.held_out and evaluate(self.model, self.held_out)
        scores = (report.loss, report.accuracy) if report else ()
        epoch = Epoch(number, self.model.learning_rate, loss, *scores)
        self.history.record(epoch, self.model.get_weights(), self.monitor)
        return epoch


def _with_validation(
    model: Model, data: Dataset, validation: Any, seed: int
) -> tuple[Dataset, Dataset | None]:
    if isinstance(validation, Dataset):
        return data, validation
    if isinstance(validation, tuple | list):
        return data, batches.as_dataset(model, *validation)
    return hold_out(data, validation or 0, seed)


def _class_weights(model: Model, data: Dataset, wanted: ClassWeights) -> list[float]:
    if not data.has_classes or wanted is None:
        raise MidgeError("class weights need classes, and these targets are real values")
    classes = max(2, model.output_shape[-1])
    if isinstance(wanted, str):
        checks.choice("class_weights", wanted, ("balanced",))
        y = batches.targets_of(data)
        y = y[data.real_steps] if batches.has_step_targets(model, data) else y
        counts = np.bincount(y.ravel(), minlength=classes)
        return list(y.size / np.count_nonzero(counts) / np.maximum(counts, 1))
    if isinstance(wanted, Mapping):
        labels = model.labels or [str(index) for index in range(classes)]
        by_label = {labels[k] if k in range(classes) else k: v for k, v in wanted.items()}  # type: ignore
        if unknown := set(by_label) - set(labels):
            raise MidgeError(f"there are weights for {unknown}, but the classes are {labels}")
        return [by_label.get(label, 1.0) for label in labels]
    return list(wanted)
