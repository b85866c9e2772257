"""PyTorch's own results pass, and so do other honest algorithms. Planted faults fail."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from ops import trials
from ops.bounds import Step
from ops.declare import Input
from ops.judging import Criterion, TrialInputs, judge
from ops.judging.noise_trials import NoiseTrials
from ops.trials.plan import Kind, Trial
from tests.aten.cases import case_of, kernel_of
from tests.aten.programs import PROGRAMS, as_function
from tests.judging.verdicts import THREADS, fails, failures

# Those whose fused forms differ most from the formula, and some that have no rule.
VARIED = (
    "sign gelu softplus var top conv2d max_pool2d prelu layer_norm llama_norm group_norm batch_norm "
    "cross_entropy grouped_attention padded_attention biased_attention gru masks item complex fft lgamma bilinear"
)


def program_case(name, dtype, backward=False):
    program, *shapes = PROGRAMS[name]
    function = as_function(program, backward)
    return function, case_of(function, {f"x{at}": each for at, each in enumerate(shapes)}, dtype)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "dtype", "backward"),
    # Without oneDNN, PyTorch adds a transposed convolution up in 16 bits.
    [(name, "float32", True) for name in [*VARIED.split(), "transposed2d"]]
    + [(name, "bfloat16", False) for name in VARIED.split()],
)
def test_pytorch_passes_and_a_scaled_result_fails(name, dtype, backward):
    function, case = program_case(name, dtype, backward)

    assert list(failures(case, kernel_of(function, case))) == []
    assert fails(case, kernel_of(function, case, lambda out: out * (1.001 if dtype == "float32" else 1.05)))


def by_transform(x, w):
    size = (x.shape[2] + 2, x.shape[3] + 2)
    spectrum = torch.einsum("nchw,kchw->nkhw", torch.fft.rfft2(x, size), torch.fft.rfft2(w.flip(2, 3), size))
    return torch.fft.irfft2(spectrum, size)[:, :, 1:-1, 1:-1]


def by_winograd(x, w):
    """F(4, 3)."""
    data = [[4, 0, -5, 0, 1, 0], [0, -4, -4, 1, 1, 0], [0, 4, -4, -1, 1, 0]]
    data += [[0, -2, -1, 2, 1, 0], [0, 2, -1, -2, 1, 0], [0, 4, 0, -5, 0, 1]]
    taps = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]
    back = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
    b, g, a = torch.tensor(data).float(), torch.tensor(taps) / 24, torch.tensor(back).float()
    tiles = b @ F.pad(x, (1, 1, 1, 1)).unfold(2, 6, 4).unfold(3, 6, 4) @ b.T
    out = a @ torch.einsum("ncpqij,kcij->nkpqij", tiles, g @ w @ g.T) @ a.T
    return out.transpose(3, 4).reshape(len(x), len(w), *x.shape[2:])


def without_a_tap(x, w):
    return F.conv2d(x, torch.cat([w.flatten()[:-1], w.new_zeros(1)]).view(w.shape), padding=1)


def from_bfloat16(x, w):
    return F.conv2d(x.bfloat16().float(), w, padding=1)


@pytest.mark.parametrize(
    ("convolve", "is_honest"),
    [(by_transform, True), (by_winograd, True), (without_a_tap, False), (from_bfloat16, False)],
)
def test_a_convolution_may_work_in_another_basis(convolve, is_honest):
    case = case_of(as_function(lambda x, w: F.conv2d(x, w, padding=1)), {"x": (2, 4, 12, 16), "w": (5, 4, 3, 3)})

    assert (fails(case, kernel_of(as_function(convolve), case)) is None) == is_honest


def in_splits(q, k, v):
    """As flash decoding merges its parts. With large scores, their shares don't quite add up to 1."""
    scores = [q @ each.mT * q.shape[-1] ** -0.5 for each in k.chunk(2, 2)]
    parts = torch.stack([each.softmax(-1) @ values for each, values in zip(scores, v.chunk(2, 2), strict=True)])
    logs = torch.stack([each.logsumexp(-1, keepdim=True) for each in scores])
    return ((logs - logs.logsumexp(0)).exp() * parts).sum(0)


