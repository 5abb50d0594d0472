"""The kernel language: counted loops, loads, stores and arithmetic, built by running Python.

    k = Function("double", RAM)
    cursor = k.var(k.parameters[0])
    with k.loop(16):
        k.store(F32, cursor, k.load(F32, cursor) * 2.0)
        cursor += 4

Python's own loops unroll, and its numbers are constants. `values` defines what emitters are
given; `function` is what kernels call.
"""

from .function import Function
from .values import (
    ADDRESS,
    F32,
    FLOAT,
    I8,
    I16,
    I32,
    INT,
    RAM,
    ROM,
    U8,
    U16,
    Condition,
    Int,
    Kind,
    Op,
    Operand,
    Type,
    Value,
    Var,
)

__all__ = [
    "ADDRESS",
    "F32",
    "FLOAT",
    "I8",
    "I16",
    "I32",
    "INT",
    "RAM",
    "ROM",
    "U8",
    "U16",
    "Condition",
    "Function",
    "Int",
    "Kind",
    "Op",
    "Operand",
    "Type",
    "Value",
    "Var",
]
