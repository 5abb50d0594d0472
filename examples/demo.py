"""The whole job in a minute: train, quantise, compile, deploy, and teach the board a new digit.

The digits are the UCI handwritten digits (E. Alpaydin and C. Kaynak) that scikit-learn ships.
The board is the virtual one: real MicroPython on this computer, driven by plain mpremote.
"""

import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from midge import Conv2D, Dense, Dropout, MaxPool2D, Model, Normalization
from midge_desktop import compile_model, fit, quantize
from midge_desktop.board.virtual import VirtualBoard
from midge_desktop.profiling import profile
from midge_desktop.training import evaluate

NEW_DIGIT = 9
NEW_EXAMPLES = 30  # taught among the old digits' examples, so that those are not forgotten

# What a user would type at the REPL. A file of digits holds 64 grey levels, then the label, each.
LOAD = """
import midge
model = midge.load("digits.midge")
def digits(path):
    with open(path, "rb") as file:
        while row := file.read(65):
            yield list(row[:64]), row[64]
"""
TEACH = """
for rate in 0.005, 0.005, 0.002, 0.001:
    model.learning_rate = rate
    for x, label in digits("lessons.bin"):
        model.learn(x, label)
model.save()
"""
EXAMINE = """
for x, label in digits("exam.bin"):
    print(model.classify(x))
"""


def train(x: np.ndarray, y: np.ndarray) -> Model:
    """Ten outputs, of which one is spare: no example of NEW_DIGIT is given."""
    layers = [
        Normalization(weights={"mean": 0, "scale": 1 / 16}),
        Conv2D(16, 3, padding="same", activation="relu"),
        Conv2D(32, 3, padding="same", activation="relu"),
        MaxPool2D(2),
        Dropout(0.4),
        Dense(10, "softmax"),
    ]
    model = Model((8, 8, 1), layers, labels=list("0123456789"))
    fit(
        model,
        x[y != NEW_DIGIT],
        y[y != NEW_DIGIT],
        epochs=30,
        learning_rate=0.003,
        validation=None,
        decay="cosine",
        progress=sys.stderr.isatty(),
    )
    return model


def run(*words: str | Path) -> str:
    """Show and run a command of `midge` or `mpremote`, and return what it prints."""
    name, *arguments = map(str, words)
    shown = (
        "..." if "\n" in word else Path(word).name if "/" in word else word for word in arguments
    )
    print(f"$ {shlex.join([name, *shown])}", flush=True)
    command = [sys.executable, "-m", "midge_desktop" if name == "midge" else name, *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def examine(port: str, labels: np.ndarray) -> tuple[float, float]:
    """The board's accuracy on the old digits and on the new one, after a restart."""
    answers = run("mpremote", "connect", port, "soft-reset", "exec", LOAD + EXAMINE).split()
    right = np.array(answers, int) == labels
    old, new = right[labels != NEW_DIGIT].mean(), right[labels == NEW_DIGIT].mean()
    print(f"on the board: {old:.1%} of the old digits, {new:.1%} of the {NEW_DIGIT}s")
    return old, new


def main(folder: Path) -> None:
    images, labels = load_digits(return_X_y=True)
    images = images.reshape(-1, 8, 8, 1).astype(np.float32)
    x, x_test, y, y_test = train_test_split(
        images, labels, test_size=0.4, stratify=labels, random_state=0
    )
    lessons = np.r_[np.flatnonzero(y != NEW_DIGIT), np.flatnonzero(y == NEW_DIGIT)[:NEW_EXAMPLES]]
    lessons = np.random.default_rng(0).permutation(lessons)
    for name, pixels, answers in (("lessons", x[lessons], y[lessons]), ("exam", x_test, y_test)):
        np.c_[pixels.reshape(-1, 64), answers].astype(np.uint8).tofile(folder / f"{name}.bin")

    print(f"1. Train on every digit but {NEW_DIGIT}, and quantise all but the last layer")
    model = train(x, y)
    small = quantize(model, x[y != NEW_DIGIT], float_layers=1)
    small.save(folder / "digits.midge")
    old = y_test != NEW_DIGIT
    for title, variant in (("float32", model), ("int8", small)):
        print(
            f"{title}: {evaluate(variant, x_test[old], y_test[old]).accuracy:.1%} of unseen digits"
        )

    print("\n2. Compile, and run the machine code in an emulator")
    cost = profile(compile_model(small, "cortex-m4", learn=True))
    print(
        f"Cortex-M4: {cost.cycles:,} modelled cycles a digit; {cost.ram_bytes:,} bytes of RAM "
        "for code, weights, arena and library, learning included"
    )

    with VirtualBoard() as board:
        print("\n3. Deploy to the virtual board, and classify there")
        print(
            run("midge", "deploy", folder / "digits.midge", "--port", board.port, "--learn"), end=""
        )
        run(
            "mpremote",
            "connect",
            board.port,
            "cp",
            folder / "lessons.bin",
            folder / "exam.bin",
            ":",
        )
        before, _ = examine(board.port, y_test)

        print(f"\n4. At its REPL, teach it {NEW_EXAMPLES} {NEW_DIGIT}s among the old digits")
        print(TEACH.strip())
        run("mpremote", "connect", board.port, "exec", LOAD + TEACH)

        print("\n5. Restart it")
        after, new = examine(board.port, y_test)
    if new < 0.85 or after < before - 0.02:
        sys.exit("the board did not learn the new digit well enough")
    print("It knows all ten.")


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        main(Path(temporary))
