"""Optional dependencies."""

from importlib import import_module
from typing import Any

from midge import MidgeError


def require(module: str, extra: str) -> Any:
    """Import `module`, or say which extra installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MidgeError(
            f"this needs the package {error.name}: "
            f'run `pip install ".[{extra}]"` in your clone of midge'
        ) from error
