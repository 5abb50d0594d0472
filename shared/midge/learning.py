"""The backward pass, and the update of weights. A board loads this at the first `learn`."""

import math

from midge import MidgeError, activations, graph, losses, samples
from midge.arrays import backend, np
from midge.optimizers import SGD

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from midge.arrays import Array
    from midge.graph import Run
    from midge.layers.base import Layer
    from midge.model import Model
    from midge.optimizers import Optimizer


class DivergenceError(MidgeError):
    """The loss or a gradient overflowed. The weights are as they were before that step."""

    def __init__(self, *_: object) -> None:
        super().__init__("training diverged: lower the learning rate, or scale the inputs down")


class Gradients:
    """A gradient for each parameter of some layers: `by_layer[index][name]`."""

    def __init__(self, layers: "Sequence[Layer]") -> None:
        self.places = [(layer, name) for layer in layers for name in layer.parameters]
        shapes = [layer.weights[name].shape for layer, name in self.places]
        self._flat, views = backend.gradient_memory(shapes)
        self.by_layer: "dict[int, dict[str, Array]]" = {layer.index: {} for layer in layers}
        for (layer, name), view in zip(self.places, views):
            self.by_layer[layer.index][name] = view

    def blocks(self) -> "list[Array]":
        """All the values, in as few arrays as the array library allows."""
        if self._flat is not None:
            return [self._flat]
        return [self.by_layer[layer.index][name] for layer, name in self.places]

    def release(self) -> None:
        """Give a board its heap back between updates."""
        if self._flat is None:
            for layer, name in self.places:
                self.by_layer[layer.index][name] = None


