"""References against values worked out by hand, and against plain loops."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ops
from ops import Case, SpecError, blocks, trials

X = np.array([[1.0, -2.0, 3.0], [-4.0, 5.0, 5.0]])
NESTEROV = {"use_nesterov": True}


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "expected"),
    [
        ("bias_add", [X, [10, 20, 30]], {}, [[11, 18, 33], [6, 25, 35]]),
        ("bias_add", [np.zeros((1, 2, 1, 2)), [1, 2]], {"data_format": "nchw"}, [[[[1, 1]], [[2, 2]]]]),
        ("bias_add", [np.zeros((1, 2, 1, 2)), [1, 2]], {"data_format": "NHWC"}, [[[[1, 2]], [[1, 2]]]]),
        ("inv_grad", [[2.0, -3.0], [5.0, -1.0]], {}, [-20, 9]),
        ("apply_adagrad", [[1.0], [9.0], [0.5], [4.0]], {}, ([0.6], [25])),
        ("apply_adagrad", [[1.0], [4.0], [0.5], [4.0]], {"update_slots": False}, ([0], [4])),
        # m = 3, v = 4 and the rate is 1; Nesterov's m is 3.5.
        ("apply_adam", [[each] for each in (9.0, 2, 0, 0.5, 0.75, 1, 0.5, 0.75, 1.5, 4)], NESTEROV, ([8], [3], [4])),
        ("maximum_grad", [[1.0], [1.0], [3.0]], {}, ([3], [0])),
        ("masked_softmax", [[[1.0, 2.0], [1.0, 2.0]], [[False, False], [True, False]]], {}, [[0, 0], [1, 0]]),
        ("masked_attention", [np.ones((1, 1, 1, 1))] * 3 + [np.zeros((1, 1, 1, 1), bool)], {}, [[[[0]]]]),
        ("div_no_nan", [[1.0, 1.0], [0.0, 2.0]], {}, [0, 0.5]),
        ("xdivy", [[0.0, 1.0], [0.0, 2.0]], {}, [0, 0.5]),
        ("triangle", [X], {"const_value": 9}, [[1, 9, 9], [-4, 5, 9]]),
        ("triangle", [[1.0, 2.0]], {"lower": False}, [[1, 2], [0, 2]]),
        ("relu", [X], {}, [[1, 0, 3], [0, 5, 5]]),
        ("sigmoid", [[0.0, math.log(3), -math.log(3)]], {}, [0.5, 0.75, 0.25]),
        ("gelu", [[0.0, 1.0]], {}, [0, 0.8413447460685429]),
        ("softmax", [[0.0, math.log(3), -math.inf]], {}, [0.25, 0.75, 0]),
        ("reduce_sum", [X], {"axis": 0}, [-3, 3, 8]),
        ("reduce_max", [X], {}, [3, 5]),
        ("argmax", [X], {}, [2, 1]),
        ("matmul", [X, X.T], {}, [[14, 1], [1, 66]]),
        ("layer_norm", [[[1.0, 3.0]], [2.0, 4.0], [1.0, 0.0]], {"epsilon": 3}, [[0, 2]]),
        ("rms_norm", [[[1.0, 7.0]], [1.0, 2.0]], {"epsilon": 11}, [[1 / 6, 14 / 6]]),
    ],
)
def test_known_values(name, inputs, attrs, expected):
    np.testing.assert_allclose(ops.get(name)(*inputs, **attrs), expected, atol=1e-15)


def test_int8_inv_grad_saturates():
    inputs = {"y": np.array([100, 100, 2], np.int8), "dy": np.array([1, -1, 3], np.int8)}
    assert Case.of("inv_grad", [3], "int8").expect(inputs)["out"].value.tolist() == [-128, 127, -12]


def pairs(most):
    return st.tuples(st.integers(1, most), st.integers(1, most))


@given(pairs(8), pairs(5), pairs(4), st.sampled_from(["VALID", "SAME"]) | st.tuples(*[st.integers(0, 6)] * 4))
def test_pooling_matches_plain_loops(plane, kernel, stride, pad):
    if pad == "SAME":
        missing = [max((math.ceil(n / s) - 1) * s + k - n, 0) for n, k, s in zip(plane, kernel, stride, strict=True)]
        cells = [(total // 2, total - total // 2) for total in missing]
    else:
        cells = [(0, 0)] * 2 if pad == "VALID" else [pad[:2], pad[2:]]
    attrs = {"kernel": kernel, "stride": stride, "pad": pad}
    x = np.random.default_rng(0).standard_normal((1, 1, *plane, 1))
    padded = np.pad(x[0, 0, :, :, 0], cells)
    if any(k > n for k, n in zip(kernel, padded.shape, strict=True)):
        with pytest.raises(SpecError, match="does not fit"):
            ops.get("avgpool")(x, **attrs)
        return

    counts = [(n - k) // s + 1 for n, k, s in zip(padded.shape, kernel, stride, strict=True)]
    forward, backward = np.zeros(counts), np.zeros(padded.shape)
    for i, j in itertools.product(*map(range, counts)):
        window = np.s_[i * stride[0] : i * stride[0] + kernel[0], j * stride[1] : j * stride[1] + kernel[1]]
        forward[i, j] = padded[window].mean()
        backward[window] += forward[i, j] / math.prod(kernel)
    inside = backward[cells[0][0] : cells[0][0] + plane[0], cells[1][0] : cells[1][0] + plane[1]]
    pooled = ops.get("avgpool")(x, **attrs)
    np.testing.assert_allclose(pooled[0, 0, :, :, 0], forward, atol=1e-14)
    np.testing.assert_allclose(ops.get("avgpool_grad")(x, pooled, **attrs)[0, 0, :, :, 0], inside, atol=1e-14)


@pytest.mark.parametrize("op", ops.catalogue(), ids=lambda op: op.name)
def test_blocks_give_what_the_whole_gives_and_leave_inputs_alone(op):
    case = Case.of(op, dtype=op.dtypes[0], **op.example)
    inputs = trials.draw(case, trials.plan(case)[0], 1)
    before = {name: tensor.tobytes() for name, tensor in inputs.items()}
    whole = case.reference(inputs)
    pieced = {name: np.full(case.shapes[name], np.nan) for name in case.outputs}
    for block in blocks.split(case.layout, 50):
        part = {name: blocks.part(inputs[name], block[name]) for name in case.inputs}
        for name, expected in case.expect(part, region=block[case.outputs[0]]).items():
            blocks.part(pieced[name], block[name])[...] = expected.value
    for name in case.outputs:
        np.testing.assert_allclose(pieced[name], whole[name], rtol=1e-12, atol=1e-12)
    assert before == {name: tensor.tobytes() for name, tensor in inputs.items()}
