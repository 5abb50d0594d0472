"""The cores that code can be compiled for."""

import platform
from dataclasses import dataclass

from midge import MidgeError
from midge_desktop.board import definitions


@dataclass(frozen=True)
class Target:
    """What kernels may count on, and who turns them into machine code."""

    name: str
    architecture: str | None  # MicroPython's name for it; None where it has no native format
    emitter: str  # a module of `emitters`
    registers: int  # integer registers that a kernel can fill
    float_registers: int
    dsp: bool = False  # dot2, mac16, widen2 and max4 are single instructions
    pointer_bytes: int = 4
    triple: str = ""  # for LLVM, like the next two
    cpu: str = ""
    features: str = ""


_DESKTOPS = {
    "x86_64": Target("host", "x64", "llvm", 14, 16, False, 8, "x86_64-unknown-linux-gnu", "x86-64"),
    "aarch64": Target("host", None, "llvm", 28, 32, False, 8, "aarch64-unknown-linux-gnu"),
}
_MACHINE = {"amd64": "x86_64", "arm64": "aarch64"}.get(platform.machine().lower())

TARGETS = {
    target.name: target
    for target in (
        Target(
            "cortex-m4", "armv7emsp", "thumb", 14, 32, True, 4, "thumbv7em-none-eabihf", "cortex-m4"
        ),
        _DESKTOPS.get(_MACHINE or platform.machine()),
    )
    if target
}


def find_target(name: str | Target) -> Target:
    """The target of this name, or that of the board of this name."""
    if isinstance(name, Target):
        return name
    if name in TARGETS:
        return TARGETS[name]
    if name.upper() in map(str.upper, definitions.names()):
        return find_target(definitions.find(name).target)
    known = ", ".join([*TARGETS, *definitions.names()])
    raise MidgeError(f"there is no target or board called {name!r}: choose one of {known}")
