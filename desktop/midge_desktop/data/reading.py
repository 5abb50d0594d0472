"""Opening any data file, and fitting what it holds to a model."""

import errno
import os
from collections.abc import Callable
from dataclasses import replace
from math import prod
from pathlib import Path

import numpy as np

from midge import MidgeError
from midge.model import Model
from midge_desktop.data import arrays, folders, sheets
from midge_desktop.data.columns import table_samples
from midge_desktop.data.dataset import Array, Dataset, Options, Request, Samples
from midge_desktop.data.errors import naming
from midge_desktop.data.sequences import cut_windows, gather
from midge_desktop.data.targets import encode_targets


def _read_sheet(path: Path, request: Request) -> Samples:
    return table_samples(sheets.read_table(path, request.options), request)


# The first that accepts a path reads it. What none accepts is taken for a text table.
_READERS: list[tuple[Callable[[Path], object], Callable[[Path, Request], Samples]]] = [
    (
        lambda path: path.is_dir() or path.suffix.lower() in folders.MEDIA_SUFFIXES,
        folders.read_folder,
    ),
    (lambda path: path.suffix.lower() in (".npz", ".mat"), arrays.read_archive),
    (
        lambda path: path.suffix.lower() == ".npy" or arrays.IDX_NAME.fullmatch(path.name),
        arrays.read_array,
    ),
]


def read(
    path: str | os.PathLike[str],
    model: Model | None = None,
    options: Options | None = None,
    labelled: bool = True,
) -> Dataset:
    """Read a table, a file of arrays or a folder.

    Given a `model`, the result has the columns, shape and label order that it was trained with.
    Unless `labelled`, the file needs no targets and the result has none.
    """
    request = Request(options or Options(), model, labelled)
    with naming(Path(path)):
        return assemble(read_samples(Path(path), request), request)


def is_text_table(path: Path) -> bool:
    is_workbook = path.suffix.lower() in sheets.WORKBOOK_SUFFIXES
    return not is_workbook and not any(accepts(path) for accepts, _ in _READERS)


def read_samples(path: Path, request: Request) -> Samples:
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    reader = next((reader for accepts, reader in _READERS if accepts(path)), _read_sheet)
    samples = reader(path, request)
    _check(samples)
    return samples


def assemble(samples: Samples, request: Request) -> Dataset:
    """Encode the targets, gather time steps, and give each sample its shape."""
    model, layout = request.model, dict(samples.layout)
    data = Dataset(
        _inputs(samples, request), groups=samples.groups, layout=layout, notes=samples.notes
    )
    if samples.y is not None and request.labelled:
        names = [layout["columns"][i] for i in layout.get("roles", {}).get("targets", ())]
        data.y, data.labels = encode_targets(samples.y, request, names if all(names) else None)
        layout["task"] = "classify" if data.has_classes else "regress"
    window = request.options.window or request.layout.get("window")
    if window and data.x.ndim == 2:
        data, layout["window"] = cut_windows(data, samples.sequences, window), window
    elif samples.sequences is not None:
        data = gather(data, samples.sequences)
    elif (
        model
        and model.has_state
        and data.x[0].size == prod(model.input_shape)
        and data.x.ndim <= 1 + len(model.input_shape)
    ):
        data = replace(gather(data, np.zeros(len(data))), is_stream=True)
    elif model and data.y is None and data.x.size == prod(model.input_shape):
        data.x = data.x if len(data) == 1 else data.x[None]  # the file is a single sample
    if samples.names and len(samples.names) == len(data) and not window:
        data.names = np.array(samples.names)
    if model:
        return _fit_shapes(data, model)
    return (
        replace(data, x=_reshaped(data, request.options.shape))
        if request.options.shape and not layout.keys() & {"picture", "clip"}
        else data
    )


def _check(samples: Samples) -> None:
    x = samples.x
    if x.dtype.kind not in "biuf" or not x.ndim or not x.size:
        raise MidgeError(
            f"the inputs must be an array of numbers, not {x.dtype} of shape {x.shape}"
        )
    for what, values in (("labels", samples.y), ("groups", samples.groups)):
        if values is not None and len(values) != len(x):
            raise MidgeError(f"there are {len(x)} samples but {len(values)} {what}")


def _inputs(samples: Samples, request: Request) -> Array:
    x, model = samples.x, request.model
    if x.ndim == 1 and (request.labelled or not model):
        x = x[:, None]
    if model and model.input_quant and x.dtype == np.int8 and not request.layout:
        # An imported int8 model's test vectors are already quantised.
        x = (x.astype(np.float32) - model.input_quant.zero_point) * model.input_quant.scale
    with np.errstate(over="ignore"):
        x = np.ascontiguousarray(x, np.float32)
    if not np.isfinite(x).all():
        sample = np.argwhere(~np.isfinite(x))[0, 0] + 1
        raise MidgeError(f"sample {sample} holds NaN or infinity: correct it or remove it")
    return x


def _reshaped(data: Dataset, shape: tuple[int, ...]) -> Array:
    """Flat values fill any shape, and axes of size 1 come and go. Axes are never swapped."""
    have, want = ([size for size in sizes if size != 1] for sizes in (data.x.shape[1:], shape))
    if data.lengths is not None:
        raise MidgeError(
            f"the sequences have {data.lengths.min()} to {data.lengths.max()} steps, but each "
            f"must be {shape}: cut them with --window, or use a recurrent model"
        )
    if prod(have) != prod(want) or (have != want and len(have) > 1 and len(want) > 1):
        raise MidgeError(f"each sample has the shape {data.x.shape[1:]}, but must fill {shape}")
    return data.x.reshape(len(data), *shape)


def _fit_shapes(data: Dataset, model: Model) -> Dataset:
    size = prod(model.input_shape)
    if not model.has_state:
        data.x = _reshaped(data, model.input_shape)
    elif data.x[0].size % size or (data.x.ndim > 2 and data.x[0, 0].size != size):
        raise MidgeError(
            f"sequences of shape {data.x.shape[1:]} are not steps of {model.input_shape}"
        )
    else:
        data.x = data.x.reshape(len(data), -1, *model.input_shape)
    if data.y is not None and not data.has_classes:
        outputs, each = prod(model.output_shape), data.y[0].size
        per_step = model.has_state and data.x.shape[1] > 1 and each == data.x.shape[1] * outputs
        if each != outputs and not per_step:
            raise MidgeError(f"a sample has {each} targets, but the model has {outputs} outputs")
        data.y = data.y.reshape(*data.x.shape[: 2 if per_step else 1], *model.output_shape)
    return data
