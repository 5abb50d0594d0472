"""Converting trained models to int8 and back. docs/quantizing.md is the manual."""

from midge_desktop.quantization.full_integer import quantize
from midge_desktop.quantization.weights import dequantize, quantize_weights

__all__ = ["dequantize", "quantize", "quantize_weights"]
