"""What holds for the catalogue as a whole: its size, its docs, its errors, its domains and its layouts."""

import contextlib
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import ops
from ops import Case, SpecError, trials
from ops.domains import indices, within
from ops.dtypes import widened
from tests.support import ROOT

every_op = pytest.mark.parametrize("op", ops.catalogue(), ids=lambda op: op.name)


def test_the_docs_are_current():
    printed = subprocess.run([sys.executable, ROOT / "scripts/op-docs"], capture_output=True, text=True, check=True)
    assert printed.stdout == (ROOT / "docs/ops.md").read_text(), "run scripts/op-docs > docs/ops.md"


def test_planning_a_case_does_not_import_scipy_special():
    code = "import sys, ops; ops.Case.of('gelu', [4]); sys.exit('scipy.special' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)


def test_there_are_enough_ops_and_each_states_its_formula():
    assert len(ops.catalogue()) >= 200
    assert all(op.description for op in ops.catalogue())
    assert ops.get("LogSoftmax") is ops.get("log_softmax")


@every_op
def test_any_shape_is_refused_clearly_or_gives_the_declared_outputs(op):
    example, random = Case.of(op, dtype=op.dtypes[0], **op.example), np.random.default_rng(0)
    for turn in range(16):
        shapes = {
            name: [
                int(random.choice([0, 1, 1, 2, 4])) if random.random() < 0.4 else size for size in example.shapes[name]
            ]
            for name in op.sized_inputs
        }
        with contextlib.suppress(SpecError):
            if turn < 6:
                ranks = {name: (shape * 2)[:turn] for name, shape in shapes.items()}
                case = Case.of(op, dtype=op.dtypes[0], shapes=ranks, attrs=example.attrs)
            else:
                case = example.resized({name: tuple(shape) for name, shape in shapes.items()})
            expected = case.expect(trials.draw(case, trials.plan(case)[-1], 0))
            for name, (value, bound) in expected.items():
                assert value.shape == bound.shape == case.shapes[name]
                assert not np.isnan(bound).any()


@pytest.mark.parametrize(
    ("name", "spec", "message"),
    [
        ("add", {"shapes": {"x": [4, 5], "y": [4]}}, r"shapes.y: \[4\] does not broadcast with \[4, 5\]"),
        ("topk", {"shape": [4, 5], "attrs": {"k": 6}}, "attrs.k: expected at most the row's 5"),
        ("attention", {"shapes": {"q": [1, 2, 3, 8], "k": [1, 2, 5, 4]}}, r"shapes.k: expected \[1, 2, 5, 8\]"),
        ("conv2d", {"shapes": {"x": [1, 4, 5, 5], "w": [2, 3, 3, 3]}}, "shapes.w: expected 4 channels"),
        ("rotary_embedding", {"shape": [1, 2, 3, 7]}, "multiple of 2"),
        ("embedding", {"shapes": {"table": [300, 2], "ids": [4]}, "dtypes": {"ids": "int8"}}, "below 300"),
        ("scatter_update", {"shapes": {"x": [3, 2], "indices": [4]}}, "needs 4 or more places"),
        ("where", {"shape": [3], "dtypes": {"condition": "int8"}}, "expected the bool dtype"),
    ],
)
def test_errors_name_the_field(name, spec, message):
    with pytest.raises(SpecError, match=message):
        Case.of(name, **spec)


def test_a_plug_in_may_have_attrs_of_plain_types_or_of_none():
    def reference(x, *, factor=2.0, times: int = 1):
        return x * factor * times

    plug_in = replace(ops.get("relu"), reference=reference)
    assert plug_in(np.ones(1), factor=3) == 3
    with pytest.raises(SpecError, match="expected an integer, got"):
        plug_in(np.ones(1), times=1.5)


def test_resizing_keeps_a_broadcast():
    case = Case.of("add", shapes={"x": [5, 9, 33], "y": [9, 1]}).resized({"x": (2, 3, 4), "y": (9, 4)})
    assert case.shapes == {"x": (2, 3, 4), "y": (3, 1), "out": (2, 3, 4)}


def drawn_from(declared, dtype):
    case = Case.of(replace(ops.get("copy"), inputs=(declared,)), [999], dtype)
    return np.concatenate(
        [widened(trials.draw(case, trial, 0)["x"]) for trial in trials.plan(case, special_values=False)]
    )


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16", "float16", "float8_e4m3fn", "float8_e5m2", "int8"])
@pytest.mark.parametrize(("low", "high"), [(-1, 1), (0.9, 1.3), (33, 100), (1, np.inf), (-np.inf, -0.1)])
def test_a_range_holds_in_every_trial_and_is_filled(dtype, low, high):
    values = drawn_from(within("x", low, high), dtype)
    assert low <= values.min() <= values.max() <= high
    assert np.ptp(values) >= min(high - low, 100) / 2 or (dtype, low) == ("int8", 0.9)


def test_indices_reach_both_ends():
    assert set(drawn_from(indices("x", 7), "float32")) == set(range(7))


def test_a_range_without_values_is_refused():
    with pytest.raises(SpecError, match=r"domains\.x"):
        within("x", 2, 1)
    with pytest.raises(SpecError, match="no int8"):
        drawn_from(within("x", 0.2, 0.8), "int8")
