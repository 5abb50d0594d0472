"""The C library's digit CNN, as examples/digits trains it: Cortex-M4 code against the reference.

Training takes a minute or two of one core, so the example's model is used if it is there.
"""

import argparse
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from examples.digits.train import read_digits, train

from midge import Model
from midge_desktop import emulation, quantize
from midge_desktop.example import Example
from midge_desktop.training import evaluate

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT.parent / "shared" / "data" / "mnist"
NAME = "c_library_cnn"
DIGITS = 1_000  # to calibrate on, and to emulate


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, help="the four gzipped MNIST files")
    folder = parser.parse_args(arguments).data
    if not folder.is_dir():
        print("digits: skipped; give the MNIST files' folder to `python -m bench.digits --data`")
        return
    example = Example(ROOT / "examples/digits", ROOT / "build/examples/digits", folder, reuse=True)
    example.output.mkdir(parents=True, exist_ok=True)
    training, validation, test = read_digits(example)
    model = example.trained(NAME, partial(train, example, NAME, training, validation))
    quantized, x = quantize(model, training.x[:DIGITS]), test.x[:DIGITS]
    print(f"digits, float32: {evaluate(model, test).headline()}")
    print(f"digits, int8:    {evaluate(quantized, test).headline()}")
    compiled = emulation.predict(quantized, "cortex-m4", x)
    np.testing.assert_allclose(compiled, quantized.predict_batch(x), atol=1e-6)
    logits = Model(quantized.input_shape, quantized.layers[:-2])  # less Dequantize and softmax
    exact = emulation.predict(logits, "cortex-m4", x)
    np.testing.assert_array_equal(exact, logits.predict_batch(x))
    print(f"cortex-m4: its int8 scores for {DIGITS:,} digits are the integer reference's")


if __name__ == "__main__":
    main(sys.argv[1:])
