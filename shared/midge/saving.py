"""Writing a model, or only what it has learned, whole or not at all."""

import os

from midge import MidgeError, container
from midge.arrays import backend
from midge.model_file import check_saveable, model_sections

TYPE_CHECKING = False
if TYPE_CHECKING:
    from midge.model import Model
    from midge.model_file import Places


def save(model: "Model", path: str) -> None:
    places: "Places" = {}
    sections = model_sections(model, places)
    partial = path + ".part"
    try:
        with open(partial, "wb") as stream:
            fingerprint = container.write(stream, sections)
            if hasattr(os, "fsync"):  # MicroPython's close does this
                stream.flush()
                os.fsync(stream.fileno())
        getattr(os, "replace", os.rename)(partial, path)
    except BaseException as error:
        try:
            os.remove(partial)
        except OSError:
            pass
        if isinstance(error, OSError):
            raise MidgeError(
                "cannot write %s (%s): check the folder and free space" % (path, error)
            )
        raise
    model.origin = (path, fingerprint, places)


def save_learned(model: "Model") -> None:
    """Store the tensors that differ from the model's file in an overlay beside it."""
    from midge import overlay

    if not model.origin:
        raise MidgeError('this model has no file yet: name one, as in model.save("model.midge")')
    path, fingerprint, places = model.origin
    for layer in model.layers:
        check_saveable(layer)
    changed = {}
    with container.Container(path) as file:
        if file.fingerprint != fingerprint:
            raise MidgeError("%s has changed since it was loaded: save to a new path" % path)
        for (index, name), section in places.items():
            data = backend.encode(model.layers[index].weights[name])
            if file.read(section) != data:
                changed[section] = data
    overlay.save(path, fingerprint, changed)
