"""Users' text inside source code, where it must stay text."""

import keyword
import re

from midge import MidgeError

SIGNATURE = "Written by `midge compile`"  # at the top of each file that may be written again
_LONGEST_NAME = 40
# A header or module of one of these names would hide one that programs need.
_TAKEN = frozenset(
    """
    alloca arduino array assert binary binascii client complex ctype eeprom endian errno fcntl
    features fenv float inttypes json keyboard limits locale machine main malloc math memory midge
    mouse new os print pthread random sched sd server servo setjmp signal spi stdarg stdbool stddef
    stdint stdio stdlib stream string strings struct sys threads time udp ulab unistd wchar wctype
    wifi wire
    """.split()  # noqa: SIM905
)


def identifier(name: str) -> str:
    """A name that C, C++, Python, Arduino's tools and every filesystem accept."""
    word = re.sub("[^A-Za-z0-9]+", "_", name)[:_LONGEST_NAME].strip("_") or "model"
    usable = word[0].isalpha() and word.lower() not in _TAKEN and not keyword.iskeyword(word)
    return word if usable else f"model_{word}"


def string_literal(text: str) -> str:
    """As UTF-8. Octal escapes, unlike hexadecimal ones, end after three digits."""
    if "\0" in text:
        raise MidgeError(f"a C string cannot hold the null character in {text!r}: rename it")
    plain = re.compile(rb"[ !#-)+->@-\[\]-~]")  # not " * ? or \, so it is safe in a comment too
    pieces = (chr(b) if plain.match(bytes([b])) else f"\\{b:03o}" for b in text.encode())
    return f'"{"".join(pieces)}"'


def table(items: list[str], per_line: int) -> str:
    """The lines of an array's initialiser."""
    rows = (items[i : i + per_line] for i in range(0, len(items), per_line))
    return "".join(f"    {', '.join(row)},\n" for row in rows)
