"""Loading a compiled model: its native module, its weights and its arena. MicroPython only."""

import json
import sys
from binascii import crc32

from midge import MidgeError
from midge.compiled import CompiledModel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from midge.container import Container

# The calling convention between this library and a native module. Compiled files are not kept
# across a change of it: they are made again from the model.
INTERFACE = 1
BIND = -1  # call(arena, BIND, block number, buffer)
STEP = -2  # call(arena, STEP, step number, first unit, count)
_CORTEX_M = range(4, 9)  # these architectures run the code of those before them


def load_compiled(file: "Container") -> CompiledModel:
    about = json.loads(bytes(file.read(file.find(b"EXEC"))))
    name = file.path or "the model"
    if about["interface"] != INTERFACE:
        raise MidgeError("%s was compiled by another version of midge: deploy it again" % name)
    _check_architecture(name, about)
    try:
        arena = bytearray(about["arena"])  # the largest piece first, while the heap has room
        call = _native_function(file.path, about["module"], about["checksum"])
        blocks = [_read_block(file, sections) for sections in about["blocks"]]
    except MemoryError:
        raise MidgeError(
            "%s needs %d bytes of free heap: reset the board, or use a smaller model"
            % (name, about["ram"])
        )
    for number, block in enumerate(blocks):
        if call(arena, BIND, number, block):
            raise file.damaged("its weights do not fit its code")
    if "learning" in about:
        return _trainable(file, call, arena, blocks, about)
    return CompiledModel(call, arena, blocks, about)


def _trainable(
    file: "Container", call: "Any", arena: bytearray, blocks: "list[Any]", about: "Any"
) -> CompiledModel:
    """The model, with what it has learned in place of the factory's weights."""
    from midge import overlay
    from midge.trainable import TrainableModel

    model = TrainableModel(call, arena, blocks, about)
    model.tensors, places = {}, {}
    for block, sections, names in zip(blocks, about["blocks"], about["learning"]["tensors"]):
        rest = memoryview(block)
        for section, (layer, name) in zip(sections, names):
            key, size = (layer, name), file.entry(section)[2]
            model.tensors[key], rest, places[key] = rest[:size], rest[size:], section
    model.origin = (file.path, file.fingerprint, places)
    if file.path:
        overlay.load(file.path, file.fingerprint, model.sections())
    return model


def _check_architecture(name: str, about: "Any") -> None:
    own = getattr(sys.implementation, "_mpy", 0)
    wanted, architecture = about["mpy"] >> 10, own >> 10 & 15
    cortex_m = wanted in _CORTEX_M and architecture in _CORTEX_M and wanted <= architecture
    if wanted != architecture and not cortex_m:
        raise MidgeError(
            "%s was compiled for %s, which this board is not: use `midge deploy`"
            % (name, about["target"])
        )
    if own & 0x3FF != about["mpy"] & 0x3FF:
        raise MidgeError(
            "this firmware cannot load .mpy version 6.3: use MicroPython 1.23 or later"
        )


def _native_function(path: "str | None", module: str, checksum: int) -> "Any":
    """A module's name holds its checksum, so one that is imported already is the right one."""
    if module not in sys.modules:
        beside = [path[: path.rfind("/") + 1]] if path else []
        for folder in beside or [entry + "/" * bool(entry) for entry in sys.path]:
            found = _checksum(folder + module + ".mpy")
            if found is not None:
                break
        if found != checksum:
            problem = "missing" if found is None else "damaged, or from another model"
            raise MidgeError("%s.mpy is %s: copy it again, beside the model" % (module, problem))
        sys.path.insert(0, folder.rstrip("/") or folder)
        try:
            __import__(module)
        finally:
            sys.path.pop(0)
    return sys.modules[module].call


def _checksum(path: str) -> "int | None":
    result = 0
    try:
        with open(path, "rb") as stream:
            while chunk := stream.read(256):
                result = crc32(chunk, result)
    except OSError:
        return None
    return result


def _read_block(file: "Container", sections: "list[int]") -> "Any":
    """Sections end to end. From a buffer, packed weights stay where they are."""
    if file.entry(sections[0])[0] == b"BLCK":
        return file.read(sections[0])
    block, start = bytearray(sum(file.entry(section)[2] for section in sections)), 0
    for section in sections:
        start += len(file.read(section, memoryview(block)[start:]))
    return block
