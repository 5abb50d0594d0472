"""Between the user's samples and the engine's rows, refusing what does not fit the model."""

from midge import MidgeError, graph
from midge.arrays import backend, np, size_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from midge.arrays import Array, Shape
    from midge.model import Model


def numbers(name: str, values: "Any") -> "Array":
    try:
        array = backend.floats(values)
    except (TypeError, ValueError):
        raise MidgeError("%s must be an array or a list of numbers" % name)
    if array.size and not backend.finite(array):
        raise MidgeError("%s holds NaN or infinity: drop or repair that sample" % name)
    return array


def one_row(model: "Model", x: "Any") -> "Array":
    """One sample as a matrix of one row."""
    if type(x) in (bytes, bytearray):
        if not model.input_quant:
            raise MidgeError('the input must be floats, not bytes: use array("f") or a list')
        x = np.frombuffer(x, dtype=np.int8)
    x = _input(model, x)
    if not _holds(x.shape, model.input_shape):
        raise MidgeError("the input must have shape %r, not %r" % (model.input_shape, x.shape))
    return _stored(model, x.reshape((1, x.size)))


def batch_rows(model: "Model", x: "Any") -> "tuple[Array, int]":
    """Samples, or sequences of equal length, as rows; and how many there were."""
    x = _input(model, x)
    shape, size = x.shape, size_of(model.input_shape)
    if model.has_state and len(shape) == backend.MAX_AXES:  # the steps are run together
        fits = shape[1] % size == 0
    elif model.has_state:
        fits = len(shape) > 1 and _holds(shape[2:], model.input_shape)
    else:
        fits = _holds(shape[1:], model.input_shape)
    if not (fits and x.size):
        axes = "samples, steps" if model.has_state else "samples"
        raise MidgeError(
            "a batch must have shape (%s, %s), not %r"
            % (axes, ", ".join(str(length) for length in model.input_shape), shape)
        )
    return _stored(model, by_step(x, len(x), size)), len(x)


def by_step(x: "Array", batch: int, size: int) -> "Array":
    """Reorder sequences of `size` values per step into rows, all first steps first."""
    steps = x.size // (batch * size)
    if steps > 1 and batch > 1:
        x = backend.permute(x.reshape((1, x.size)), (batch, steps, size), (1, 0, 2))
    return x.reshape((steps * batch, size))


def by_sample(rows: "Array", batch: int) -> "Array":
    """The reverse of `by_step`: one row per sequence."""
    return by_step(rows, len(rows) // batch, rows.shape[1]).reshape((batch, -1))


def result(model: "Model", y: "Array") -> "Array":
    """The last tensor as the user sees it: int8 if the model's output is."""
    quant = model.layers[-1].quant
    if quant and not backend.EXACT_INTEGERS:
        return np.array(graph.to_steps(y, quant), dtype=np.int8)
    if not quant and not backend.finite(y):
        raise MidgeError("the output overflowed: scale the input as it was scaled for training")
    return y


def _input(model: "Model", x: "Any") -> "Array":
    if model.input_quant and getattr(x, "dtype", None) == np.uint8:
        raise MidgeError("this model takes int8, not uint8: subtract 128 from each value")
    return numbers("the input", x)


def _holds(given: "Shape", wanted: "Shape") -> bool:
    """Whether `given` is `wanted` with some axes run together, which rules out a transpose."""
    if given == wanted:
        return True
    sizes = [size_of(wanted[:end]) for end in range(len(wanted) + 1)]
    return size_of(given) == sizes[-1] and all(
        size_of(given[:end]) in sizes for end in range(1, len(given))
    )


def _stored(model: "Model", x: "Array") -> "Array":
    quant = model.input_quant
    if not quant:
        return x
    if np.max(abs(np.clip(np.floor(x), -128.0, 127.0) - x)) > 0:
        raise MidgeError(
            "this model takes int8: give it round(x / %g) + %d, kept within -128 to 127"
            % (quant.scale, quant.zero_point)
        )
    return np.array(x, dtype=np.int8) if backend.EXACT_INTEGERS else graph.to_real(x, quant)
