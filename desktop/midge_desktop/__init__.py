"""Training, quantising, converting, compiling and deploying midge models. CPython only."""

from importlib import import_module
from typing import Any

# Imported on first use, so that the command line starts quickly.
_HOMES = {
    "compile_c": "compiler.c_library",
    "compile_model": "compiler",
    "fit": "training",
    "load": "formats",
    "quantize": "quantization",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
