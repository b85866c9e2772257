import numpy as np
import pytest

import ops
from ops import Case, trials
from ops.trials.plan import Kind


def drawn(case, seed=0, **options):
    return [trials.draw(case, trial, seed) for trial in trials.plan(case, **options)]


@pytest.mark.parametrize("op", ops.catalogue(), ids=lambda op: op.name)
def test_five_trials_at_least_and_none_special_when_asked(op):
    case = Case.of(op, dtype=op.dtypes[0], **op.example)
    every = drawn(case, special_values=False)
    assert len(every) >= 5
    assert all(np.isfinite(tensor.astype(float)).all() for inputs in every for tensor in inputs.values())


@pytest.mark.parametrize("size", [1, 2, 7, 100, 100_000])
@pytest.mark.parametrize("seed", [0, 1])
def test_every_input_of_any_size_meets_every_edge_value(size, seed):
    every = drawn(Case.of("inv_grad", [size], "float16"), seed)
    for name, other in (("y", "dy"), ("dy", "y")):
        alone = np.concatenate([inputs[name][np.isfinite(inputs[other])] for inputs in every])
        assert np.isnan(alone).any()
        assert {np.inf, -np.inf, 65504, -65504, 0} <= set(alone.tolist())
        assert np.signbit(alone[alone == 0]).any()


@pytest.mark.parametrize("rows", [1, 3, 500])
def test_rows_meet_masks_ties_and_offsets_however_few_they_are(rows):
    x = np.concatenate([inputs["x"] for inputs in drawn(Case.of("softmax", [rows, 200]))])
    masked = x == -np.inf
    assert (masked[:, :50].all(1) & ~masked[:, -1]).any()
    assert masked.all(1).any()
    assert ((x[:, 0] == x[:, -1]) & (x[:, 0] == x.max(1)) & (x[:, 0] > x[:, 1])).any()
    assert ((x > 990) & (x < 1010)).all(1).any()
    assert np.isnan(x[:, -1]).any()


def test_inputs_stay_in_their_domain():
    for inputs in drawn(Case.of("apply_adagrad", [300], "float16")):
        assert not (inputs["accum"] <= 0).any()
    for inputs in drawn(Case.of("inv_grad", [300], "int32")):
        assert np.abs(inputs["y"]).max() <= 1000


def test_the_order_of_drawing_does_not_matter_but_the_seed_does():
    case = Case.of("softmax", [1000, 1000])
    for trial in trials.plan(case):
        backwards = trials.draw(case, trial, 7, mapper=lambda fill, chunks: map(fill, chunks[::-1]))
        assert backwards["x"].tobytes() == trials.draw(case, trial, 7)["x"].tobytes()
        assert backwards["x"].tobytes() != trials.draw(case, trial, 8)["x"].tobytes()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_typical_rows_are_independent_within_and_across_tensors_and_rounds(dtype):
    case = Case.of("add", shapes={"x": [512, 64], "y": [512, 64]}, dtype=dtype)
    rounds = [trials.draw(case, trials.Trial(Kind.TYPICAL, turn), 0) for turn in range(2)]
    rows = np.concatenate([tensor.astype(float) for inputs in rounds for tensor in inputs.values()])
    # Among two million pairs of independent rows of 64, the closest correlate by about 0.6.
    assert np.abs(np.corrcoef(rows) - np.eye(len(rows))).max() < 0.7
    assert np.abs(np.corrcoef(rows.T) - np.eye(64)).max() < 0.11
