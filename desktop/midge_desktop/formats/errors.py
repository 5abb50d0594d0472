"""Refusals that the importers word alike."""

from midge import MidgeError


def unsupported(what: str) -> MidgeError:
    return MidgeError(f"{what} is not supported: see docs/converting.md for what is")
