"""Neural networks that run and keep learning on MicroPython boards.

A board pays RAM for every import, so this module holds only `load` and the error type.
Everything else is imported when it is first named.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class MidgeError(ValueError):
    """Something that the user can put right. The message names the cause and the remedy."""


def load(source: "Any") -> "Any":
    """Open a model from a path, or in place from a buffer, with what it has learned."""
    from midge.container import Container

    with Container(source) as file:
        if file.find(b"EXEC") < 0 or sys.implementation.name != "micropython":
            from midge.model_file import read_model

            return read_model(file)
        from midge.loader import load_compiled

        model = load_compiled(file)
    # What only loading needs can go: the next collection gives its RAM back.
    for name in ("container", "loader", "overlay"):
        sys.modules.pop("midge." + name, None)
        globals().pop(name, None)
    return model


def __getattr__(name: str) -> "Any":
    if not "A" <= name[0] <= "Z":  # the import system asks for submodules this way too
        raise AttributeError(name)
    from midge.catalogue import find

    return find(name)
