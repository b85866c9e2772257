"""Faults of a fixed size. None is derived from the bound, so a bound that grows makes these fail."""

import json
from pathlib import Path

import numpy as np
import pytest

import ops
from ops import Case, trials
from ops.bounds import Step
from ops.dtypes import FLOATS, format_of, is_float
from ops.trials.plan import Kind
from tests.judging.mutants import mutants
from tests.judging.verdicts import fails, stored

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

CASES = [Case.of(op, dtype=dtype, **op.example) for op in ops.catalogue() for dtype in op.dtypes if dtype in FLOATS]
WIDTHS_FILE = Path(__file__).with_name("bound_widths.json")
# Four roundings in 16 bits. Honest wide kernels differ by more among themselves.
TOO_LARGE_BY = {"float16": 4 * 2.0**-11, "bfloat16": 4 * 2.0**-8, "float32": 1e-4, "float64": 1e-12}


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: f"{case.op.name}-{case.dtype}")


def float_outputs(case):
    return [name for name in case.outputs if case.dtypes[name] == case.dtype]


@each([case for case in CASES if float_outputs(case)])
def test_results_that_are_slightly_too_large_fail(case):
    for name in float_outputs(case):

        def kernel(inputs, name=name):
            values = case.reference(inputs)
            return stored(case, values | {name: values[name] * (1 + TOO_LARGE_BY[case.dtype.name])})

        assert fails(case, kernel), name


@each([case for case in CASES if float_outputs(case)])
def test_one_element_that_is_a_quarter_off_fails_on_typical_inputs(case):
    name = float_outputs(case)[0]

    def kernel(inputs):
        values = {name: np.array(each) for name, each in case.reference(inputs).items()}
        values[name].flat[np.argmax(np.nan_to_num(np.abs(values[name]), posinf=0) % 4)] *= 1.25
        return stored(case, values)

    assert fails(case, kernel, kinds=[Kind.TYPICAL])


def bound_width(case):
    """The median bound on typical inputs, in roundings of the result."""
    expected = case.expect(trials.draw(case, trials.Trial(Kind.TYPICAL), 0))
    shares = [
        (bound / np.abs(value))[np.isfinite(value) & (value != 0)] / format_of(case.dtypes[name]).roundoff
        for name, (value, bound) in expected.items()
        if is_float(case.dtypes[name])
    ]
    return float(np.median(np.concatenate([*shares, [0]])))


def test_no_bound_is_wider_than_recorded():
    """`python -m tests.judging.test_tightness` records them anew. Say in the commit why one grew."""
    recorded = json.loads(WIDTHS_FILE.read_text())
    wider = {
        (case.op.name, case.dtype.name): width
        for case in CASES
        if (width := bound_width(case)) > 1.3 * recorded.get(case.op.name, {}).get(case.dtype.name, 0)
    }
    assert not wider


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "share"), [("bfloat16", 0.975), ("float32", 0.995)])
def test_mutants_of_the_references_are_caught(dtype, share):
    """A third of the ops. `scripts/mutants` tries them all."""
    cases = [case for case in CASES if case.dtype.name == dtype][::3]
    caught = [bool(fails(case, kernel)) for case in cases for _, kernel, matters in mutants(case) if matters]
    assert len(caught) > 300 and np.mean(caught) >= share


if __name__ == "__main__":
    widths = {}
    for listed in CASES:
        if Step.ROUNDING in listed.steps or bound_width(listed):
            widths.setdefault(listed.op.name, {})[listed.dtype.name] = float(f"{bound_width(listed):.3g}")
    lines = (f"  {json.dumps(name)}: {json.dumps(row)}" for name, row in widths.items())
    WIDTHS_FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
