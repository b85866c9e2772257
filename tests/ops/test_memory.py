"""A reference takes about the memory that its layout declares, whatever its attrs and shapes."""

import itertools
import json
import resource
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import ops
from app.planning.admission import admit
from app.schemas.request import VerifyRequest
from app.settings import Settings
from ops import Case, SpecError, blocks, parts, trials
from ops.images import fold, unfold
from ops.memory import reference_bytes
from ops.windows import slide
from tests.support import ROOT

LIMIT = 48 << 20
ORDINARY_BLOCK = 64 << 20
LARGE = (150, 1500, 1 << 17, 1 << 30)
IMAGE = {"shapes": {"x": [1, 64, 384, 384], "w": [64, 64, 3, 3]}}
THIN = [
    ("conv2d", {"shapes": {"x": [4000, 1, 1, 1], "w": [1, 1, 4000, 1]}, "attrs": {"pad": "SAME"}}),
    ("conv2d", {"shapes": {"x": [1, 1, 1, 9000], "w": [1, 1, 1, 9000]}, "attrs": {"pad": "SAME"}}),
    ("conv_backprop_input", {"shapes": {"x": [1, 1, 1, 9000], "w": [1, 1, 1, 9000]}, "attrs": {"pad": "SAME"}}),
    ("conv_backprop_filter", {"shapes": {"x": [1, 1, 90, 90], "w": [1, 1, 90, 90]}, "attrs": {"pad": "SAME"}}),
    ("causal_conv1d", {"shapes": {"x": [1, 1, 9000], "w": [1, 9000]}}),
    ("maxpool", {"shape": [1, 1, 99, 99], "attrs": {"kernel": [99, 99], "pad": "SAME"}}),
    ("avgpool", {"shape": [1, 1, 1, 9000, 1], "attrs": {"kernel": [1, 9000], "pad": [9000, 0, 0, 0]}}),
    ("resize_bilinear", {"shape": [1, 1, 1, 9000], "attrs": {"size": [9000, 1]}}),
    ("grouped_query_attention", {"shapes": {"q": [1, 4000, 1, 1], "k": [1, 1, 4000, 1]}}),
    ("reduce_prod", {"shape": [6_000_000]}),
    ("reduce_sum", {"shape": [6_000_000]}),
]


def enlarged(op, size):
    """Each whole-number attr made large, alone and with the others, since a stride can hide what a padding costs."""
    given_, forms = dict(op.example.get("attrs", {})), {}
    for name, attr in op.attrs.items():
        if "integer" in json.dumps(attr.schema):
            usual = given_.get(name, attr.default)
            forms[name] = [size] * 4 if name == "pad" else [size] * len(usual) if np.ndim(usual) else size
    for count in range(1, len(forms) + 1):
        for names in itertools.combinations(forms, count):
            yield given_ | {name: forms[name] for name in names}


def hostile_cases():
    specs = [
        (op.name, {**op.example, "attrs": attrs, "dtype": op.dtypes[0]})
        for op in ops.catalogue()
        for size in (*LARGE, 10**30)
        for attrs in enlarged(op, size)
    ]
    for name, spec in specs + THIN:
        try:
            yield Case.of(name, **spec)
        except SpecError:
            continue


def sweep():
    """Prints the cases that would be admitted under `LIMIT`, and take more than they declare."""
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    ran = 0
    for case in hostile_cases():
        declared = reference_bytes(case.layout, case.inputs, in_parts=case.op.in_parts)
        if max(declared, case.nbytes) > LIMIT or not any(map(case.size, case.outputs)):
            continue
        inputs = trials.draw(case, trials.plan(case)[0], 0)
        tracemalloc.start()
        try:
            block = parts.of_block(case, case.blocks[0])[-1]
            case.expect(blocks.cut_to(inputs, block), region=block[case.outputs[0]])
            peak = tracemalloc.get_traced_memory()[1]
        except Exception as error:
            peak = repr(error)
        tracemalloc.stop()
        ran += 1
        if isinstance(peak, str) or peak > 2 * declared + ORDINARY_BLOCK:
            print(case.op.name, case.shapes, dict(case.attrs), declared, peak)
    print("ran", ran > 200)


@pytest.mark.slow
def test_no_attr_makes_a_reference_take_more_than_it_declares():
    program = "from tests.ops.test_memory import sweep; sweep()"
    ended = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert ended.stdout == "ran True\n", ended.stdout + ended.stderr


