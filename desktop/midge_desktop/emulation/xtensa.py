"""Running a build for the ESP32 or the ESP32-S3 on an emulated Xtensa core."""

from collections import Counter
from functools import cache

from ..compiler import RawBuild
from ..compiler.program import Step
from .qemu import Machine
from .runner import Measurement, Runner


class XtensaRunner(Runner):
    """Every run fails on an access that is unaligned, or past the weights or the arena."""

    def __init__(self, build: RawBuild) -> None:
        super().__init__(build)
        weights = build.linked.weights
        self.machine = Machine(build.image.code, [len(weights), build.linked.plan.size])
        self._weights, self._arena = self.machine.regions
        self._weights[:] = weights

    def write_arena(self, offset: int, data: bytes) -> None:
        self._arena[offset : offset + len(data)] = data

    def read_arena(self, offset: int, size: int) -> bytes:
        return bytes(self._arena[offset : offset + size])

    def read_weights(self) -> bytes:
        return bytes(self._weights)

    def run(self) -> None:
        self.machine.call(*self.machine.addresses)

    run_strictly = run

    def measure(self) -> Measurement:
        """There is no model of these cores' cycles. What a step calls counts for that step."""
        image, step_at = self.build.image, cache(self.step_at)
        entry = image.spans[self.build.linked.entry]
        # A function's first instruction is an ENTRY, which holds its frame's size in eights.
        frames = {
            span.start: int.from_bytes(image.code[span.start : span.start + 3], "little") >> 12 << 3
            for span in image.spans.values()
        }
        instructions: Counter[Step | None] = Counter()
        step: Step | None = None
        stack, deepest = [0], 0
        for block, repeats in self.machine.trace(*self.machine.addresses):
            step = None if block.offset in entry else step_at(block.offset) or step
            instructions[step] += repeats * len(block.mnemonics)
            if block.offset in frames:
                stack.append(stack[-1] + frames[block.offset])
                deepest = max(deepest, stack[-1])
            if block.mnemonics[-1] == "retw.n":
                stack.pop()
        return Measurement(instructions, None, deepest)
