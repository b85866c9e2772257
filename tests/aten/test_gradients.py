import pytest
import torch

from ops.declare import Input
from tests.aten.cases import case_of, kernel_of
from tests.aten.fused import FUSED
from tests.judging.verdicts import fails, failures


def with_autograd(reference):
    def function(tensors):
        *inputs, dy = tensors.values()
        out = reference(*(each.requires_grad_() for each in inputs))
        gradients = [each for each in torch.autograd.grad(out, inputs, dy, allow_unused=True) if each is not None]
        return {f"out{at}": each.detach() for at, each in enumerate([out, *gradients])}

    return function


def case_and_kernel(name, dtype, spoiled=None):
    reference, fused, shapes, out = FUSED[name]
    shapes = {f"x{at}": each for at, each in enumerate(shapes)} | {"dy": out}
    case = case_of(with_autograd(reference), shapes, dtype, [Input("dy", finite=True)])

    def function(tensors):
        results = zip(case.outputs, fused(*tensors.values()), strict=True)
        return {name: each.reshape(case.shapes[name]) * (1.03 if name == spoiled else 1) for name, each in results}

    return case, kernel_of(function, case)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("name", FUSED)
def test_a_gradient_that_is_derived_by_hand_passes(name, dtype):
    assert list(failures(*case_and_kernel(name, dtype))) == []


@pytest.mark.parametrize("name", FUSED)
def test_each_output_fails_if_it_is_three_percent_too_large(name):
    for output in case_and_kernel(name, "bfloat16")[0].outputs:
        assert fails(*case_and_kernel(name, "bfloat16", output)), output
