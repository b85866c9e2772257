"""A block that is too large to hold is judged in parts. That must change only the memory."""

import numpy as np
import pytest

import ops
from ops import Case, blocks, parts, stitching, trials
from ops.bounds import Allowance, long_rows
from ops.declare import sample

IN_PARTS = [op for op in ops.catalogue() if op.in_parts]
WINDOWS = {"stride": [2, 3], "pad": [2, 0, 0, 3], "dilation": [2, 1], "groups": 2}
IMAGES = [
    sample({"x": [2, 6, 9, 11], "w": [4, 3, 3, 2]}, **WINDOWS),
    sample({"x": [2, 9, 11, 6], "w": [4, 3, 2, 3]}, **WINDOWS, data_format="NHWC"),
    sample({"x": [2, 4, 9, 11, 2], "w": [4, 2, 3, 2, 2]}, **WINDOWS, data_format="NC1HWC0"),
]
CASES = [
    *((op.name, {"dtype": "float32" if "float32" in op.dtypes else op.dtypes[0], **op.example}, {}) for op in IN_PARTS),
    # Here a result that the reference goes on to use may be rounded first.
    *((op.name, {"dtype": "float16", **op.example}, {"strict": True}) for op in IN_PARTS if len(op.outputs) > 1),
    *((name, each, {}) for name in ("conv2d", "conv_backprop_input", "conv_backprop_filter") for each in IMAGES),
    *((name, ops.get(name).example, {"precision": "tf32"}) for name in ("matmul_grad", "conv_backprop_filter")),
    ("layer_norm_grad", sample([5, 7]), {"precision": "bfloat16"}),
    ("batch_norm", sample([3, 2, 5, 6, 4], data_format="NC1HWC0"), {}),
    ("group_norm", sample([2, 3, 5, 6], groups=3, data_format="NHWC"), {}),
    ("pad", sample([9, 13], before=[2, 1], after=[1, 3], value=0.1), {}),
]


@pytest.fixture
def shrink(monkeypatch):
    def shrink():
        monkeypatch.setattr(long_rows, "LONGEST_WHOLE", 1)
        monkeypatch.setattr(long_rows, "PIECE", 40)
        for name, size in {"PIECE_ELEMENTS": 1, "TILE_ROWS": 7, "TILE_COLUMNS": 19, "TILE_TERMS": 16}.items():
            monkeypatch.setattr(stitching, name, size)

    return shrink


def by_parts(case, inputs, allowance):
    """Each output's values, bounds and values alone, and how often each element was given."""
    found = {name: np.zeros((4, *case.shapes[name])) for name in case.outputs}
    for each in (part for block in case.blocks for part in parts.of_block(case, block, sharing=True)):
        tensors, region = blocks.cut_to(inputs, each), each[case.outputs[0]]
        alone = case.reference(tensors, region)
        for name, expected in case.expect(tensors, allowance, region).items():
            found[name][:, *each[name]] += [*expected, alone[name], np.ones(alone[name].shape)]
    return found


@pytest.mark.parametrize(("name", "spec", "allowance"), CASES, ids=[each[0] for each in CASES])
@np.errstate(all="ignore")
def test_parts_give_what_the_whole_gives(name, spec, allowance, shrink):
    case, allowance = Case.of(name, **spec), Allowance(**allowance)
    planned = [each for each in trials.plan(case) if each.kind in ("typical", "dense_integers", "special_values")]
    drawn = [trials.draw(case, trial, 3) for trial in planned if not trial.turn]
    wholes = [(case.expect(inputs, allowance), case.reference(inputs)) for inputs in drawn]
    shrink()
    for inputs, (expected, plain) in zip(drawn, wholes, strict=True):
        for output, (value, bound, alone, times) in by_parts(case, inputs, allowance).items():
            assert (times == 1).all()
            np.testing.assert_allclose(bound, expected[output].bound, rtol=1e-6)
            for got, wanted in ((value, expected[output].value), (alone, plain[output])):
                assert (np.isclose(got, wanted, 1e-12, 0, equal_nan=True) | (abs(got - wanted) <= bound * 1e-6)).all()
