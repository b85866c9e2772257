"""Every reference against an implementation that shares no code with it."""

import numpy as np
import pytest
import torch

import ops
from ops import Case, trials
from ops.dtypes import as_operand
from tests.ops.independent import EVERY_CHECK

CONVOLVED = {"stride": [2, 3], "pad": [2, 0, 0, 3], "dilation": [2, 1]}
POOLED = {"kernel": [3, 2], "stride": [1, 2], "pad": [2, 0, 0, 1]}
OTHER_ATTRS = {
    "conv2d conv_backprop_input conv_backprop_filter": [
        {"shapes": {"x": [2, 6, 9, 11], "w": [4, 3, 3, 2]}, "attrs": CONVOLVED | {"groups": 2}},
        {"shapes": {"x": [2, 6, 9, 11], "w": [4, 6, 1, 1]}, "attrs": {"stride": [3, 3], "pad": [4, 4, 0, 5]}},
        {"shapes": {"x": [2, 9, 11, 6], "w": [4, 3, 2, 6]}, "attrs": {"data_format": "NHWC", "stride": [4, 4]}},
        {"shapes": {"x": [2, 2, 9, 11, 4], "w": [8, 2, 3, 2, 4]}, "attrs": CONVOLVED | {"data_format": "NC1HWC0"}},
    ],
    "depthwise_conv2d": [
        {"shapes": {"x": [2, 9, 11, 6], "w": [1, 3, 2, 6]}, "attrs": CONVOLVED | {"data_format": "NHWC"}},
        {"shapes": {"x": [2, 2, 9, 11, 4], "w": [1, 2, 3, 2, 4]}, "attrs": {"data_format": "NC1HWC0"}},
    ],
    "maxpool maxpool_with_argmax maxpool_grad avgpool2d im2col col2im": [{"attrs": POOLED}],
    "pad": [{"attrs": {"mode": mode}} for mode in ("edge", "reflect", "wrap")],
    "embedding_bag": [{"attrs": {"mode": "mean"}}],
    "attention attention_grad": [{"attrs": {"scale": 0.3}}],
    "varlen_attention_with_lse paged_attention_with_lse": [
        {"attrs": {"window": 3, "softcap": 1.5, "scale": 0.3, "empty_lse": "inf"}}
    ],
    "gptq_matmul": [{"attrs": {"zero_offset": 0}}],
    "roi_align": [{"attrs": {"sampling_ratio": 2}}],
    "rope_from_positions": [{"attrs": {"rotary_dim": None, "theta": 500.0, "max_position": 99}}],
    "smoothed_cross_entropy smoothed_cross_entropy_grad": [{"attrs": {"ignore_index": 3, "label_smoothing": 0.0}}],
    "sgd": [{"attrs": {"nesterov": True, "dampening": 0}}],
}
# PyTorch's optimizers lack these switches, or take them only with others. Known values cover them.
NOT_FLIPPED = {("apply_adam", "use_nesterov"), ("apply_adagrad", "update_slots"), ("sgd", "nesterov")}


def variants(op):
    """The example; then with each switch flipped, along another axis, and in each image format."""
    example, given = dict(op.example), op.example.get("attrs", {})
    changes = [{}, *(each for names, listed in OTHER_ATTRS.items() if op.name in names.split() for each in listed)]
    for name, attr in op.attrs.items():
        if isinstance(attr.default, bool) and (op.name, name) not in NOT_FLIPPED:
            changes.append({"attrs": {name: not attr.default}})
        elif name == "axis" and op.name != "concat":
            changes.append({"attrs": {name: 0 if attr.default else 1}})
        elif name == "data_format" and "shape" in example:
            changes.append({"attrs": {name: "NHWC"}} | ({"shape": [3, 5, 7, 8]} if op.name == "group_norm" else {}))
            if "NC1HWC0" in attr.expected:
                changes.append({"shape": [*example["shape"], 4], "attrs": {name: "NC1HWC0"}})
    return [example | change | {"attrs": given | change.get("attrs", {})} for change in changes]


@pytest.mark.parametrize("op", ops.catalogue(), ids=lambda op: op.name)
def test_the_reference_agrees_with_another_implementation(op):
    assert op.name in EVERY_CHECK, "every op needs a check in tests/ops/independent"
    dtype = "float64" if "float64" in op.dtypes else op.dtypes[0]
    for spec in variants(op):
        case = Case.of(op, dtype=dtype, **spec)
        inputs = trials.draw(case, trials.plan(case)[0], 0)
        results = EVERY_CHECK[op.name](*(torch.tensor(as_operand(each)) for each in inputs.values()), **case.attrs)
        results = results if isinstance(results, tuple) else (results,)
        outputs = {
            name: np.asarray(each.detach() if torch.is_tensor(each) else each)
            for name, each in zip(case.outputs, results, strict=True)
        }
        for name, expected in case.expect(inputs).items():
            theirs = outputs[name].astype(expected.value.dtype)
            theirs = theirs.astype(case.dtypes[name]) if case.dtypes[name].kind in "iu" else theirs
            ours = case.nearest_answer(name, expected, outputs, inputs).value
            assert ours.shape == theirs.shape == case.shapes[name], (spec, name)
            np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-12, err_msg=f"{spec} {name}")


@pytest.mark.parametrize("name", ["floordiv", "truncate_div", "mod", "truncatemod", "add", "mul", "abs", "maximum"])
@pytest.mark.parametrize("dtype", ["int8", "int32"])
def test_integers_round_and_wrap_as_in_pytorch(name, dtype):
    case = Case.of(name, dtype=dtype, **ops.get(name).example)
    for trial in trials.plan(case):
        inputs = trials.draw(case, trial, 0)
        assert (
            EVERY_CHECK[name](*map(torch.tensor, inputs.values())).numpy() == case.expect(inputs)["out"].value
        ).all()
