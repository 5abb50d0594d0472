"""Activation functions and their derivatives, on matrices with a row per position."""

from midge.arrays import backend, np

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from midge.arrays import Array

FAST_TANH_LIMIT = 3.64  # just short of where the fraction in fast_tanh reaches 1
# Abramowitz and Stegun 7.1.26, scaled to give the tail of the normal distribution within 8e-8.
TAIL_SLOPE = 0.23164189
TAIL_POLYNOMIAL = (0.5307027145, -0.7265760135, 0.7107068705, -0.142248368, 0.127414796)


def sigmoid(x: "Array") -> "Array":
    y = np.tanh(x * 0.5)  # cannot overflow, as exp could
    y *= 0.5
    y += 0.5
    return y


def softmax(x: "Array") -> "Array":
    y = np.exp(x - backend.row_maxima(x))
    y /= backend.row_sums(y)
    return y


def fast_tanh(x: "Array") -> "Array":
    """The (5, 4) Pade approximant of tanh: within 0.0014 of it everywhere."""
    x = np.clip(x, -FAST_TANH_LIMIT, FAST_TANH_LIMIT)
    u = x * x
    return x * ((u + 105.0) * u + 945.0) / ((u * 15.0 + 420.0) * u + 945.0)


def _fast_tanh_slope(x: "Array") -> "Array":
    u = np.minimum(x * x, 16.0)
    below = (u * 15.0 + 420.0) * u + 945.0
    above = (((u * 15.0 - 315.0) * u + 6300.0) * u - 99225.0) * u + 893025.0
    return above / (below * below) * (abs(x) < FAST_TANH_LIMIT)


def _normal_tail(distance: "Array") -> "Array":
    t = 1.0 / (distance * TAIL_SLOPE + 1.0)
    tail = t * TAIL_POLYNOMIAL[0]
    for coefficient in TAIL_POLYNOMIAL[1:]:
        tail += coefficient
        tail *= t
    tail *= np.exp(distance * distance * -0.5)
    return tail


def gelu(x: "Array") -> "Array":
    distance = abs(x)
    return backend.relu(x) - distance * _normal_tail(distance)


def _gelu_slope(x: "Array") -> "Array":
    tail = _normal_tail(abs(x))
    return tail + (1.0 - tail * 2.0) * (x > 0) + x * np.exp(x * x * -0.5) * 0.3989422804


def _silu_slope(x: "Array") -> "Array":
    gate = sigmoid(x)
    return gate * (x * (1.0 - gate) + 1.0)


def _fast_sigmoid(x: "Array") -> "Array":
    return fast_tanh(x * 0.5) * 0.5 + 0.5


def _table_sigmoid(x: "Array") -> "tuple[Array, Array]":
    """Straight lines between the sigmoid's values at -11 (as 0), -10, ... 11 (as 1); the slope.

    From 11 up it is the value at 10, as in the C library whose models use it.
    """
    held = np.clip(x, -11.0, 11.0) - (x >= 11.0)
    knot = np.floor(held)
    left = sigmoid(knot) * (knot > -11.0)
    rise = np.maximum(sigmoid(knot + 1.0), knot - 9.0) - left
    return left + rise * (held - knot), rise * (abs(x) < 11.0)


# Each name has its function of x, and its slope as a function of x and y.
# The three without an entry here are leaky_relu, softmax and linear.
_ELEMENTWISE: "dict[str, tuple[Callable[[Array], Array], Callable[[Array, Array], Array]]]" = {
    "relu": (backend.relu, lambda x, y: y > 0),
    "relu6": (lambda x: np.clip(x, 0.0, 6.0), lambda x, y: abs(y - 3.0) < 3.0),
    "elu": (
        lambda x: backend.relu(x) + (np.exp(np.minimum(x, 0.0)) - 1.0),
        lambda x, y: np.minimum(y, 0.0) + 1.0,
    ),
    "threshold": (lambda x: x * 0.0 + (x > 0), lambda x, y: 0.0),
    "sigmoid": (sigmoid, lambda x, y: y * (1.0 - y)),
    "tanh": (np.tanh, lambda x, y: 1.0 - y * y),
    "gelu": (gelu, lambda x, y: _gelu_slope(x)),
    "silu": (lambda x: x * sigmoid(x), lambda x, y: _silu_slope(x)),
    "softsign": (lambda x: x / (abs(x) + 1.0), lambda x, y: (1.0 - abs(y)) ** 2),
    "fast_sigmoid": (_fast_sigmoid, lambda x, y: _fast_tanh_slope(x * 0.5) * 0.25),
    "fast_tanh": (fast_tanh, lambda x, y: _fast_tanh_slope(x)),
    "table_sigmoid": (lambda x: _table_sigmoid(x)[0], lambda x, y: _table_sigmoid(x)[1]),
}
NAMES = ("linear", "leaky_relu", "softmax") + tuple(_ELEMENTWISE)
SLOPE_FROM_OUTPUT = ("relu", "softmax", "relu6", "elu", "sigmoid", "tanh", "softsign")


def activate(name: str, x: "Array", alpha: float = 0.01) -> "Array":
    """Apply an activation. Softmax works along each row; `alpha` is leaky_relu's slope."""
    if name == "linear":
        return x
    if name == "softmax":
        return softmax(x)
    if name == "leaky_relu":
        return backend.relu(x) + np.minimum(x, 0.0) * alpha
    return _ELEMENTWISE[name][0](x)


def backward(name: str, x: "Array", y: "Array", dy: "Array", alpha: float = 0.01) -> "Array":
    """The gradient at x, given the gradient at y = activate(name, x)."""
    if name == "linear":
        return dy
    if name == "softmax":
        return y * (dy - backend.row_sums(dy * y))
    if name == "leaky_relu":
        return dy * alpha + dy * (1.0 - alpha) * (x > 0)
    return dy * _ELEMENTWISE[name][1](x, y)
