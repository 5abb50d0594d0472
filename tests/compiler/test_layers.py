"""Machine code against the array engine and the integer reference, on every target."""

import numpy as np
import pytest

import tflite_graphs
from cases import CASES
from midge_desktop import emulation
from midge_desktop.compiler import RawBuild
from midge_desktop.compiler.lowering import lower
from midge_desktop.compiler.targets import TARGETS
from midge_desktop.folding import fold
from midge_desktop.formats import tflite

EVERY_TARGET = pytest.mark.parametrize("target", TARGETS)


def check(actual, expected):
    assert actual.dtype == expected.dtype
    if expected.dtype == np.int8:
        np.testing.assert_array_equal(actual, expected)
    else:
        np.testing.assert_allclose(
            actual, expected, rtol=2e-5, atol=2e-5 * max(abs(expected).max(), 1)
        )


@EVERY_TARGET
@pytest.mark.parametrize("case", CASES, ids=str)
def test_float_layers(case, target):
    model = case.model()
    x = case.inputs(model, 3)
    check(emulation.predict(model, target, x), model.predict_batch(x))


@EVERY_TARGET
@pytest.mark.parametrize("name", tflite_graphs.CASES)
def test_int8_layers(name, target):
    model = tflite.read(tflite_graphs.case(name))
    x = tflite_graphs.random_inputs(model, 8)
    check(emulation.predict(model, target, x), model.predict_batch(x))


@EVERY_TARGET
@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize("seed", range(12))
def test_random_graphs_equal_tflite_micro(seed, dtype, target):
    content = tflite_graphs.random_graph(seed, dtype)
    model = tflite.read(content)
    x = tflite_graphs.random_inputs(model, 4)
    actual = emulation.predict(model, target, x)
    check(actual, tflite_graphs.run_micro(content, x).reshape(actual.shape))


@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize("name", tflite_graphs.CASES)
def test_every_schedule_is_right_and_stays_in_bounds(name, dtype):
    """Not only those that the cost model picks."""
    model = tflite.read(tflite_graphs.case(name, dtype))
    x = tflite_graphs.random_inputs(model, 2)
    expected, target = model.predict_batch(x), TARGETS["cortex-m4"]
    lowered = lower(fold(model), target)
    for index in range(max(map(len, lowered.choices), default=1)):
        chosen = [choice[index % len(choice)] for choice in lowered.choices]
        runner = emulation.start(RawBuild(lowered.program(chosen), target))
        check(emulation.predict_batch(runner, x), expected)
    runner.run_strictly()
