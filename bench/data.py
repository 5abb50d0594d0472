"""What midge adds to the libraries under it: reading a CSV file, and the loop round each batch."""

import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from midge import Adam, Dense, Model
from midge_desktop.data import read
from midge_desktop.training import fit


def cpu_seconds(work: Callable[[], object]) -> float:
    """The least of three runs."""
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def time_reading(rows: int, path: Path) -> None:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, 8)).round(4), columns=list("abcdefgh"))
    table.assign(time=np.arange(rows), label=rng.choice(["rest", "fist"], rows)).to_csv(
        path, index=False
    )
    ours, bare = cpu_seconds(lambda: read(path)), cpu_seconds(lambda: pd.read_csv(path))
    print(f"CSV, {rows:>9,} rows x 10: {ours:.2f} s of CPU, {ours / bare:.1f}x pandas.read_csv")


def time_fitting() -> None:
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(64_000, 32)).astype(np.float32), rng.integers(0, 7, 64_000)
    model = Model((32,), [Dense(64, "relu"), Dense(32, "relu"), Dense(7, "softmax")])
    model.optimizer = Adam()
    batches = list(zip(np.split(x, 2000), np.split(y, 2000), strict=True))
    bare = cpu_seconds(lambda: [model.learn_batch(*batch) for batch in batches])
    ours = cpu_seconds(lambda: fit(model, x, y, epochs=1, validation=None, progress=False))
    print(f"fit, 32-64-32-7, batch 32: {ours / bare:.2f}x learn_batch on ready batches")


def main() -> None:
    with TemporaryDirectory() as folder, threadpool_limits(1):
        for rows in (100_000, 1_000_000):
            time_reading(rows, Path(folder, "data.csv"))
        time_fitting()


if __name__ == "__main__":
    main()
