"""The digit CNN on MNIST: accuracy as float32 and as int8.

The last 6,000 training digits choose the epoch; the test digits choose nothing. Training takes
some minutes of one core, so the float model is kept under build/.
"""

import argparse
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import midge_desktop
from midge import Adam, Conv2D, Dense, Dropout, MaxPool2D, Model
from midge_desktop import emulation
from midge_desktop.data import Dataset, read
from midge_desktop.profiling import profile
from midge_desktop.training import evaluate, fit
from midge_desktop.training.augmentation import Shift

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT.parent / "shared" / "data" / "mnist"
FLOAT_MODEL = ROOT / "build" / "digits_float.midge"
INT8_MODEL = ROOT / "build" / "digits_int8.midge"
TRAINING_DIGITS = 54_000
CALIBRATION_DIGITS = EMULATED_DIGITS = 1_000


def train(digits: Dataset) -> Model:
    """The model takes grey levels from 0 to 255."""
    layers = [
        Conv2D(8, 5, padding="same", activation="relu"),
        MaxPool2D(2),
        Conv2D(16, 5, padding="same", activation="relu"),
        MaxPool2D(2),
        Dense(120, "relu"),
        Dropout(0.3),
        Dense(20, "relu"),
        Dense(10, "softmax"),
    ]
    model = Model((28, 28, 1), layers, digits.labels)
    scaled = Dataset(digits.x / 255, digits.y)
    start = time.process_time()
    history = fit(
        model,
        scaled.take(slice(TRAINING_DIGITS)),
        validation=scaled.take(slice(TRAINING_DIGITS, None)),
        epochs=20,
        batch_size=64,
        optimizer=Adam(0.002, weight_decay=0.01),
        decay="cosine",
        patience=0,
        augment=Shift(2),
    )
    if history.stopped == "interrupted":
        raise KeyboardInterrupt
    print(f"trained in {time.process_time() - start:.0f} s of CPU; kept: {history.best}")
    model.layers[0].weights["kernel"] /= 255
    return model


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, help="the four gzipped MNIST files")
    folder = parser.parse_args(arguments).data
    if not folder.is_dir():
        print("digits: skipped; give the MNIST files' folder to `python -m bench.digits --data`")
        return
    digits = read(folder / "train-images-idx3-ubyte.gz")
    if not FLOAT_MODEL.exists():
        FLOAT_MODEL.parent.mkdir(exist_ok=True)
        with threadpool_limits(1):
            train(digits).save(FLOAT_MODEL)
    model = midge_desktop.load(FLOAT_MODEL)
    quantized = midge_desktop.quantize(model, digits.x[:CALIBRATION_DIGITS])
    quantized.save(INT8_MODEL)
    test = read(folder / "t10k-images-idx3-ubyte.gz", model)
    print(f"digits, float32: {evaluate(model, test).headline()}")
    print(f"digits, int8:    {evaluate(quantized, test).headline()}")
    compiled = emulation.predict(quantized, "cortex-m4", test.x[:EMULATED_DIGITS])
    np.testing.assert_allclose(
        compiled, quantized.predict_batch(test.x[:EMULATED_DIGITS]), atol=1e-6
    )
    logits = Model(quantized.input_shape, [layer for layer in quantized.layers if layer.quant])
    exact = emulation.predict(logits, "cortex-m4", test.x[:EMULATED_DIGITS])
    np.testing.assert_array_equal(exact, logits.predict_batch(test.x[:EMULATED_DIGITS]))
    report = profile(midge_desktop.compile_model(quantized, "cortex-m4"))
    assert report.cycles
    print(
        f"cortex-m4: {report.cycles:,} modelled cycles ({report.cycles / report.multiply_adds:.2f} "
        f"a multiply-add), arena {report.arena_bytes:,} bytes; its int8 scores for "
        f"{EMULATED_DIGITS:,} digits are the integer reference's"
    )


if __name__ == "__main__":
    main(sys.argv[1:])
