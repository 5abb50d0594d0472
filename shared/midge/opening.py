"""The work of `midge.load`, apart so that a board can drop it afterwards."""

import gc

from midge import _ON_BOARD, _forget_loaders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def load(source: "Any") -> "Any":
    from midge.container import Container

    with Container(source) as file:
        if file.find(b"EXEC") < 0 or not _ON_BOARD:
            from midge.model_file import read_model

            return read_model(file)
        from midge.loader import load_compiled

        model = load_compiled(file)
    _forget_loaders()
    return model


def packed(function: "Any", source: "Any") -> "Any":
    """Call a function that leaves things in the heap for good.

    They would lie scattered among its garbage, and leave no large hole. Frequent collections keep
    them together.
    """
    if not _ON_BOARD:
        return function(source)
    threshold = gc.threshold()  # type: ignore[attr-defined]
    gc.threshold(gc.mem_free() // 32)  # type: ignore[attr-defined]
    try:
        return function(source)
    finally:
        gc.threshold(threshold)  # type: ignore[attr-defined]
