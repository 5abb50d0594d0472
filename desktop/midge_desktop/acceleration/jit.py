"""Building functions on vectors of float32, and compiling them for this CPU.

The compiler's kernel language is scalar, as microcontrollers are, so these use LLVM directly.
"""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from llvmlite import binding as llvm
from llvmlite import ir

INT, FLOAT, POINTER = ir.IntType(64), ir.FloatType(), ir.PointerType()
_C_TYPES: dict[Any, Any] = {INT: ctypes.c_int64, FLOAT: ctypes.c_float, POINTER: ctypes.c_void_p}


@cache
def vector_registers() -> tuple[int, int]:
    """How many vector registers this CPU has, and how many floats each holds."""
    features = llvm.get_host_cpu_features()
    if features.get("avx512f"):
        return 32, 16
    if features.get("avx"):
        return 16, 8
    return (16 if features.get("sse2") else 32), 4


class Kernel(ir.IRBuilder):  # type: ignore[misc]
    """A function under construction, whose vectors hold `width` floats. Offsets count elements."""

    def __init__(self, width: int, *parameters: Any) -> None:
        function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), parameters), "kernel")
        super().__init__(function.append_basic_block())
        self.parameters = function.args
        self.width = width
        self.vector = ir.VectorType(FLOAT, width)

    def variable(self, initial: Any) -> Any:
        with self.goto_entry_block():
            slot = self.alloca(initial.type)
        self.store(initial, slot)
        return slot

    @contextmanager
    def loop(self, end: Any, step: int = 1) -> Iterator[Any]:
        """Yields an index that counts from 0 to below `end`, which must be positive."""
        counter, body = self.variable(INT(0)), self.append_basic_block()
        self.branch(body)
        self.position_at_end(body)
        index = self.load(counter)
        yield index
        following, after = self.add(index, INT(step)), self.append_basic_block()
        self.store(following, counter)
        self.cbranch(self.icmp_signed("<", following, end), body, after)
        self.position_at_end(after)

    @contextmanager
    def across(self, columns: Any) -> Iterator[Any]:
        """Yields the first column of each vector. The last may overlap the one before."""
        with self.loop(columns, self.width) as column:
            yield self.smaller(column, self.sub(columns, INT(self.width)))

    def smaller(self, a: Any, b: Any) -> Any:
        return self.select(self.icmp_signed("<", a, b), a, b)

    def at(self, floats: Any, offset: Any) -> Any:
        return self.gep(floats, [offset], source_etype=FLOAT)

    def entry(self, table: Any, index: Any) -> Any:
        return self.load(self.gep(table, [index], source_etype=INT), typ=INT)

    def read(self, floats: Any, offset: Any) -> Any:
        return self.load(self.at(floats, offset), align=4, typ=self.vector)

    def write(self, value: Any, floats: Any, offset: Any) -> None:
        self.store(value, self.at(floats, offset), align=4)

    def splat(self, scalar: Any) -> Any:
        lanes = ir.VectorType(ir.IntType(32), self.width)
        first = self.insert_element(self.vector(None), scalar, ir.IntType(32)(0))
        return self.shuffle_vector(first, first, lanes(None))

    def intrinsic(self, name: str, *vectors: Any) -> Any:
        name = f"llvm.{name}.v{self.width}f32"
        signature = ir.FunctionType(self.vector, [self.vector] * len(vectors))
        function = self.module.globals.get(name) or ir.Function(self.module, signature, name)
        return self.call(function, vectors)

    def compile(self) -> Callable[..., None]:
        self.ret_void()
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_default_triple().create_target_machine(
            llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), jit=True
        )
        module = llvm.parse_assembly(str(self.module))
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()  # variables become registers; nothing else is left to optimise
        passes.run(module, llvm.create_pass_builder(machine, llvm.PipelineTuningOptions()))
        engine = llvm.create_mcjit_compiler(module, machine)
        engine.finalize_object()
        signature = ctypes.CFUNCTYPE(None, *(_C_TYPES[p.type] for p in self.parameters))
        function: Any = signature(engine.get_function_address("kernel"))
        function.engine = engine  # owns the code
        return function  # type: ignore[no-any-return]
