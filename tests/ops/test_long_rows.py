"""A long row is evaluated in pieces. That must change neither the values nor the bounds, only the memory."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import ops
from ops import Case, trials
from ops.bounds import Allowance, Arithmetic, long_rows
from ops.dtypes import widened
from ops.trials import Trial, planting
from ops.trials.plan import Kind


@pytest.fixture
def tiny_pieces(monkeypatch):
    def cut():
        monkeypatch.setattr(long_rows, "LONGEST_WHOLE", 1)
        monkeypatch.setattr(long_rows, "PIECE", 200)

    return cut


@pytest.mark.parametrize("op", ops.catalogue(), ids=lambda op: op.name)
def test_pieces_give_what_the_whole_gives(op, tiny_pieces):
    case = Case.of(op, dtype="float32" if "float32" in op.dtypes else op.dtypes[0], **op.example)
    planned = trials.plan(case)
    with np.errstate(all="ignore"):
        drawn = [trials.draw(case, trial, 3) for trial in (planned[0], planned[-1])]
    wholes = [case.expect(inputs) for inputs in drawn]
    tiny_pieces()
    for inputs, whole in zip(drawn, wholes, strict=True):
        for name, (value, bound) in case.expect(inputs).items():
            assert np.allclose(bound, whole[name].bound, rtol=1e-6, atol=0)
            with np.errstate(invalid="ignore"):
                assert (
                    np.isclose(value, whole[name].value, 0, 0, True) | (abs(value - whole[name].value) <= bound * 1e-6)
                ).all()


def test_a_reused_output_may_be_rounded_first_in_a_long_row_too(tiny_pieces):
    op = replace(ops.get("fused_add_rms_norm"), in_parts=False)  # as a request's own reference is run
    case, strict = Case.of(op, [700], "float16"), Allowance(strict=True)
    inputs = trials.draw(case, Trial(Kind.TYPICAL), 0)
    whole = case.expect(inputs, strict)
    tiny_pieces()
    for name, (_, bound) in case.expect(inputs, strict).items():
        assert np.allclose(bound, whole[name].bound, rtol=1e-6, atol=0)


def test_a_step_that_was_put_off_does_not_see_a_later_assignment(tiny_pieces):
    tiny_pieces()
    x, y = long_rows.operands([np.ones((2, 300), np.float32), np.ones((2, 1), np.float32)], Arithmetic.allowed(()))
    total = x + y
    x[0] = 5
    y[1] = 7
    assert (total.value == 2).all()
    assert (x + y).sum(-1).value.tolist() == [1800, 2400]


@pytest.mark.parametrize("op", ["reduce_sum", "reduce_var", "reduce_max", "argmax", "reduce_logsumexp"])
def test_a_long_row_is_never_widened_whole(op):
    case = Case.of(op, [6_000_000], "float16")
    inputs = trials.draw(case, Trial(Kind.TYPICAL), 0)
    tracemalloc.start()
    case.expect(trials.draw(case, Trial(Kind.SCALES), 0, inputs))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * case.size("x")


def test_the_top_of_a_long_row_is_found_without_sorting_it_whole():
    case = Case.of("topk", [2_000_003], attrs={"k": 5})
    inputs = trials.draw(case, Trial(Kind.TYPICAL), 0)
    tracemalloc.start()
    values = case.expect(inputs)["values"].value
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert values.tolist() == np.sort(inputs["x"])[:-6:-1].tolist()
    assert peak < 16 * case.size("x")


@pytest.mark.parametrize("dtype", ["bfloat16", "int8"])
def test_patterns_planted_in_place_are_those_planted_in_a_copy(dtype, monkeypatch):
    case = Case.of("reduce_max", [3, 70_001], dtype)
    with np.errstate(all="ignore"):
        copied = [trials.draw(case, trial, 1)["x"].tobytes() for trial in trials.plan(case)]
        monkeypatch.setattr(planting, "_MOST_COPIED", 0)
        assert [trials.draw(case, trial, 1)["x"].tobytes() for trial in trials.plan(case)] == copied


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_every_narrow_float_widens_as_numpy_converts_it(dtype):
    size = np.dtype(dtype).itemsize
    values = np.arange(1 << 8 * size, dtype=f"u{size}").view(dtype)
    with np.errstate(invalid="ignore"):
        converted = values.astype(np.float64)
    assert np.array_equal(widened(values), converted, equal_nan=True)
    assert (np.signbit(widened(values)) == np.signbit(converted))[~np.isnan(converted)].all()


def chained(x):
    for _ in range(300):
        x = x * 0.5 + 1
        x = x - x.max()
    return x[::-1]


def in_place(x):
    shifted = x - x.max()
    np.exp(shifted, out=shifted)
    shifted /= shifted.sum()
    return shifted


@pytest.mark.parametrize("reference", [chained, in_place, lambda x: np.square(x > 0) + np.square(x > -1)])
def test_long_chains_and_assignments_give_what_the_whole_gives(reference, tiny_pieces):
    x, arithmetic = np.random.default_rng(0).standard_normal(500, np.float32), Arithmetic.allowed(())
    whole = reference(*long_rows.operands([x], arithmetic))
    tiny_pieces()
    pieced = reference(*long_rows.operands([x], arithmetic))
    assert np.allclose(whole.value, reference(x.astype(np.float64))) and np.allclose(pieced.value, whole.value)
    assert np.allclose(pieced.margin, whole.margin, rtol=1e-6, atol=0)


def test_an_empty_product_is_empty():
    empty, arithmetic = np.zeros((0, 0), np.float32), Arithmetic.allowed(())
    assert np.matmul(*long_rows.operands([empty, np.zeros((0, 37), np.float32)], arithmetic)).shape == (0, 37)
