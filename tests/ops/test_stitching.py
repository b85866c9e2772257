"""References that work piece by piece inside a block."""

import tracemalloc

import numpy as np
import pytest

import ops
from ops import Case, stitching, trials
from ops.declare import sample

GROUPED = sample({"x": [2, 6, 9, 11], "w": [4, 3, 3, 2]}, groups=2, stride=[2, 3], pad=[2, 0, 0, 3], dilation=[2, 1])


@pytest.mark.parametrize(
    ("name", "spec"),
    [
        ("conv2d", GROUPED),
        ("conv_backprop_input", GROUPED),
        ("conv_backprop_filter", GROUPED),
        ("attention_grad", sample({"q": [1, 2, 9, 4], "k": [1, 2, 7, 4]}, causal=True)),
        ("grouped_query_attention", sample({"q": [2, 6, 5, 4], "k": [2, 2, 7, 4]}, causal=True)),
        *((name, ops.get(name).example) for name in ("varlen_attention_with_lse", "gptq_matmul", "awq_matmul")),
        ("block_scaled_matmul", {"dtype": "e4m3", **ops.get("block_scaled_matmul").example}),
    ],
)
@np.errstate(invalid="ignore")
def test_pieces_give_the_values_and_bounds_of_the_whole(name, spec, monkeypatch):
    case = Case.of(name, **spec)
    for trial in trials.plan(case):
        if trial.kind in ("typical", "dense_integers", "special_values") and not trial.turn:
            inputs = trials.draw(case, trial, 0)
            with monkeypatch.context() as patch:
                patch.setattr(stitching, "PIECE_ELEMENTS", 1)
                pieced, plain = case.expect(inputs), case.reference(inputs)
            for output, (value, bound) in case.expect(inputs).items():
                np.testing.assert_allclose(pieced[output].bound, bound, rtol=1e-6)
                for other in (pieced[output].value, plain[output]):
                    assert (np.isclose(other, value, 1e-12, 0, equal_nan=True) | (abs(other - value) <= bound)).all()


def test_the_gradient_of_saturated_attention_cancels_without_a_bound(monkeypatch):
    monkeypatch.setattr(stitching, "PIECE_ELEMENTS", 1)
    q, k, v, dy = np.split(1e5 * np.random.default_rng(0).normal(size=(1, 1, 200, 33)), [34, 100, 166], 2)
    _, dk, _ = ops.get("attention_grad")(q, k, v, dy)
    assert not dk.any()


def test_the_gradient_of_attention_never_holds_all_its_scores():
    case = Case.of("attention_grad", **sample({"q": [1, 1, 768, 4], "k": [1, 1, 768, 4]}))
    inputs = trials.draw(case, trials.plan(case)[0], 0)
    tracemalloc.start()
    case.expect(inputs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * case.nbytes + (12 << 20)
