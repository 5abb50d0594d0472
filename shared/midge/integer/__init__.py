"""The exact arithmetic of int8 layers, equal to TFLite Micro's reference kernels bit for bit.

This is what compiled code is tested against. It needs numpy: a board never imports it.
`parameters` and `tables` derive a layer's integer constants, and `kernels` applies them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from midge import MidgeError
from midge.integer import kernels, tables
from midge.integer.fixed_point import Array
from midge.integer.parameters import dequantize, quantize
from midge.layers.base import Quant
from midge.layers.convolution import Conv2D, DepthwiseConv2D
from midge.layers.dense import Dense
from midge.layers.elementwise import Activation, Dequantize, Dropout, Quantize
from midge.layers.merging import Binary, Concatenate, Multiply
from midge.layers.pooling import Pool
from midge.layers.reshaping import Pad, Permute, Reshape

__all__ = ["dequantize", "quantize", "run"]

_SLICE_VALUES = 1 << 18  # worked on at once: few enough to stay in the cache


def run(layer: Any, inputs: Sequence[Array], quants: Sequence[Quant | None]) -> Array:
    """The output (N, *shape) of a layer that reads or writes int8, for inputs (N, *shape)."""
    kernel = _kernel(layer, quants)
    output = np.empty((len(inputs[0]), *layer.output_shape), np.int8 if layer.quant else np.float32)
    count = max(1, _SLICE_VALUES // layer.workspace)
    for start in range(0, len(output), count):
        part = output[start : start + count]
        part[...] = kernel(*(x[start : start + count] for x in inputs)).reshape(part.shape)
    return output


def _kernel(layer: Any, quants: Sequence[Any]) -> kernels.Kernel:
    source, output = quants[0], layer.quant
    match layer:
        case Dense():
            return kernels.dense(layer, source)
        case Conv2D():
            return kernels.convolution(layer, source)
        case DepthwiseConv2D():
            return kernels.depthwise(layer, source)
        case Pool():
            return kernels.pool(layer, source)
        case Multiply():
            return kernels.product(layer, quants)
        case Binary():
            return kernels.addition(layer, quants)
        case Dequantize():
            return lambda x: dequantize(x, source)
        case Quantize() if source is None:
            return lambda x: quantize(x, output)
        case Activation(activation="softmax"):
            return kernels.softmax(source)
        case Activation() | Quantize():
            table = tables.activation_table(layer.activation, source, output, layer.alpha)
            return kernels.lookup(table)
        case Concatenate():
            return lambda *parts: np.concatenate(parts, layer.axis + 1)
        case Permute():
            return lambda x: x.transpose(0, *(axis + 1 for axis in layer.axes))
        case Pad():
            return lambda x: np.pad(x, [(0, 0), *layer.padding], constant_values=source.zero_point)
        case Reshape() | Dropout():
            return lambda x: x
    raise MidgeError(f"{layer.type_name} has no full-integer form: keep it in float")
