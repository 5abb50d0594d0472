"""Filling the cycle that the FPU loses when a result is used by the very next instruction."""

from ...language import FLOAT, Op, Value
from ...language.passes import CONTROL

_ARITHMETIC = frozenset({"add", "sub", "mul", "div", "sqrt", "to_float", "truncate"})
_LOOKAHEAD = 12  # further would lengthen lifetimes for little gain


def avoid_stalls(ops: list[Op]) -> list[Op]:
    """Bring forward independent float arithmetic, to go between a result and its use."""
    ops = ops.copy()
    for index in range(1, len(ops)):
        if _waits(ops[index], ops[index - 1]) and (later := _movable(ops, index)):
            ops.insert(index, ops.pop(later))
    return ops


def _is_arithmetic(op: Op) -> bool:
    return op.name in _ARITHMETIC and op.outs[0].type is FLOAT


def _waits(op: Op, previous: Op) -> bool:
    return _is_arithmetic(previous) and previous.outs[0] in op.reads


def _movable(ops: list[Op], index: int) -> int | None:
    written, read = set(ops[index - 1].outs), set[Value]()
    for position, op in enumerate(ops[index : index + _LOOKAHEAD], index):
        if op.name in CONTROL or op.name == "call":
            break
        independent = written.isdisjoint(op.reads) and (written | read).isdisjoint(op.outs)
        if _is_arithmetic(op) and independent:
            return position
        written.update(op.outs)
        read.update(op.reads)
    return None
