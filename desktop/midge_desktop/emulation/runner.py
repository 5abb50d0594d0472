"""What every way of running a raw build offers."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass

from ..compiler import RawBuild
from ..compiler.program import Buffer, Step


class EmulationError(RuntimeError):
    """The code faulted, or did not return."""


@dataclass(frozen=True)
class Measurement:
    """One call. The counts are by step, and under None for the code around the steps."""

    instructions: Counter[Step | None]
    cycles: Counter[Step | None] | None  # modelled, and only where there is a model of the core
    stack_bytes: int


class Runner(ABC):
    """A build with its weights and a zeroed arena, which last from call to call."""

    def __init__(self, build: RawBuild) -> None:
        self.build = build

    def write(self, buffer: Buffer, data: bytes) -> None:
        self.write_arena(self.build.linked.plan.offsets[buffer], data)

    def read(self, buffer: Buffer) -> bytes:
        return self.read_arena(self.build.linked.plan.offsets[buffer], buffer.size)

    def reset(self) -> None:
        self.write_arena(0, bytes(self.build.linked.plan.size))

    def step_at(self, offset: int) -> Step | None:
        """The step whose code holds this byte."""
        spans = self.build.image.spans
        return next((s for s, f in self.build.linked.functions.items() if offset in spans[f]), None)

    @abstractmethod
    def write_arena(self, offset: int, data: bytes) -> None:
        pass

    @abstractmethod
    def read_arena(self, offset: int, size: int) -> bytes:
        pass

    @abstractmethod
    def read_weights(self) -> bytes:
        pass

    @abstractmethod
    def run(self) -> None:
        pass

    def measure(self) -> Measurement | None:
        """Run, and count where that is possible."""
        self.run()
        return None
