"""Training speed beside PyTorch: the same networks, batch 32, Adam, one thread each.

midge runs through `fit`, with its checks and bookkeeping. PyTorch runs a bare loop over tensors
that are already in memory, with its default Adam and with its fused one. The contenders take
turns, and the best CPU time of each counts. The data is random, since only speed is measured.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import nn

from midge import GRU, Adam, Conv2D, Dense, Dropout, MaxPool2D, Model
from midge_desktop.training import fit

BATCH = 32
RATE = 1e-3
ROUNDS = 5


@dataclass
class Contest:
    name: str
    ours: Model
    theirs: nn.Module
    shape: tuple[int, ...]  # of a sample
    batches: int
    target: float  # times PyTorch's samples per second


class LastStep(nn.Module):
    def forward(self, outputs: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
        return outputs[1][0]


def dense(sizes: tuple[int, int, int, int], batches: int) -> Contest:
    a, b, c, d = sizes
    ours = Model(a, [Dense(b, "relu"), Dense(c, "relu"), Dense(d, "softmax")])
    theirs = nn.Sequential(nn.Linear(a, b), nn.ReLU(), nn.Linear(b, c), nn.ReLU(), nn.Linear(c, d))
    return Contest("-".join(map(str, sizes)), ours, theirs, (a,), batches, 2)


def gru() -> Contest:
    ours = Model(20, [GRU(32), Dense(2, "softmax")])
    theirs = nn.Sequential(nn.GRU(20, 32, batch_first=True), LastStep(), nn.Linear(32, 2))
    return Contest("GRU(32), 20 inputs, 49 steps", ours, theirs, (49, 20), 100, 2)


def digit_cnn(activation: str, module: type[nn.Module]) -> Contest:
    ours = [
        *(Conv2D(8, 5, padding="same", activation=activation), MaxPool2D(2)),
        *(Conv2D(16, 5, padding="same", activation=activation), MaxPool2D(2)),
        *(Dense(120, activation), Dropout(0.3), Dense(20, activation), Dense(10, "softmax")),
    ]
    theirs = nn.Sequential(
        *(nn.Conv2d(1, 8, 5, padding=2), module(), nn.MaxPool2d(2)),
        *(nn.Conv2d(8, 16, 5, padding=2), module(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(784, 120), module(), nn.Dropout(0.3)),
        *(nn.Linear(120, 20), module(), nn.Linear(20, 10)),
    )
    shape = (28, 28, 1)
    return Contest(f"digit CNN, {activation}", Model(shape, ours), theirs, shape, 100, 1)


def torch_epoch(network: nn.Module, x: Any, y: Any, fused: bool | None) -> Callable[[], None]:
    inputs, labels = torch.from_numpy(x), torch.from_numpy(y)
    if inputs.ndim == 4:
        inputs = inputs.reshape(len(x), 1, *x.shape[1:3])
    optimizer = torch.optim.Adam(network.parameters(), RATE, fused=fused)

    def epoch() -> None:
        for batch in torch.randperm(len(x)).split(BATCH):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(
                network(inputs.index_select(0, batch)), labels[batch]
            )
            loss.backward()
            optimizer.step()

    return epoch


def rates(contest: Contest) -> list[float]:
    """Samples per second for midge, PyTorch, and PyTorch with fused Adam."""
    random, count = np.random.default_rng(0), contest.batches * BATCH
    x = random.standard_normal((count, *contest.shape), np.float32)
    y = random.integers(0, contest.ours.output_shape[0], count)
    options: dict[str, Any] = {
        "epochs": 1,
        "batch_size": BATCH,
        "validation": None,
        "progress": False,
    }
    epochs = [
        lambda: fit(contest.ours, x, y, optimizer=Adam(RATE), **options),
        torch_epoch(contest.theirs, x, y, None),
        torch_epoch(contest.theirs, x, y, True),
    ]
    seconds = np.zeros((ROUNDS, len(epochs)))
    for turn, contender in np.ndindex(seconds.shape):
        start = time.process_time()
        epochs[contender]()
        seconds[turn, contender] = time.process_time() - start
    return list(count / seconds.min(axis=0))


def main() -> None:
    torch.set_num_threads(1)
    contests = [
        dense((32, 64, 32, 7), 1500),
        dense((784, 128, 64, 10), 600),
        gru(),
        digit_cnn("relu", nn.ReLU),
        digit_cnn("gelu", nn.GELU),
    ]
    print(f"{'samples per second':30}    midge  PyTorch  ratio  target  vs fused")
    with threadpool_limits(1):
        for contest in contests:
            ours, theirs, fused = rates(contest)
            ratios = f"{ours / theirs:7.2f}{contest.target:8.1f}{ours / fused:10.2f}"
            print(f"{contest.name:30}{ours:9,.0f}{theirs:9,.0f}{ratios}", flush=True)


if __name__ == "__main__":
    main()
