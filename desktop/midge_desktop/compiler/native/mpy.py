"""Machine code as a .mpy file, version 6.3, which MicroPython reads from 1.23 on."""

from midge_desktop.board.library import ARCHITECTURES, MPY_VERSION

_SMALL_INT_BITS = 31
_BYTECODE, _VIPER, _HAS_CHILDREN = 0, 2, 4
_FUNCTION_TABLE = b"\x00"  # the type of the constant that stands for `mp_fun_table`
_MODULE_BODY = bytes(
    [
        *(0x00, 0x02, 0x00),  # one stack entry; one byte of debugging data, the name qstr 0
        *(0x32, 0x00),  # make a function of child 0
        *(0x16, 0x01),  # store it under qstr 1
        *(0x51, 0x63),  # return None
    ]
)


def version(architecture: str) -> int:
    """As in the low bits of `sys.implementation._mpy`."""
    return ARCHITECTURES.index(architecture) << 10 | MPY_VERSION[1] << 8 | MPY_VERSION[0]


def native_module(code: bytes, architecture: str) -> bytes:
    """A module whose one function, `call`, is `code` with the calling convention of viper."""
    header = b"M" + version(architecture).to_bytes(2, "little") + bytes([_SMALL_INT_BITS])
    tables = _number(2) + _number(1) + _qstr("midge") + _qstr("call") + _FUNCTION_TABLE
    module = _number(len(_MODULE_BODY) << 3 | _HAS_CHILDREN | _BYTECODE) + _MODULE_BODY
    function = _number(len(code) << 3 | _VIPER) + code + _number(0)  # no data, no relocations
    return header + tables + module + _number(1) + function


def _number(value: int) -> bytes:
    """Seven bits a byte, the most significant first."""
    shifts = reversed(range(0, max(value.bit_length(), 1), 7))
    return bytes(value >> shift & 0x7F | 0x80 * (shift > 0) for shift in shifts)


def _qstr(text: str) -> bytes:
    return _number(len(text) << 1) + text.encode() + b"\0"
