"""PyTorch's own CPU kernels, put through the trials and the judge."""

import os

import numpy as np
import pytest
import torch

import ops
from ops import Case
from ops.judging import Criterion, TrialInputs, judge
from ops.trials.plan import Kind
from tests.judging.libraries.pytorch import KERNELS, kernel
from tests.judging.verdicts import THREADS, failures

DTYPES = ("float32", "float16", "bfloat16")
SEEDS = range(int(os.environ.get("TEST_SEEDS", "1")))


def wrong(case, inputs):
    tallies = judge(case, Criterion.of(case), TrialInputs(inputs), kernel(case)(inputs), THREADS)
    return sum(each.wrong for each in tallies.values())


def failing_trials(name, dtype, precision=None):
    case = Case.of(name, dtype=dtype, **ops.get(name).example)
    return {trial.kind for seed in SEEDS for trial, _ in failures(case, kernel(case), seed, precision=precision)}


# Real deviations of PyTorch 2.13, each with one element of each input that shows it, and the trials that may meet it.
WRONG_AT = {
    # sign(NaN) is 0.
    **{("sign", dtype): ([np.nan], {"special_values"}) for dtype in DTYPES},
    # exp(x) overflows on the way to a result that fits.
    **{(name, dtype): ([89], {"wide", "scales"}) for name in ("sinh", "cosh") for dtype in ("float32", "bfloat16")},
    # NaN where x / y overflows.
    **{
        ("truncatemod", dtype): ([4e32, 3e-30], {"wide", "scales", "special_values"})
        for dtype in ("float32", "bfloat16")
    },
    # The scalar remainder loop computes in 16 bits.
    ("bessel_i0e", "float16"): ([-0.1432], set(Kind)),
    ("bessel_i0e", "bfloat16"): ([0.0196533], set(Kind)),
}
# These keep sums or intermediates in the tensors' 16 bits. The example's trials show it, and `precision` allows it.
NARROW_INSIDE = [
    *(
        (name, dtype)
        for name in ("reduce_prod", "layer_norm_grad", "conv_backprop_input", "conv_backprop_filter")
        for dtype in ("float16", "bfloat16")
    ),
    *((name, "float16") for name in ("prelu_grad", "cross", "mse_loss_grad")),
]
PAIRS = [(name, dtype) for name in KERNELS for dtype in DTYPES if dtype in ops.get(name).dtypes]


@pytest.mark.parametrize(("name", "dtype"), [pair for pair in PAIRS if pair not in [*WRONG_AT, *NARROW_INSIDE]])
def test_pytorch_passes(name, dtype):
    assert not failing_trials(name, dtype)


def test_pytorchs_gelu_passes_where_its_erf_errs_most():
    x = np.linspace(-4, -3, 1 << 20, dtype=np.float32)
    assert not wrong(Case.of("gelu", x.shape), {"x": x})


@pytest.mark.skipif(torch.backends.cpu.get_cpu_capability() != "AVX2", reason="these are of PyTorch's AVX2 kernels")
@pytest.mark.parametrize(("name", "dtype"), WRONG_AT)
def test_a_real_deviation_is_caught(name, dtype):
    elements, kinds = WRONG_AT[name, dtype]
    assert failing_trials(name, dtype) <= kinds
    # Whole vectors, and one element for the scalar remainder.
    case = Case.of(name, [65], dtype)
    inputs = {tensor: np.full(65, element).astype(dtype) for tensor, element in zip(case.inputs, elements, strict=True)}
    assert wrong(case, inputs)


@pytest.mark.parametrize(("name", "dtype"), NARROW_INSIDE)
def test_narrow_arithmetic_is_caught_and_passes_once_declared(name, dtype):
    assert not failing_trials(name, dtype, precision=dtype)
    assert failing_trials(name, dtype)