class Learner:
    def __init__(self, model: "Model") -> None:
        self.model = model
        self.random = backend.Random(model.seed ^ 0x5EED)
        self._plain = SGD()
        self._flags: "list[bool]" = []
        self._pending = 0  # calls whose gradients are summed in self._total
        self._extra: "Gradients | None" = None  # where those after the first are computed

    def __reduce__(self) -> "Any":
        return bool, ()  # pickling would part the views of the gradients from their memory

    def learn(
        self, rows: "Array", run: "Run", targets: "Any", weights: "Any", every_step: bool
    ) -> float:
        """Add the gradient of these rows, and update the weights if it is time."""
        loss, gradients = self._gradients(rows, run, targets, weights, every_step)
        if gradients is not self._total:
            _squared_norm(gradients.blocks())
            for total, block in zip(self._total.blocks(), gradients.blocks()):
                total += block
            gradients.release()
        optimizer = self._optimizer()
        if not self._pending and optimizer.accumulate > 1:
            _squared_norm(gradients.blocks())
        self._pending += 1
        if self._pending >= optimizer.accumulate:
            self._update(optimizer)
        for statistic, change in run.changes:
            statistic += change
        return loss

    def _gradients(
        self, rows: "Array", run: "Run", targets: "Any", weights: "Any", every_step: bool
    ) -> "tuple[float, Gradients]":
        """The mean loss at the last step, or at every step, and its gradients."""
        model = self.model
        if self._flags != [layer.trainable for layer in model.layers]:
            self._plan()
        judged = len(rows) if every_step else run.batch
        t = losses.target_rows(model, targets, judged)
        weights = losses.weight_rows(weights, judged)
        if judged > run.batch:
            t = samples.by_step(t, run.batch, t.shape[1])
            weights = None if weights is None else samples.by_step(weights, run.batch, 1)
        y = graph.forward(model.layers, rows, run, self._taped)[-1]
        if backend.EXACT_INTEGERS and model.layers[-1].quant:
            y = graph.to_real(y, model.layers[-1].quant)
        earlier = len(y) - judged
        loss, dy, at_logits = losses.measure(model, y[earlier:] if earlier else y, t, weights)
        if not math.isfinite(loss) or not all(backend.finite(pair[1]) for pair in run.changes):
            raise DivergenceError
        if dy.shape != t.shape:
            dy = dy.reshape(t.shape)
        if earlier:
            dy = np.concatenate((backend.zeros((earlier, t.shape[1])), dy), axis=0)
        if self._pending and not self._extra:
            self._extra = Gradients(self._learning)
        gradients = self._extra if self._pending and self._extra else self._total
        self._backward(run, dy, at_logits, gradients)
        return loss, gradients

    def flush(self) -> None:
        if self._pending:
            self._update(self._optimizer())

    def _optimizer(self) -> "Optimizer":
        if self.model.optimizer:
            return self.model.optimizer
        self._plain.learning_rate = self.model.learning_rate
        return self._plain

    def _plan(self) -> None:
        """Find the layers on a path of floats from a layer that learns to the output."""
        self.flush()
        self._flags = []
        layers, head = self.model.layers, self.model.head
        reached = set()  # numbers of the tensors that depend on a parameter
        for layer in layers:
            fed = any(number in reached for number in layer.inputs)
            if layer.learns or (fed and not layer.quant):
                reached.add(layer.index + 1)
        wanted, self._taped = {head.index + 1}, set()
        for layer in reversed(layers):
            if layer.index + 1 in wanted and layer.index + 1 in reached:
                self._taped.add(layer.index)
                wanted.update(layer.inputs)
        self._learning = [layer for layer in layers if layer.learns and layer.index in self._taped]
        if not self._learning:
            raise MidgeError(
                "nothing in this model can learn: set a layer's `trainable`, "
                "or if it is int8 use `midge dequantize`"
            )
        self._total = Gradients(self._learning)
        self._extra = None
        self._layout = [(layer.index, layer.weight_shapes()) for layer in self._learning]
        self._flags = [layer.trainable for layer in layers]

    def _backward(self, run: "Run", dy: "Array", at_logits: bool, gradients: Gradients) -> None:
        head, rows = self.model.head, len(dy)
        waiting = {head.index + 1: dy}  # by tensor
        for layer in reversed(self.model.layers):
            if layer.index not in self._taped:
                continue
            memo, x, y = run.tape.pop(layer.index)
            dy = waiting.pop(layer.index + 1)
            if y is not x and not (at_logits and layer is head):
                dy = dy if len(y) == rows else dy.reshape(y.shape)
                dy = activations.backward(layer.activation, x, y, dy, layer.alpha)
                dy = dy if len(y) == rows else dy.reshape((rows, -1))
            sources = [number - 1 in self._taped for number in layer.inputs]
            own = gradients.by_layer.get(layer.index, {})
            parts = (layer.substitute or layer).backward(memo, dy, own, any(sources))
            for number, wanted, dx in zip(layer.inputs, sources, parts):
                if wanted:
                    dx = dx if len(dx) == rows else dx.reshape((rows, -1))
                    waiting[number] = waiting[number] + dx if number in waiting else dx

    def _update(self, optimizer: "Optimizer") -> None:
        count, self._pending = self._pending, 0
        blocks = self._total.blocks()
        norm, scale = _squared_norm(blocks) ** 0.5 / count, 1 / count
        if 0 < optimizer.clip_norm < norm:
            scale *= optimizer.clip_norm / norm
        rate = optimizer.rate
        if norm * rate > 1e30:
            raise DivergenceError
        if optimizer.layout != self._layout:
            if optimizer.layout:  # other layers learn now, so the old moments mean nothing
                optimizer.restart()
            optimizer.layout = self._layout
        for number, block in enumerate(blocks):
            if scale != 1:
                block *= scale
            if optimizer.clip_value:
                block[:] = np.clip(block, -optimizer.clip_value, optimizer.clip_value)
            optimizer.step(number, block, rate)
        optimizer.updates += 1
        for layer, name in self._total.places:
            weight = layer.weights[name]
            if optimizer.weight_decay and name.endswith("kernel"):
                weight *= 1 - rate * optimizer.weight_decay
            weight -= self._total.by_layer[layer.index][name]
            if optimizer.clip_weights:
                weight[:] = np.clip(weight, -optimizer.clip_weights, optimizer.clip_weights)
        self._total.release()


def _squared_norm(blocks: "list[Array]") -> float:
    total = sum(backend.squared_norm(block) for block in blocks)
    if not math.isfinite(total):
        raise DivergenceError
    return total
