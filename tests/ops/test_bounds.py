"""The rules of the bounded array, both ways: honest evaluations fit, and faults don't."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import erf

import ops
from ops import Case, trials
from ops.bounds import Arithmetic, Bounded, UnboundedCallError, magnitudes, products
from ops.bounds.magnitudes import Sizes, upper_product
from ops.bounds.ordering import stable_order
from ops.bounds.products import Columns, banded_product
from ops.bounds.recurrence import recurrence
from ops.library import attention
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
    monkeypatch.setattr(magnitudes, "_LEAST_NARROWED", 1 << 30)
    wide = case.expect(inputs)["out"]
    assert np.array_equal(value, wide.value, equal_nan=True)
    assert (bound >= wide.bound).all() and (bound <= wide.bound * 1.0001).all()


@pytest.mark.parametrize("terms", [300, 20_000])
@pytest.mark.parametrize("exponents", [(-3, 3), (-700, 0), (-700, -100), (-60, 60)])
def test_a_product_of_sizes_is_rounded_up_and_by_little(terms, exponents):
    generator = np.random.default_rng(0)
    a = np.exp(generator.uniform(*exponents, (70, terms))) * generator.choice([-1, 0, 1], (70, terms))
    b = generator.standard_normal((9, terms)).T
    a[0], a[1, 1:] = 0, 0
    product, wide = upper_product(Sizes.of(a), Sizes.of(b)), np.abs(a) @ np.abs(b)
    assert (product >= wide * (1 - 1e-13)).all() and (product <= wide * 1.003).all()


def test_a_product_of_small_integers_is_exact_only_as_a_result():
    a = bounded(np.resize([1, -1, 2], (40, 500)))
    product = a @ a.T
    assert np.array_equal(product.value, a.value @ a.value.T) and not product.final_error.any()
    assert ((product / 3).final_error > 1e-3).all()


def test_an_unbounded_factor_spoils_its_row_of_a_large_product():
    error = np.full((200, 100), 1e-7)
    error[3, 5] = np.inf
    product = bounded(np.full((200, 100), 0.5), error) @ bounded(np.eye(100))
    assert np.isinf(product.error[3]).all() and np.isinf(product.error).sum() == 100


@pytest.mark.parametrize("kind", ["typical", "wide", "sparse_integers"])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_skipping_the_keys_that_no_query_sees_leaves_the_bound_as_it_is(dtype, kind, monkeypatch):
    monkeypatch.setattr(products, "_ROWS_IN_A_RUN", 37)
    shapes = {"q": [1, 2, 900, 16], "k": [1, 2, 600, 16]}  # the last queries see no key
    window = Case.of("sliding_window_attention", dtype=dtype, shapes=shapes, attrs={"window": 9})
    masked = Case.of("masked_attention", dtype=dtype, shapes=shapes)
    inputs = trials.draw(window, trials.Trial(Kind(kind)), 5)
    distances = np.subtract.outer(np.arange(900), np.arange(600))
    inputs["mask"] = ((distances >= 0) & (distances < 9))[None, None]
    some = slice(20, 40)
    block = inputs | {name: inputs[name][:, :, some] for name in ("q", "mask")}
    region = (slice(0, 1), slice(0, 2), some, slice(0, 16))
    skipping = [(slice(None), window.expect(inputs))]
    skipping += [(some, each.expect(block, region=region)) for each in (window, masked)]
    monkeypatch.setattr(attention, "_seen", lambda _, keys: slice(0, keys))
    whole = masked.expect(inputs)["out"]
    for queries, expected in skipping:
        value, bound = expected["out"]
        np.testing.assert_allclose(bound, whole.bound[:, :, queries], rtol=3e-3)
        assert (np.abs(value - whole.value[:, :, queries]) <= 1e-6 * bound).all()


@pytest.mark.parametrize(
    ("name", "shapes", "attrs"),
    [
        ("matmul", lambda size: {"a": [509, size], "b": [size, 515]}, {}),
        ("dense", lambda size: {"x": [509, size], "w": [515, size]}, {}),
        ("weight_only_matmul", lambda size: {"x": [509, size], "w": [515, size]}, {}),
        ("mxfp4_matmul", lambda size: {"a": [509, size - 1], "b": [515, size - 1]}, {}),
        ("grouped_matmul", lambda size: {"x": [509, size], "w": [2, 515, size]}, {}),
        ("sliding_window_attention", lambda size: dict.fromkeys("qk", (1, 1, size, 64)), {"window": 256}),
    ],
)
def test_longer_operands_are_not_read_more_often(name, shapes, attrs):
    usual, long = (Case.of(name, shapes=shapes(size), attrs=attrs) for size in (16_001, 160_001))
    assert len(long.blocks) <= 2 * len(usual.blocks)


def test_a_long_product_that_is_held_whole_still_takes_many_rows_in_a_block():
    case = Case.of(replace(ops.get("matmul"), in_parts=False), shapes={"a": [509, 160_001], "b": [160_001, 512]})
    assert [cut.stop for cut in case.blocks[0]["out"]] == [64, 64]


@pytest.mark.parametrize("causal", [False, True])
def test_a_packed_sequence_in_a_window_is_not_read_again_for_each_run_of_queries(causal, monkeypatch):
    added_up = Mock(wraps=products.totals_along)
    monkeypatch.setattr(products, "totals_along", added_up)
    monkeypatch.setattr(products, "_ROWS_IN_A_RUN", 16)
    shapes = {"q": [1500, 1, 4], "k": [1500, 1, 4], "cu_seqlens": [2]}
    case = Case.of("varlen_self_attention", shapes=shapes, attrs={"window": 9, "causal": causal})
    case.expect(trials.draw(case, trials.Trial(Kind.TYPICAL), 0))
    assert sum(call.args[0].size for call in added_up.call_args_list) < 4 * case.size("v")  # of 35 runs


def test_an_unbounded_row_outside_the_band_spoils_a_product_as_it_would_in_full():
    error = np.zeros((5, 3))
    error[4, 1] = np.inf
    columns = Columns(bounded(np.ones((5, 3)), error))
    product = banded_product(bounded(np.ones((2, 2))), columns, slice(0, 2), 0 / bounded([3]))
    assert np.isinf(product.error).tolist() == [[False, True, False]] * 2


def test_attention_over_many_keys_still_takes_many_queries_in_a_block():
    case = Case.of("causal_attention", shapes=dict.fromkeys("qk", (1, 1, 30_011, 128)))
    assert case.blocks[0]["q"][2].stop >= 32


@pytest.mark.parametrize("planted", [0.5, np.nan, np.inf, 1e38])
@pytest.mark.parametrize("width", [1, 700])
def test_a_recurrence_has_the_bounds_of_its_steps(width, planted):
    generator = np.random.default_rng(0)
    decays = bounded(generator.uniform(0, 2, (40, width)), generator.random((40, width)) * 1e-7)
    terms, state = bounded(generator.standard_normal((40, width))), bounded(np.ones(width))
    terms.value[7, 0] = planted
    states = recurrence(decays, terms, state)
    for step in range(40):
        state = decays[step] * state + terms[step]
        assert np.array_equal(states.value[step], state.value, equal_nan=True)
        assert np.array_equal(states.error[step], state.error)
        assert np.array_equal(states.final_error[step], state.final_error)


@pytest.mark.parametrize("length", [0, 1, 9, 500])
@pytest.mark.parametrize("axis", [0, 1])
def test_orders_and_extremes_are_those_of_numpy(length, axis):
    values = np.random.default_rng(0).choice([0, -0.0, 1, 2, 3, 4, 5, np.inf, -np.inf, np.nan], (60, length))
    assert np.array_equal(stable_order(values, axis), np.argsort(values, axis, stable=True))
    for function in (np.max, np.min, np.argmax, np.argmin) if length else ():
        assert np.array_equal(function(bounded(values), axis).value, function(values, axis), equal_nan=True)


def test_an_unbounded_nan_stays_unbounded_when_it_is_stored_in_a_narrower_dtype():
    assert np.isinf(bounded([np.nan], [np.inf]).stored_error(np.dtype("float16"), [np.dtype("float32")])).all()


@pytest.mark.parametrize(("function", "reach"), [(np.exp, 760), (np.exp, 1), (erf, 7), (erf, 1e-2)])
def test_the_compiled_functions_have_the_values_of_the_libraries(function, reach):
    x = np.concatenate([np.linspace(-reach, reach, 20_001), [0, -0.0, 1e-300, np.inf, -np.inf, np.nan, 1e308, -1e308]])
    np.testing.assert_allclose(function(bounded(x)).value, function(x), rtol=3 * 2.0**-52, atol=1e-323)


@pytest.mark.parametrize("width", [1e-5, 0.03, 0.04, 3, 50])
@pytest.mark.parametrize("function", [np.exp, np.exp2, np.expm1, np.tanh])
def test_a_function_carries_what_the_carries_an_interval_give(function, width):
    centre = np.linspace(-4, 4, 1001)
    moved = np.max([np.abs(function(centre + step) - function(centre)) for step in (-width, width)], 0)
    carried = function(bounded(centre, np.full(1001, width))).error - function(bounded(centre)).error
    assert (carried >= moved * (1 - 1e-5)).all() and (carried <= moved * 1.001).all()


@pytest.mark.parametrize("ufunc", [np.add, np.subtract, np.multiply, np.divide])
def test_a_special_result_is_known_if_every_end_of_the_intervals_gives_it(ufunc):
    values, errors = [0, 1e-9, -2, np.inf, -np.inf, np.nan], [0, 1e-8, np.inf]
    a, a_error, b, b_error = (each.ravel() for each in np.meshgrid(values, errors, values, errors))
    result = ufunc(bounded(a, a_error), bounded(b, b_error))
    ends = np.array([ufunc(a + i * a_error, b + j * b_error) for i in (-1, 1) for j in (-1, 1)])
    same = ((ends == result.value) | np.isnan(ends) & np.isnan(result.value)).all(0) & (a_error + b_error < np.inf)
    special = ~np.isfinite(a + b) & ~np.isfinite(result.value)
    assert np.array_equal(result.error[special], np.where(same, 0, np.inf)[special])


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
