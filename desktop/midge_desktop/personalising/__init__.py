"""Choosing how a model is personalised, and readying it for that. See docs/personalising.md."""

from .choosing import METHODS, Choice, choose, store
from .preparing import prepared, with_spare_classes

__all__ = ["METHODS", "Choice", "choose", "prepared", "store", "with_spare_classes"]
