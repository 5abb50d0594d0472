"""The primitives that move values about: permuting axes, and gathering what a window sees.

They are apart from `midge.arrays` because a dense network needs none of them.
"""

import sys

__all__ = ["primitives"]

TYPE_CHECKING = False
if TYPE_CHECKING or sys.implementation.name == "cpython":
    from midge.moving import on_numpy as primitives
else:
    from midge.moving import on_ulab as primitives