@pytest.mark.parametrize(
    ("fields", "is_counted"),
    [
        ({"op": "argmax", "shape": [3, 1 << 24], "dtype": "int8"}, False),
        ({"op": "softmax", "shape": [1 << 24], "tolerance": {"rtol": 1e-3, "atol": 0}}, False),
        ({"op": "sort", "shape": [1 << 24]}, True),
        ({"op": "maxpool", "shape": [1, 1, 4096, 4096], "attrs": {"kernel": [3, 3], "stride": [2, 2]}}, False),
        ({"op": "maxpool", "shape": [1, 1, 4096, 4096], "attrs": {"kernel": [9, 9]}}, True),
        ({"op": "conv2d", **IMAGE}, False),
        ({"op": "conv2d", **IMAGE, "allow": ["transforms"]}, True),
    ],
)
def test_a_job_counts_as_more_than_its_tensors_only_if_a_large_block_is_held_whole(fields, is_counted):
    admission = admit(VerifyRequest(**fields, kernel={"language": "python", "source": "def kernel(): ..."}), Settings())
    assert (admission.memory_bytes > admission.case.nbytes) == is_counted


def pairs(most):
    return st.tuples(st.integers(1, most), st.integers(1, most))


PADS = st.sampled_from(["VALID", "SAME"]) | st.tuples(*[st.integers(0, 12)] * 4)


def padded_windows(x, kernel, stride, pad, dilation=(1, 1), fill=0.0):
    """[P, Q, kh, kw], cut from a plane that has all its padding."""
    span = [(taps - 1) * step + 1 for taps, step in zip(kernel, dilation, strict=True)]
    try:
        down, across = slide(x.shape, span, stride, pad)
    except SpecError:
        assume(False)
    padded = np.pad(x, [(down.before, 99), (across.before, 99)], constant_values=fill)
    cells = [padded[p * stride[0] :, q * stride[1] :] for p, q in np.ndindex(down.count, across.count)]
    cells = [each[: span[0] : dilation[0], : span[1] : dilation[1]] for each in cells]
    return np.reshape(cells, (down.count, across.count, *kernel))


@given(pairs(6), pairs(3), pairs(9), PADS, pairs(9))
def test_windows_that_skip_padding_hold_the_same_cells(plane, kernel, stride, pad, dilation):
    x = np.random.default_rng(0).normal(size=(1, 1, *plane))
    wanted = padded_windows(x[0, 0], kernel, stride, pad, dilation)
    np.testing.assert_array_equal(unfold(x, kernel, stride, pad, dilation)[0, 0], wanted)
    w, dy = np.random.default_rng(1).normal(size=kernel), np.random.default_rng(2).normal(size=wanted.shape[:2])
    dx = ops.get("conv_backprop_input")(x, w[None, None], dy[None, None], stride=stride, pad=pad, dilation=dilation)
    assert (dx * x).sum() == pytest.approx(((wanted * w).sum((2, 3)) * dy).sum())


@given(pairs(6), pairs(14), pairs(4), PADS)
def test_windows_wider_than_their_plane_pool_and_fold_the_same(plane, kernel, stride, pad):
    x = np.random.default_rng(0).normal(size=(1, 1, *plane))
    cells = padded_windows(x[0, 0], kernel, stride, pad)
    terms = np.random.default_rng(1).normal(size=(1, 1, *cells.shape))
    assert (fold(terms, plane, stride, pad) * x).sum() == pytest.approx((terms * cells).sum())
    if cells.any((2, 3)).all():
        attrs = {"kernel": kernel, "stride": stride, "pad": pad}
        largest = padded_windows(x[0, 0], kernel, stride, pad, fill=-np.inf).max((2, 3))
        out, places = ops.get("maxpool_with_argmax")(x, **attrs)
        assert (out == largest).all() and (x.ravel()[places] == largest).all()
        assert (ops.get("maxpool_grad")(x, np.ones_like(out), **attrs) * x).sum() == pytest.approx(largest.sum())
        for counted, count in ((True, np.prod(kernel)), (False, (cells != 0).sum((2, 3)))):
            mean = ops.get("avgpool2d")(x, **attrs, count_include_pad=counted)
            np.testing.assert_allclose(mean[0, 0], cells.sum((2, 3)) / count)
