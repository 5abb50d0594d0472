"""How Unicorn and Capstone name each core that they run and read."""

from typing import NamedTuple

import capstone
import unicorn
from unicorn import arm64_const as arm64
from unicorn import arm_const as arm
from unicorn import riscv_const as riscv

from ..compiler.targets import Target


class Family(NamedTuple):
    architecture: int
    mode: int
    call_registers: tuple[int, int, int, int]  # two arguments, the stack, the return address
    counter: int
    syntax: tuple[int, int]  # Capstone's architecture and mode

    @property
    def is_thumb(self) -> bool:
        return self is _THUMB

    def disassembler(self) -> capstone.Cs:
        return capstone.Cs(*self.syntax)


class Core(NamedTuple):
    family: Family
    model: int


_THUMB = Family(
    unicorn.UC_ARCH_ARM,
    unicorn.UC_MODE_THUMB,  # UC_MODE_MCLASS would make every model a Cortex-M33
    (arm.UC_ARM_REG_R0, arm.UC_ARM_REG_R1, arm.UC_ARM_REG_SP, arm.UC_ARM_REG_LR),
    arm.UC_ARM_REG_PC,
    (capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS | capstone.CS_MODE_V8),
)
_RV32 = Family(
    unicorn.UC_ARCH_RISCV,
    unicorn.UC_MODE_RISCV32,
    (riscv.UC_RISCV_REG_A0, riscv.UC_RISCV_REG_A1, riscv.UC_RISCV_REG_SP, riscv.UC_RISCV_REG_RA),
    riscv.UC_RISCV_REG_PC,
    (capstone.CS_ARCH_RISCV, capstone.CS_MODE_RISCV32 | capstone.CS_MODE_RISCVC),
)
_AARCH64 = Family(
    unicorn.UC_ARCH_ARM64,
    unicorn.UC_MODE_ARM,
    (arm64.UC_ARM64_REG_X0, arm64.UC_ARM64_REG_X1, arm64.UC_ARM64_REG_SP, arm64.UC_ARM64_REG_LR),
    arm64.UC_ARM64_REG_PC,
    (capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM),
)
_CORES = {
    "cortex-m0": Core(_THUMB, arm.UC_CPU_ARM_CORTEX_M0),
    "cortex-m3": Core(_THUMB, arm.UC_CPU_ARM_CORTEX_M3),
    "cortex-m4": Core(_THUMB, arm.UC_CPU_ARM_CORTEX_M4),
    "cortex-m7": Core(_THUMB, arm.UC_CPU_ARM_CORTEX_M7),
    "cortex-m33": Core(_THUMB, arm.UC_CPU_ARM_CORTEX_M33),
    "rv32": Core(_RV32, riscv.UC_CPU_RISCV32_SIFIVE_E31),  # RV32IMAC, with no FPU
    "aarch64": Core(_AARCH64, arm64.UC_CPU_ARM64_A53),
}


def core_of(target: Target) -> Core:
    return _CORES[target.name]
