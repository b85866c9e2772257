"""Large trials repeat a smaller one's rows. That must change neither what is expected nor what is caught."""

import contextlib
from functools import partial

import numpy as np
import pytest

import ops
from ops import Case, SpecError, trials
from ops.blocks import split
from ops.domain_checks import check_values
from ops.judging import Criterion, TrialInputs, judge
from ops.judging.repeated import RepeatedExpectations
from ops.threads import Threads
from ops.trials import Trial, repetition
from ops.trials.plan import Kind
from ops.trials.repetition import repetition_of

THREADS = Threads(2)
ROWS = [8209, 509]


def taller(op):
    """Its example, with 41 along each size in turn until its trials can repeat."""
    example = Case.of(op, dtype=op.dtypes[0], **op.example)
    for name, axis in example.size_variables[:2]:
        shapes = {each: example.shapes[each] for each in op.sized_inputs}
        with contextlib.suppress(SpecError):
            case = example.resized(shapes | {name: (*shapes[name][:axis], 41, *shapes[name][axis + 1 :])})
            if repetition_of(case, Trial(Kind.TINY), 0):
                return case
    return None


@pytest.fixture
def at_any_size(monkeypatch):
    monkeypatch.setattr(repetition, "_ORIGINAL_ELEMENTS", 8)


@pytest.mark.usefixtures("at_any_size")
def test_copied_expected_values_are_those_that_each_op_computes():
    cases = list(filter(None, map(taller, ops.catalogue())))
    assert len(cases) > 200
    for case in cases:
        criterion, trial = Criterion.of(case), Trial(Kind.TINY)
        with np.errstate(all="ignore"):
            inputs = TrialInputs(trials.draw(case, trial, 0))
            direct = partial(criterion.expect, case, inputs)
            copied = RepeatedExpectations(case, repetition_of(case, trial, 0), direct, THREADS)
            for declared in (each for each in case.op.inputs if each.is_index):
                check_values(declared, inputs.tensors[declared.name], case.shapes, case.attrs, special_values=True)
            for block in split(case.layout, max(map(case.size, case.shapes)) // 3):
                for (name, found), (value, bound) in zip(copied(block).items(), direct(block).values(), strict=True):
                    alike = np.isclose(found.value, value, 1e-9, 1e-6 * np.nan_to_num(bound), equal_nan=True)
                    assert alike.all(), (case.op.name, name)
                    np.testing.assert_allclose(found.bound, bound, 1e-2, 1e-30, err_msg=case.op.name)


@pytest.mark.parametrize(
    "spec",
    [
        {"op": "triangle", "shape": [4096, 1024]},
        {"op": "causal_attention", "shapes": {"q": [1, 1, 4096, 8], "k": [1, 1, 4096, 8]}},
        {"op": "softmax", "shape": [4096, 1024], "attrs": {"axis": 0}},
    ],
)
def test_rows_that_depend_on_their_place_or_on_each_other_are_not_repeated(spec):
    assert not repetition_of(Case.of(**spec), Trial(Kind.SPARSE), 0)


def test_typical_and_wide_values_stay_independent():
    case = Case.of("softmax", ROWS)

    def distinct_rows(kind):
        return len({row.tobytes() for row in trials.draw(case, Trial(kind), 0)["x"]})

    assert {*map(distinct_rows, (Kind.TYPICAL, Kind.UNSEEN, Kind.WIDE))} == {ROWS[0]}
    assert 2**20 <= distinct_rows(Kind.DENSE) * ROWS[1] < 2**21


def test_a_peak_still_visits_every_place_of_a_row():
    case = Case.of("reduce_max", [4099, 1531])
    assert repetition_of(case, Trial(Kind.PEAKS), 0)
    assert set(trials.draw(case, Trial(Kind.PEAKS), 0)["x"].argmax(1).tolist()) == set(range(1531))


@pytest.mark.parametrize("shape", [[5_000_011], [4099, 1021]])
def test_the_last_element_still_takes_every_special_value(shape):
    case = Case.of("relu", shape)
    special = [each for each in trials.plan(case) if each.is_special]
    assert all(repetition_of(case, each, 0) for each in special)
    assert {str(trials.draw(case, each, 0)["x"].flat[-1]) for each in special} >= {"nan", "inf", "-inf"}


def met(case, kind, name):
    """What an input holds in the first round of a trial that repeats."""
    assert repetition_of(case, Trial(kind), 0)
    return trials.draw(case, Trial(kind), 0)[name]


@pytest.mark.usefixtures("at_any_size")
def test_an_input_with_one_value_for_each_row_still_ends_in_nan():
    case = Case.of("maximum", shapes={"x": [67, 70_001], "y": [67, 1]})
    assert np.isnan(met(case, Kind.SPECIAL, "y")[-1])


def test_lengths_still_meet_every_power_of_two_and_its_neighbours():
    case = Case.of("paged_attention", shapes={"q": [128, 8, 64], "k_cache": [9, 16, 2, 64], "block_table": [128, 128]})
    seams = {(1 << power) + step for power in range(11) for step in (-1, 0, 1)}
    assert seams <= set(met(case, Kind.SPECIAL, "seq_lens").tolist())


@pytest.mark.usefixtures("at_any_size")
def test_an_8_bit_input_of_a_product_still_takes_every_value():
    case = Case.of("matmul", dtype="int8", shapes={"a": [512, 8], "b": [8, 512]})
    assert np.unique(met(case, Kind.WIDE, "a")).size == 256


def failing_trials(case, kernel):
    for trial in trials.plan(case):
        inputs = TrialInputs(trials.draw(case, trial, 0), repetition=repetition_of(case, trial, 0))
        with np.errstate(all="ignore"):
            if judge(case, Criterion.of(case), inputs, {"out": kernel(inputs.tensors["x"])}, THREADS)["out"].wrong:
                yield trial.kind


def softmax(x, peak=None):
    weights = np.exp(x - (x.max(-1, keepdims=True) if peak is None else peak))
    return weights / weights.sum(-1, keepdims=True)


def test_a_right_kernel_passes():
    assert not list(failing_trials(Case.of("softmax", ROWS), softmax))


def test_one_wrong_element_among_the_copies_fails():
    def kernel(x):
        out = np.abs(x)
        out[-777, 5] = np.nextafter(out[-777, 5], np.float32(-1))
        return out

    case = Case.of("abs", ROWS)
    assert set(failing_trials(case, kernel)) == {each.kind for each in trials.plan(case)}


def test_a_maximum_that_is_left_over_from_one_period_earlier_fails():
    case = Case.of("softmax", ROWS)
    stride = repetition_of(case, Trial(Kind.SCALES), 0).period

    def kernel(x):
        peak = x.max(-1, keepdims=True)
        peak[stride:] = np.fmax(peak[stride:], peak[:-stride])
        return softmax(x, peak)

    assert Kind.SCALES in failing_trials(case, kernel)
