"""What a kernel is told."""

from dataclasses import dataclass
from typing import Any

from ..program import Tensor
from ..targets import Target


@dataclass(frozen=True)
class Site:
    """One layer at its place in the model."""

    layer: Any
    inputs: list[Tensor]
    output: Tensor
    target: Target
    pool: Any = None  # a pooling layer that is fused in; `output` is then the pool's

    @property
    def source(self) -> Tensor:
        return self.inputs[0]

    @property
    def name(self) -> str:
        return " + ".join(type(layer).__name__ for layer in (self.layer, self.pool) if layer)
