import math
import subprocess
import sys
import traceback

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from ops.bounds import Arithmetic, Bounded
from ops.errors import ReferenceFaultError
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


def evaluated(program, x):
    return aten.evaluate(as_function(program), {"x": x}, {"x": np.dtype("float32")})["out0"]


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (lambda x: x + torch.randn(3), "randn is random.*as an input"),
        (lambda x: F.dropout(x, 0.1), r"is random.*p=0 or eval\(\)"),
        (lambda x: x.clone().normal_(), "normal_ is random"),
        (lambda x: torch.tensor(x.numpy()), "write that step in PyTorch"),
        (lambda x: x.to_sparse().to_dense(), "_to_sparse can't be evaluated.*other ops"),
        (lambda x: x.view(torch.int32).zero_(), r"zero_ writes through view\(dtype\)"),
    ],
)
def test_a_step_that_cannot_be_evaluated_is_named_with_its_line(program, message):
    with pytest.raises(ReferenceFaultError, match=message) as caught:
        evaluated(program, np.ones(3))

    assert program.__code__.co_firstlineno in [line for _, line in traceback.walk_tb(caught.tb)]


def test_neither_an_input_nor_a_real_tensor_is_changed():
    x, state = np.ones(3), torch.zeros(3)

    def program(x):
        state[1:].add_(x.mul_(2)[1:])
        x.data = x * 2
        return state + x

    assert [evaluated(program, x).tolist() for _ in range(2)] == [[4, 6, 6]] * 2
    assert (x.tolist(), state.tolist()) == ([1, 1, 1], [0, 0, 0])


def test_bits_can_be_read():
    assert evaluated(lambda x: x.view(torch.int32) >> 23, np.array([1.0, 4.0])).tolist() == [127, 129]


def test_an_op_without_a_rule_carries_its_operands_error():
    x = Bounded(np.array([5.0, 9.0]), np.array([0.1, 0]), Arithmetic.allowed((np.dtype("float32"),)))

    error = evaluated(torch.lgamma, x).error

    assert math.lgamma(5.1) - math.lgamma(5) < error[0] < 0.16
    assert 0 < error[1] < 1e-4


def test_a_mask_selects_from_a_large_tensor():
    assert evaluated(lambda x: x[x < 3], np.arange(100_000.0)).tolist() == [0, 1, 2]


def test_either_of_two_values_may_stay_at_a_place():
    x = Bounded(np.array([1.0, 2, 3, 3]), None, Arithmetic.allowed((np.dtype("float32"),)))

    error = evaluated(lambda x: x.scatter(0, torch.tensor([0, 0, 1, 1]), x), x).error

    assert error.tolist() == [np.inf, 0, 0, 0]


def test_ops_does_not_import_pytorch():
    code = "import sys, ops.own.aten, ops.own.function, ops.judging; sys.exit('torch' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
