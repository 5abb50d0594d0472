"""The kernel language as source text that is both C99 and C++11."""

from .expressions import float_literal
from .primitives import PRIMITIVES
from .translation import Source

__all__ = ["PRIMITIVES", "Source", "float_literal"]
