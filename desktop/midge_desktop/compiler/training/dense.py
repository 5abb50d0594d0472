"""Dense layers, and the steps that recurrent layers share with them."""

from ..program import Choice, Step, Tensor
from ..targets import Target
from . import matrices
from .tape import Rule, Tape, Weights


class DenseRule(Rule):
    clamps = True

    def forward(self) -> list[Choice]:
        site = self.site
        names = "kernel", "bias"
        step = product(
            site.target, self.weights, names, site.source, site.output, self.layer.activation
        )
        return [[step]]

    def note_gradients(self, tape: Tape, dy: Tensor) -> None:
        x, shape = self.site.source, self.weights.shapes["kernel"]
        if dy.count == self.layer.units:
            tape.gradient(self.weights, "kernel", x, dy)
            tape.gradient(self.weights, "bias", dy)
        elif kernel := tape.sum_for(self.weights, "kernel"):
            bias = tape.sum_for(self.weights, "bias")
            k = tape.step("gradient", dy.count // shape[0])
            with k.each_unit() as row:
                factors, inputs = k.at(dy) + row * 4 * shape[0], k.at(x) + row * 4 * shape[1]
                matrices.add_outer(k, tape.target, shape, k.at(kernel), factors, inputs)
                if bias:
                    matrices.add_scaled(k, tape.target, shape[0], k.at(bias), factors)

    def backward(self, tape: Tape, dy: Tensor, position: int) -> Tensor:
        return transposed_product(tape, self.weights, "kernel", dy, self.site.source.shape)


def product(
    target: Target,
    weights: Weights,
    names: tuple[str, str],
    x: Tensor,
    y: Tensor,
    clamp: str = "linear",
) -> Step:
    """Each row of x times the kernel, plus the bias if there is one."""
    kernel, bias = names
    units, inputs = weights.shapes[kernel]
    rows = x.count // inputs
    share = matrices.unit_share(units, inputs) if rows == 1 else units
    k = Step("product", y.count // share, weights.block)
    with k.each_unit() as unit:
        first, row = (unit * share, 0) if rows == 1 else (0, unit)
        matrices.multiply(
            k,
            target,
            (share, inputs),
            weights.at(k, kernel) + first * (4 * inputs),
            k.at(x) + row * (4 * inputs),
            k.at(y) + unit * (4 * share),
            weights.at(k, bias) + first * 4 if weights.has(bias) else None,
            clamp,
        )
    return k


def transposed_product(
    tape: Tape, weights: Weights, kernel: str, dy: Tensor, shape: tuple[int, ...]
) -> Tensor:
    """The gradient, of this shape, at the input of a `product`."""
    dx, (units, inputs) = Tensor.new(shape), weights.shapes[kernel]
    rows = dy.count // units
    share = matrices.unit_share(inputs, units, 32) if rows == 1 else inputs
    k = tape.step("transposed product", dx.count // share, weights)
    with k.each_unit() as unit:
        first, row = (unit * share, 0) if rows == 1 else (0, unit)
        matrices.multiply_transposed(
            k,
            tape.target,
            (units, share),
            inputs,
            weights.at(k, kernel) + first * 4,
            k.at(dy) + row * (4 * units),
            k.at(dx) + unit * (4 * share),
        )
    return dx
