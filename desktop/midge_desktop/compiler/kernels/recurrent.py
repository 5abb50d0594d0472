"""One time step of an RNN, GRU or LSTM: two dense products, then the gates."""

from functools import partial

import numpy as np

from ..language import F32, Value
from ..program import Choice, Step, Tensor
from . import maths
from .arithmetic import Floats
from .convolution import product
from .moving import Axis, copy
from .site import Site


def recurrent(site: Site) -> list[Choice]:
    layer, weights = site.layer, site.layer.weights
    units, rows = layer.units, layer.gates * layer.units
    hidden = Tensor.new((units,), persistent=True)
    from_input, from_state = Tensor.new((rows,)), Tensor.new((rows,))
    inner_bias = np.zeros(rows, np.float32)
    inner_bias[-units:] = weights.get("recurrent_bias", 0)  # the GRU's, inside the reset product
    choices = []
    for name, bias, source, result in (
        ("kernel", weights.get("bias"), site.source, from_input),
        ("recurrent_kernel", inner_bias, hidden, from_state),
    ):
        floats = Floats(weights[name], bias, weights.get(f"{name}_scale"), site.target)
        choices += product(site.name, floats, source, result, site.target)

    k = Step(site.name)
    a, b, h, out = (k.var(k.at(t)) for t in (from_input, from_state, hidden, site.output))
    cell = k.var(k.at(Tensor.new((units,), persistent=True))) if layer.type_name == "LSTM" else None

    names = getattr(layer, "gate_activations", ("sigmoid", "tanh"))  # a stand-in's may differ
    sigmoid, tanh = (partial(maths.activation, k, name, 0.0) for name in names)

    def gate(index: int) -> Value:
        return k.load(F32, a, 4 * units * index) + k.load(F32, b, 4 * units * index)

    with k.loop(units):
        if cell:
            kept = sigmoid(gate(1)) * k.load(F32, cell)
            memory = kept + sigmoid(gate(0)) * tanh(gate(2))
            k.put(F32, cell, memory)
            new = sigmoid(gate(3)) * tanh(memory)
        elif layer.type_name == "GRU":
            recalled = sigmoid(gate(0)) * k.load(F32, b, 8 * units)
            candidate = tanh(k.load(F32, a, 8 * units) + recalled)
            new = candidate + sigmoid(gate(1)) * (k.load(F32, h) - candidate)
        else:
            new = gate(0)
        k.put(F32, out, new)
        for cursor in (a, b, h):
            cursor += 4
    if layer.activation != "linear":
        results = k.at(site.output)
        maths.activate(k, layer.activation, layer.alpha, results, results, (1, units))
    copy(k, k.at(site.output), k.at(hidden), 0, [Axis(units, 4, 4)], F32)
    return [*choices, [k]]
