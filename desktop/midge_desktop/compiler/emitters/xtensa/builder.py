"""A list of operations under construction, each of them one Xtensa instruction."""

from ...language import INT, Function, Op, Operand, Type, Value, Var
from ...language.values import type_of

IN_PLACE = "in place"  # the detail of an operation that reads the register that it writes


class Builder:
    """An operation is named by its mnemonic. Its results, then its arguments, are the operands.

    One that changes a register in place has that value as its result and as its first argument.
    """

    def __init__(self, function: Function) -> None:
        self.function = function
        self.ops: list[Op] = []
        self.constants: set[Value] = set()

    def put(self, name: str, out: Value | None, *args: Operand, detail: object = None) -> None:
        self.ops.append(Op(name, (out,) if out else (), args, detail))

    def make(self, name: str, *args: Operand, type_: Type = INT) -> Value:
        self.put(name, out := Value(self.function, type_), *args)
        return out

    def register(self, operand: Operand) -> Value:
        if isinstance(operand, Value):
            return operand
        self.constants.add(value := self.make("copy", operand, type_=type_of(operand)))
        return value

    def update(self, name: str, out: Value, initial: Operand, *args: Value) -> None:
        """out = initial, which the instruction then changes in place."""
        place = Var(self.function, out.type) if out in args and out is not initial else out
        if place is not initial:
            self.put("copy", place, self.register(initial) if out.type is not INT else initial)
        self.put(name, place, place, *args, detail=IN_PLACE)
        if place is not out:
            self.put("copy", out, place)

    def plus(self, a: Value, constant: int, out: Value | None = None) -> Value:
        out = out or Value(self.function, a.type)
        constant = (constant + 2**31) % 2**32 - 2**31
        low = (constant + 128) % 256 - 128
        if constant == low:
            self.put("addi", out, a, low)
        elif not -(2**15) <= constant - low < 2**15:
            self.put("add", out, a, self.register(constant))
        elif low:
            self.put("addi", out, self.make("addmi", a, constant - low), low)
        else:
            self.put("addmi", out, a, constant)
        return out
