"""Neural networks that run and keep learning on MicroPython boards.

A board pays RAM for every import, so this module holds only `load` and the error type.
Everything else is imported when it is first named.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_ON_BOARD = sys.implementation.name == "micropython"


class MidgeError(ValueError):
    """Something that the user can put right. The message names the cause and the remedy."""


def load(source: "Any") -> "Any":
    """Open a model from a path, or in place from a buffer, with what it has learned."""
    if not _ON_BOARD:
        return _load(source)
    # Small things that last would lie scattered among the garbage of loading, and leave no large
    # hole in the heap. Frequent collections keep them together.
    gc: Any = __import__("gc")
    threshold = gc.threshold()
    gc.threshold(gc.mem_free() // 32)
    try:
        return _load(source)
    finally:
        gc.threshold(threshold)


def _load(source: "Any") -> "Any":
    from midge.container import Container

    with Container(source) as file:
        if file.find(b"EXEC") < 0 or not _ON_BOARD:
            from midge.model_file import read_model

            return read_model(file)
        from midge.loader import load_compiled

        model = load_compiled(file)
    _forget_loaders()
    return model


def _forget_loaders() -> None:
    """What only loading needs can go: the next collection gives its RAM back."""
    for name in ("container", "loader", "overlay"):
        sys.modules.pop("midge." + name, None)
        globals().pop(name, None)


def __getattr__(name: str) -> "Any":
    if name[0].isupper():
        from midge.catalogue import find

        return find(name)
    if name[0] != "_" and _ON_BOARD:  # where `from midge import module` looks nowhere else
        try:
            return __import__("midge." + name, None, None, (name,))
        except ImportError as error:
            if "'midge." not in str(error):
                raise
    raise AttributeError(name)
