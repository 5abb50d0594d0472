"""Front-end layers. `primitives` holds the few operations that differ between numpy and ulab."""

import sys

from midge import arrays  # noqa: F401  (it explains a firmware without ulab)

__all__ = ["primitives"]

TYPE_CHECKING = False
if TYPE_CHECKING or sys.implementation.name == "cpython":
    from midge.signals import on_numpy as primitives
else:
    from midge.signals import on_ulab as primitives
