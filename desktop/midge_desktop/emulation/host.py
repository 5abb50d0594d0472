"""Running a build on the desktop's own processor."""

import ctypes

from llvmlite import binding

from ..compiler import RawBuild
from ..compiler.emitters.llvm import optimised_module
from ..compiler.emitters.llvm.translation import symbol
from .runner import Runner


class HostRunner(Runner):
    """Through LLVM's JIT, which knows how each operating system makes memory executable.

    This code never leaves the machine, so unlike the build's own it uses the widest vectors.
    """

    def __init__(self, build: RawBuild) -> None:
        super().__init__(build)
        linked = build.linked
        machine = binding.Target.from_default_triple().create_target_machine(
            binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten(), jit=True
        )
        module = optimised_module(linked.entry, build.target, machine)
        self._engine = binding.create_mcjit_compiler(module, machine)
        self._engine.finalize_object()
        signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
        self._entry = signature(self._engine.get_function_address(symbol(0)))
        self._weights = ctypes.create_string_buffer(linked.weights)
        self._arena = ctypes.create_string_buffer(linked.plan.size)
        self._view = memoryview(self._arena).cast("B")

    def write_arena(self, offset: int, data: bytes) -> None:
        self._view[offset : offset + len(data)] = data

    def read_arena(self, offset: int, size: int) -> bytes:
        return bytes(self._view[offset : offset + size])

    def read_weights(self) -> bytes:
        return self._weights.raw[:-1]

    def run(self) -> None:
        self._entry(self._weights, self._arena)
