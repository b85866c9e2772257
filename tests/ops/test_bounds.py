"""The rules of the bounded array, both ways: honest evaluations fit, and faults don't."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import erf

from ops import Case, trials
from ops.bounds import Arithmetic, Bounded, UnboundedCallError, sums
from ops.trials.plan import Kind

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SINGLE = Arithmetic.allowed((np.dtype("float32"),))


def bounded(values, error=None):
    return Bounded(np.asarray(values, np.float64), None if error is None else np.asarray(error, np.float64), SINGLE)


def sequential(terms):
    return np.cumsum(terms, dtype=np.float32)[-1]


def lanes(terms):
    return sequential(np.array([sequential(terms[lane::8]) for lane in range(min(8, terms.size))]))


ORDERS = [sequential, lanes, np.sum, lambda terms: sequential(terms[::-1]), lambda terms: sequential(terms / 3) * 3]


@given(st.integers(1, 20_000), st.sampled_from([0, 1, 1000]), st.sampled_from([0, 1e-3, 1]), st.integers(0, 99))
def test_a_sum_holds_for_every_order(count, offset, scale, seed):
    terms = (np.random.default_rng(seed).standard_normal(count) * scale + offset + 0.1).astype(np.float32)
    total = bounded(terms).sum() * 1.0
    for order in ORDERS[: 4 + (count > 2)]:
        assert abs(float(order(terms)) - total.value) <= total.final_error


def test_a_sum_of_small_integers_is_exact_only_as_a_result():
    total = bounded(np.resize([1, -1, 2], 1_000_000)).sum()
    assert total.final_error == 0
    assert (total / 3).final_error > 1e-3


def test_zero_terms_do_not_widen_a_sum():
    sparse, dense = np.zeros(10_000), np.full(10_000, 1e-4)
    sparse[:2] = 0.5
    assert bounded(sparse).sum().error < bounded(dense).sum().error / 20


@pytest.mark.parametrize(
    "function",
    [np.sqrt, np.exp, np.exp2, np.expm1, np.log, np.log1p, np.tanh, np.arctan, np.sin, np.cos, erf, np.reciprocal],
    ids=lambda function: function.__name__,
)
def test_a_function_covers_its_operands_interval_and_little_more(function):
    centre = np.linspace(0.05, 3, 200)
    result = function(bounded(centre, centre * 1.001e-4))
    for step in (-1e-4, 1e-4):
        assert (np.abs(function((centre * (1 + step)).astype(np.float32)) - result.value) <= result.error).all()
    assert (function(bounded(centre)).error < 2e-6 * np.maximum(np.abs(result.value), 1)).all()


def test_a_pole_inside_an_interval_is_not_judged():
    assert np.isinf((1 / bounded([1e-9, 1], [1e-8, 1e-8])).error).tolist() == [True, False]
    assert np.isinf(np.sqrt(bounded([-1e-9, -1], [1e-8, 1e-8])).error).tolist() == [True, False]


def test_special_values_stay_judged_unless_a_rounding_decides_them():
    assert (bounded([np.nan, np.inf]) * bounded([1, 2], [0.1, 0.1])).error.tolist() == [0, 0]
    assert np.isinf((bounded([np.inf]) * bounded([0], [1e-9])).error).all()
    assert (1 / bounded([np.inf])).error < 1e-30


def test_an_overflow_is_a_known_result_but_spoils_later_steps():
    large = bounded([1e30]) * bounded([1e30])
    assert np.isfinite(large.final_error).all()
    assert np.isinf((large * 1e-40).final_error).all()


def test_discontinuous_steps_accept_the_other_side_only_within_the_bound():
    operand = bounded([0.9999, 0.5, 1.0001], [1e-3, 1e-3, 1e-5])
    assert np.floor(operand).error.tolist() == [1, 0, 0]
    assert (operand > 1).error.tolist() == [1, 0, 0]
    assert np.where(operand > 1, 10.0, 0.0).error.tolist() == [10, 0, 0]
    rows = bounded([[1, 0, 1.0001], [1, 0, 2]], np.full((2, 3), 1e-3))
    assert rows.argmax(1).error.tolist() == [2, 0]
    np.testing.assert_allclose(rows.max(1).error, 1e-3)


def test_a_constant_is_exact_only_if_the_format_has_it():
    assert np.maximum(bounded([0]), 0.5).error is None
    assert 0 < np.maximum(bounded([0]), 0.1).error < 1e-8


@pytest.mark.parametrize("call", [np.asarray, bool, np.linalg.inv, np.spacing])
def test_a_call_with_no_rule_never_drops_the_bound(call):
    with pytest.raises(UnboundedCallError):
        call(bounded([[1.0]]))


@pytest.mark.parametrize("kind", ["typical", "wide", "dense_integers", "scales", "special_values"])
def test_a_large_product_in_float32_has_the_values_and_nearly_the_bounds_of_float64(kind, monkeypatch):
    case = Case.of("matmul", shapes={"a": [130, 300], "b": [300, 129]})
    with np.errstate(all="ignore"):
        inputs = trials.draw(case, trials.Trial(Kind(kind)), 5)
    value, bound = case.expect(inputs)["out"]
    monkeypatch.setattr(sums, "_LEAST_NARROWED", 1 << 30)
    wide = case.expect(inputs)["out"]
    assert np.array_equal(value, wide.value, equal_nan=True)
    assert (bound >= wide.bound).all() and (bound <= wide.bound * 1.0001).all()


@pytest.mark.parametrize(
    "shapes",
    [
        ([5, 700], [700]),
        ([700, 5], [700, 1]),
        ([3, 7, 90], [7, 1]),
        ([4, 9, 70], [4, 1, 70]),
        ([2100], []),
        ([9, 1], [300]),
    ],
)
@pytest.mark.parametrize("ufunc", [np.add, np.subtract, np.multiply, np.divide])
def test_broadcasting_gives_what_whole_operands_give(ufunc, shapes):
    generator = np.random.default_rng(0)
    values = [np.asarray(generator.standard_normal(shape)) for shape in shapes]
    values[0].flat[::97] = np.inf
    a, b = (Bounded(each, np.asarray(generator.random(each.shape) * 1e-6), SINGLE) for each in values)
    whole = [np.broadcast_to(each, np.broadcast_shapes(*shapes)).copy() for each in (a, b)]
    with np.errstate(all="ignore"):
        assert np.array_equal(ufunc(a, b).value, ufunc(*values))
        assert np.array_equal(ufunc(a, b).error, ufunc(*whole).error)
