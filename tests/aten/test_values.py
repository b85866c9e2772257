import numpy as np
import pytest
import torch

from ops.bounds import Arithmetic, Bounded
from ops.own import aten
from tests.aten.programs import PROGRAMS, as_function

FLOAT64 = np.dtype("float64")


@pytest.mark.parametrize("name", PROGRAMS)
def test_values_and_gradients_are_those_of_pytorch_in_float64(name):
    program, *shapes = PROGRAMS[name]
    function, random = as_function(program, backward=True), np.random.default_rng(0)
    inputs = {f"x{at}": random.standard_normal(shape) for at, shape in enumerate(shapes)}
    expected = function({name: torch.tensor(each) for name, each in inputs.items()})
    bounded = {name: Bounded.of_input(each, Arithmetic.allowed((FLOAT64,))) for name, each in inputs.items()}

    for operands in (inputs, bounded):
        got = aten.evaluate(function, operands, dict.fromkeys(inputs, FLOAT64))

        assert got.keys() == expected.keys()
        for output, each in got.items():
            values = each.value if operands is bounded else each
            np.testing.assert_allclose(values, expected[output].numpy(), rtol=1e-7, atol=1e-11, strict=True)
