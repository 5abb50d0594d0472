"""Deploying and predicting through the link, at one size and at ten times it.

The board is MIDGE_TEST_PORT's, or else a virtual one. A real port adds its own speed limit.
"""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import numpy as np

from midge import Dense, Model
from midge_desktop.board import storage
from midge_desktop.board.link import Link
from midge_desktop.board.virtual import VirtualBoard
from midge_desktop.deploy import deploy, predict_on_board

NAME = "midge_bench"


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    with ExitStack() as stack:
        port = os.environ.get("MIDGE_TEST_PORT") or stack.enter_context(VirtualBoard()).port
        link = stack.enter_context(Link(port))
        for units in 32, 320:
            model = Model((64,), [Dense(units, "relu"), Dense(8, "softmax")])
            first, again = (seconds(partial(deploy, model, NAME, link)) for _ in range(2))
            size = len(link.get(f"{NAME}.midge"))
            print(f"deploy, {size:7,} bytes  {first:6.2f} s, and again {again:.2f} s")
        storage.remove(link, [name for name in storage.names(link) if name.startswith(NAME)])

        model = Model((64,), [Dense(32, "relu"), Dense(8, "softmax")])
        for count in 1000, 10_000:
            x = np.random.default_rng(0).random((count, 64), np.float32)
            elapsed = seconds(partial(predict_on_board, model, link, x))
            print(f"predict, {count:6,} rows   {elapsed:6.2f} s")
