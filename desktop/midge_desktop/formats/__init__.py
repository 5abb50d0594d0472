"""Opening and saving models in every format that midge knows.

To add a format, give it a line in FORMATS and a module here with `read(content) -> Model` and,
if it can be written, `write(model) -> bytes`.
"""

import re
from dataclasses import dataclass
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import cast

import midge
from midge import MidgeError
from midge.model import Model
from midge_desktop.files import check_output, replacing

MAX_FILE_BYTES = 256 << 20
_HEAD_BYTES = 256


@dataclass(frozen=True)
class Format:
    name: str
    suffix: str  # chooses the format when saving
    signature: bytes  # a regular expression for the start of a file; chooses it when opening
    module: str = ""
    writable: bool = True


NATIVE = Format("midge", ".midge", rb"MIDG")
FORMATS = (
    NATIVE,
    Format("TensorFlow Lite", ".tflite", rb".{4}TFL3", "tflite", writable=False),
)
# Files that people mistake for one of those, and the way on from each.
_NEAR_MISSES = {
    rb"\x89HDF": "is a Keras HDF5 file: export it with tf.lite.TFLiteConverter",
    rb"PK\x03\x04": "is a zip archive: unpack it, or export the Keras or PyTorch model in it",
    rb"version https://git-lfs": "is a Git LFS pointer: fetch the model with `git lfs pull`",
    rb"\Z": "is empty: copy it again",
}


def identify(path: str | PathLike[str]) -> Format:
    """A file's format, from its content and never from its name."""
    with open(path, "rb") as file:
        head = file.read(_HEAD_BYTES)
    for candidate in FORMATS:
        if re.match(candidate.signature, head, re.DOTALL):
            return candidate
    for signature, explanation in _NEAR_MISSES.items():
        if re.match(signature, head):
            raise MidgeError(f"{path} {explanation}")
    known = ", ".join(candidate.suffix for candidate in FORMATS)
    raise MidgeError(f"{path} is not a model that midge can read: use one of {known}")


def load(path: str | PathLike[str]) -> Model:
    """Open a model in any format."""
    path = Path(path)
    kind = identify(path)
    if path.stat().st_size > MAX_FILE_BYTES:
        raise MidgeError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB, the limit for a model")
    if kind is NATIVE:  # by its path, which also leads to what the model has learned
        return cast(Model, midge.load(path))
    try:
        return cast(Model, import_module(f"{__name__}.{kind.module}").read(path.read_bytes()))
    except MidgeError as error:
        raise MidgeError(f"{path}: {error}") from error


def output_format(path: Path) -> Format:
    """The format that `save` would write, so that a bad name is refused before any work."""
    writable = {candidate.suffix: candidate for candidate in FORMATS if candidate.writable}
    if path.suffix.lower() not in writable:
        raise MidgeError(f"cannot write {path}: end its name in {' or '.join(writable)}")
    return writable[path.suffix.lower()]


def save(model: Model, path: str | PathLike[str]) -> None:
    """Write a model, whole or not at all, in the format that the path's suffix names."""
    path = Path(path)
    check_output(path)
    kind = output_format(path)
    if kind is NATIVE:
        model.save(path)
        return
    content = import_module(f"{__name__}.{kind.module}").write(model)
    with replacing(path) as partial:
        partial.write_bytes(content)
