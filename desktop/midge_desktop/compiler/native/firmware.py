"""What native code relies on in MicroPython, all of it fixed by .mpy version 6.3."""

from ..language import ADDRESS, RAM, Function, Int, Value

# Places in `mp_fun_table`.
NONE, CALL, NEW_CLOSURE, GET_TYPE, GET_BUFFER, TYPE_STR = 0, 27, 43, 56, 65, 74

_FUNCTION_CONTEXT, _CONTEXT_CONSTANTS = 1, 3  # in words


def table(k: Function, function: Value, word: int) -> Value:
    """`mp_fun_table`, which is the first constant of the function's module."""
    context = k.load(ADDRESS, function, _FUNCTION_CONTEXT * word)
    return k.load(ADDRESS, k.load(ADDRESS, context, _CONTEXT_CONSTANTS * word))


def small_int(k: Function, value: Int) -> Value:
    """As an object: shifted left, with the lowest bit set."""
    return k.reinterpret(k.value(value * 2 + 1), RAM)