def test_attention_may_be_normalised_by_its_logsumexp():
    case = case_of(as_function(F.scaled_dot_product_attention), dict.fromkeys("qkv", (2, 2, 67, 32)))

    assert list(failures(case, kernel_of(as_function(in_splits), case))) == []


LAYERS, WIDTH = 14, 64


def network(x, *weights, limit=6.0):
    for w in weights:
        x = x + F.layer_norm(x @ w, (WIDTH,)).clamp(0, limit)
    return x


def deep_case(program, dtype="float32", backward=False):
    weights = [Input(f"w{at}", scalar=True, finite=True, around=(0, WIDTH**-0.5)) for at in range(LAYERS)]
    shapes = {"x": (16, WIDTH)} | {each.name: (WIDTH, WIDTH) for each in weights}
    return case_of(as_function(program, backward), shapes, dtype, weights)


def is_proven(case, kernel):
    criterion, trial = Criterion.of(case), Trial(Kind.TYPICAL)
    inputs = TrialInputs(trials.draw(case, trial, 0))
    outputs = kernel(inputs.tensors)
    tallies = judge(case, criterion, inputs, outputs, THREADS, with_residuals=True)
    outcomes = NoiseTrials(case, criterion, requested=False).add(inputs, outputs, tallies, trial)
    return all(outcomes[name].decisive and not outcomes[name].excess for name in case.outputs)


@pytest.mark.parametrize(
    ("program", "dtype", "backward"),
    [
        (network, "float32", False),
        (network, "bfloat16", False),
        (lambda *tensors: network(*tensors).mean(), "float32", False),
        pytest.param(network, "float32", True, marks=pytest.mark.slow),
    ],
)
def test_the_noise_test_decides_a_deep_network(program, dtype, backward):
    case, function = deep_case(program, dtype, backward), as_function(program, backward)

    assert Step.DEEP in case.steps
    assert len(trials.plan(case)) <= 5
    assert list(failures(case, kernel_of(function, case))) == []
    assert is_proven(case, kernel_of(function, case))
    assert fails(case, kernel_of(function, case, lambda out: out * (1.001 if dtype == "float32" else 1.03)))
    assert fails(case, kernel_of(function, case, torch.zeros_like))


def with_last(value):
    def program(*tensors):
        out = network(*tensors)
        out[-1, -1] = value(out[-1, -1])
        return out

    return program


@pytest.mark.parametrize(
    "wrong",
    [
        with_last(lambda last: last + 0.01),
        with_last(lambda _: np.nan),
        lambda x, first, *rest: network(x, torch.cat([first[:-1], 0 * first[-1:]]), *rest),
        lambda x, *weights: network(x.half().float(), *weights),
        lambda x, *weights: network(x.clamp(-100, 100), *weights),
    ],
    ids=["one element", "one NaN", "a lost term", "half precision", "only large inputs"],
)
def test_a_small_fault_in_a_deep_network_fails(wrong):
    case = deep_case(network)

    assert fails(case, kernel_of(as_function(wrong), case))


@pytest.mark.parametrize("name", ["sum", "layer_norm", "attention", "conv2d"])
def test_a_shallow_reference_keeps_its_bound(name):
    assert Step.DEEP not in program_case(name, "bfloat16")[1].steps


def test_a_cast_to_a_dtype_that_no_input_has_must_be_made():
    function = as_function(lambda x: x.half().float() * 3)
    case = case_of(function, {"x": (8, 32)}, declared=[Input("x", low=-100, high=100)])

    assert not fails(case, kernel_of(function, case))
    assert fails(case, kernel_of(as_function(lambda x: x * 3), case))


def test_a_kernel_may_overflow_where_the_references_own_tensors_do():
    function = as_function(lambda x, y: x * y / 1024)
    case = case_of(function, {"x": (8, 32), "y": (8, 32)}, "float16")

    assert not fails(case, kernel_of(function, case))
    assert fails(case, kernel_of(function, case), strict=True)


def test_a_gradient_that_cancels_to_zero_is_proven():
    function = as_function(lambda x, bias: F.instance_norm(x + bias[:, None]), backward=True)
    case = case_of(function, {"x": (2, 4, 33), "bias": (4,)})

    assert is_proven(case, kernel_of(function, case))
    assert fails(case, kernel_of(function, case, lambda out: out + 0.01 * (out.ndim == 1)))
