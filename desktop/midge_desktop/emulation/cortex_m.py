"""Running a build on an emulated Cortex-M4F."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import unicorn
from unicorn import arm_const

from ..compiler import RawBuild
from ..compiler.program import Step
from . import m4_timing
from .runner import EmulationError, Measurement, Runner

_CODE, _WEIGHTS, _ARENA, _STACK = 0x0000_0000, 0x2000_0000, 0x6000_0000, 0x8000_0000
_STACK_BYTES = 1 << 14
_PAGE = 1 << 12
_UNTOUCHED = b"\xa5"
_IT_STATE_BITS = 0x0600_FC00
_Span = tuple[int, int]  # the address and size of a basic block


class CortexMRunner(Runner):
    def __init__(self, build: RawBuild) -> None:
        super().__init__(build)
        # UC_MODE_MCLASS would select a Cortex-M33, which accepts instructions that the M4 lacks.
        self._cpu = cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
        cpu.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M4)
        code, weights = build.image.code, build.linked.weights
        self._return_address = _CODE + len(code) + 16
        self._sizes = {_WEIGHTS: len(weights), _ARENA: build.linked.plan.size, _STACK: _STACK_BYTES}
        cpu.mem_map(_CODE, _pages(len(code) + 32), unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
        for address, size in self._sizes.items():
            cpu.mem_map(address, _pages(size), unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE)
        cpu.mem_write(_CODE, code)
        cpu.mem_write(_WEIGHTS, weights)

    def write_arena(self, offset: int, data: bytes) -> None:
        self._cpu.mem_write(_ARENA + offset, data)

    def read_arena(self, offset: int, size: int) -> bytes:
        return bytes(self._cpu.mem_read(_ARENA + offset, size))

    def read_weights(self) -> bytes:
        return bytes(self._cpu.mem_read(_WEIGHTS, self._sizes[_WEIGHTS]))

    def run(self) -> None:
        cpu = self._cpu
        cpu.reg_write(arm_const.UC_ARM_REG_R0, _WEIGHTS)
        cpu.reg_write(arm_const.UC_ARM_REG_R1, _ARENA)
        cpu.reg_write(arm_const.UC_ARM_REG_SP, _STACK + _STACK_BYTES)
        cpu.reg_write(arm_const.UC_ARM_REG_LR, self._return_address | 1)
        try:
            cpu.emu_start(_CODE | 1, self._return_address)
        except unicorn.UcError as error:
            raise EmulationError(
                f"{error} near {cpu.reg_read(arm_const.UC_ARM_REG_PC):#x}"
            ) from None

    def run_strictly(self) -> None:
        """Run, slowly, and fail on any access that is unaligned or outside the build's memory."""

        def check(cpu: Any, _kind: int, address: int, size: int, *_: object) -> None:
            # Unicorn 2.1 leaks IT state from a hooked access into the next block.
            if (status := cpu.reg_read(arm_const.UC_ARM_REG_CPSR)) & _IT_STATE_BITS:
                cpu.reg_write(arm_const.UC_ARM_REG_CPSR, status & ~_IT_STATE_BITS)
            base = address & 0xF000_0000
            limit = self._sizes.get(base, len(self.build.image.code))
            if address % min(size, 4) or address + size > base + limit:
                raise EmulationError(f"a bad access of {size} bytes at {address:#x}")

        with self._hooked(unicorn.UC_HOOK_MEM_READ | unicorn.UC_HOOK_MEM_WRITE, check):
            self.run()

    def measure(self) -> Measurement:
        """Compiled code makes no unaligned accesses, so counting basic blocks is enough."""
        trace: list[_Span] = []
        self._cpu.mem_write(_STACK, _UNTOUCHED * _STACK_BYTES)
        with self._hooked(unicorn.UC_HOOK_BLOCK, lambda _, at, size, __: trace.append((at, size))):
            self.run()
        code = self.build.image.code
        blocks = {(at, size): m4_timing.cost_block(code[at : at + size]) for at, size in set(trace)}
        owners = {span: self.step_at(span[0]) for span in blocks}
        instructions: Counter[Step | None] = Counter()
        cycles: Counter[Step | None] = Counter({None: blocks[trace[-1]].last.refill})
        for span, count in Counter(trace).items():
            instructions[owners[span]] += count * blocks[span].instructions
            cycles[owners[span]] += count * blocks[span].cycles
        for (a, b), count in Counter(pairwise(trace)).items():
            cycles[owners[a]] += count * m4_timing.edge_cycles(
                blocks[a], blocks[b], b[0], sum(a) == b[0]
            )
        stack = bytes(self._cpu.mem_read(_STACK, _STACK_BYTES)).lstrip(_UNTOUCHED)
        return Measurement(instructions, cycles, len(stack) + -len(stack) % 4)

    @contextmanager
    def _hooked(self, kind: int, callback: Callable[..., None]) -> Iterator[None]:
        hook = self._cpu.hook_add(kind, callback)
        self._cpu.ctl_flush_tb()  # code that is translated already would not call it
        try:
            yield
        finally:
            self._cpu.hook_del(hook)


def _pages(size: int) -> int:
    return max(size + -size % _PAGE, _PAGE)
