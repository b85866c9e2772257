"""A block that is too large to hold is judged in parts. That must change only the memory."""

import itertools
import tracemalloc

import numpy as np
import pytest

import ops
from ops import Case, blocks, parts, stitching, trials
from ops.bounds import Allowance, long_rows, ordering, recording
from ops.declare import sample
from ops.evaluation import Sample
from ops.judging.compare import judge
from ops.judging.criterion import Criterion, Tolerance, TrialInputs
from ops.threads import Threads

IN_PARTS = [op for op in ops.catalogue() if op.in_parts]
WINDOWS = {"stride": [2, 3], "pad": [2, 0, 0, 3], "dilation": [2, 1], "groups": 2}
IMAGES = [
    sample({"x": [2, 6, 9, 11], "w": [4, 3, 3, 2]}, **WINDOWS),
    sample({"x": [2, 9, 11, 6], "w": [4, 3, 2, 3]}, **WINDOWS, data_format="NHWC"),
    sample({"x": [2, 4, 9, 11, 2], "w": [4, 2, 3, 2, 2]}, **WINDOWS, data_format="NC1HWC0"),
]
# Windows that overlap, that leave gaps and cells over, that reach far into the padding, and more across than down.
POOLS = [
    ([13, 7], {"kernel": [5, 2], "stride": [2, 1], "pad": [4, 3, 1, 0]}),
    ([15, 8], {"kernel": [2, 2], "stride": [4, 3], "pad": [1, 0, 0, 0]}),
    ([4, 17], {"kernel": [9, 4], "stride": [1, 3], "pad": "SAME"}),
]
FORMATS = {"NCHW": ([1, 2], []), "NHWC": ([1], [2]), "NC1HWC0": ([1, 1], [2])}
SCATTERS = ("scatter_add", "scatter_max", "scatter_update")
CROSS_ENTROPIES = ("cross_entropy", "cross_entropy_grad", "smoothed_cross_entropy", "focal_loss")
LONG_PRODUCTS = {
    "matmul": {"a": [5, 333], "b": [333, 7]},
    "batch_matmul": {"a": [2, 5, 333], "b": [2, 333, 7]},
    "dense": {"x": [2, 5, 333], "w": [7, 333]},
    "gemm": {"a": [5, 333], "b": [333, 7]},
}
LONG_QUANTISED = {
    "scaled_matmul": {"dtype": "int8", **sample(LONG_PRODUCTS["matmul"])},
    "awq_matmul": sample({"x": [3, 320], "qweight": [320, 2]}, group_size=32),
    "mul_mat_q4_0_q8_0": sample({"w": [7, 9, 18], "x": [5, 9, 34]}),
}
CASES = [
    *((op.name, {"dtype": "float32" if "float32" in op.dtypes else op.dtypes[0], **op.example}, {}) for op in IN_PARTS),
    # Here a result that the reference goes on to use may be rounded first.
    *((op.name, {"dtype": "float16", **op.example}, {"strict": True}) for op in IN_PARTS if len(op.outputs) > 1),
    *((name, each, {}) for name in ("conv2d", "conv_backprop_input", "conv_backprop_filter") for each in IMAGES),
    *((name, ops.get(name).example, {"precision": "tf32"}) for name in ("matmul_grad", "conv_backprop_filter")),
    ("layer_norm_grad", sample([5, 7]), {"precision": "bfloat16"}),
    ("batch_norm", sample([3, 2, 5, 6, 4], data_format="NC1HWC0"), {}),
    ("group_norm", sample([2, 3, 5, 6], groups=3, data_format="NHWC"), {}),
    *(
        ("cumsum", {"dtype": dtype, **sample(shape, axis=axis, exclusive=exclusive, reverse=reverse)}, allowance)
        for dtype, shape, axis, allowance in (
            ("float32", [333], 0, {"precision": "bfloat16"}),
            ("float16", [1, 333, 1], 1, {}),
            ("int32", [333], -1, {}),
        )
        for exclusive, reverse in itertools.product((False, True), repeat=2)
    ),
    ("pad", sample([9, 13], before=[2, 1], after=[1, 3], value=0.1), {}),
    *(
        (name, sample([*before, *plane, *after], **attrs, data_format=data_format), {})
        for name in ("maxpool", "maxpool_with_argmax", "maxpool_grad", "avgpool2d")
        for (plane, attrs), (data_format, (before, after)) in zip(POOLS, FORMATS.items(), strict=True)
    ),
    *(
        (name, {"dtype": "float16", **sample([1, 1, *plane, 2], **attrs)}, {})
        for name in ("avgpool", "avgpool_grad")
        for plane, attrs in (*POOLS, ([5, 3], {"kernel": [2, 2], "pad": [6, 7, 0, 3]}))
    ),
    ("maxpool", {"dtype": "int8", **ops.get("maxpool").example}, {}),
    *((name, sample([333]), {}) for name in (*CROSS_ENTROPIES, "cummax", "stable_argsort")),
    *(
        (name, {"dtype": dtype, **sample([333])}, {})
        for name in ("cummax", "cummin", "stable_argsort")
        for dtype in ("bfloat16", "float16", "int8")
    ),
    # A kernel may round these inputs as it loads them, so choices among them are in doubt.
    *(
        (name, spec, {"precision": "bfloat16"})
        for name, spec in (
            *((name, ops.get(name).example) for name in ("maxpool_with_argmax", "maxpool_grad", "scatter_add")),
            *((name, sample([333])) for name in ("cummax", "stable_argsort", "cross_entropy")),
        )
    ),
    *(
        (name, {"dtype": dtype, "dtypes": {"indices": places}, **sample({"x": [333], "indices": [250]})}, {})
        for name in SCATTERS
        for dtype, places in (("float16", "uint64"), ("int32", "int16"))
    ),
    *(
        (name, {"dtype": dtype, **sample(shapes)}, allowance)
        for name, shapes in LONG_PRODUCTS.items()
        for dtype, allowance in (("float32", {}), ("float32", {"precision": "tf32"}), ("bfloat16", {}))
    ),
    ("matmul", {"dtype": "int8", **sample(LONG_PRODUCTS["matmul"])}, {}),
    *((name, spec, {}) for name, spec in LONG_QUANTISED.items()),
    ("gptq_matmul", sample({"x": [3, 360], "qweight": [45, 16]}, group_size=12), {}),  # groups that split words
    ("scaled_matmul", {"dtype": "e4m3", **sample(LONG_PRODUCTS["matmul"])}, {}),
    ("scatter_add", sample({"x": [333], "indices": [0]}), {}),
    *(("unsorted_segment_sum", {"dtype": "bfloat16", **sample([333], count=count)}, {}) for count in (1, 3, 200)),
    *(("bincount", {"dtype": "int32", **sample([333], bins=bins)}, {}) for bins in (1, 200)),
    *(("topk", sample([333, 2], k=7, axis=0, largest=largest), {}) for largest in (False, True)),
]


@pytest.fixture
def shrink(monkeypatch):
    def shrink():
        monkeypatch.setattr(long_rows, "LONGEST_WHOLE", 1)
        monkeypatch.setattr(long_rows, "PIECE", 40)
        monkeypatch.setattr(ordering, "_PLACES_AT_ONCE", 40)
        for name, size in {"PIECE_ELEMENTS": 1, "TILE_ROWS": 7, "TILE_COLUMNS": 19, "TILE_TERMS": 16}.items():
            monkeypatch.setattr(stitching, name, size)

    return shrink


def recorded(evaluate, *arguments):
    with recording() as steps:
        evaluate(*arguments)
    return set(steps)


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
    steps = recorded(case.expect, drawn[0], allowance)
    shrink()
    assert recorded(by_parts, case, drawn[0], allowance) == steps
    for inputs, (expected, plain) in zip(drawn, wholes, strict=True):
        for output, (value, bound, alone, times) in by_parts(case, inputs, allowance).items():
            assert (times == 1).all()
            np.testing.assert_allclose(bound, expected[output].bound, rtol=1e-6)
            for got, wanted in ((value, expected[output].value), (alone, plain[output])):
                assert (np.isclose(got, wanted, 1e-12, 0, equal_nan=True) | (abs(got - wanted) <= bound * 1e-6)).all()


@pytest.mark.parametrize(
    ("name", "spec"),
    [
        ("cumsum", sample([4000])),
        ("matmul", sample({"a": [33, 333], "b": [333, 37]})),
        ("scatter_add", sample({"x": [1000], "indices": [9000]})),
        *((name, ops.get(name).example) for name in ("matmul_grad", "conv_backprop_filter")),
    ],
)
def test_parts_are_simulated_with_the_noise_of_the_whole(name, spec, shrink):
    case, allowance = Case.of(name, **spec), Allowance(precision="float16")
    inputs, first = trials.draw(case, trials.plan(case)[0], 0), case.outputs[0]
    value = case.reference(inputs)[first]

    def noise(some):
        errors = [case.simulate(inputs, allowance, each[first], Sample(2))[first] - value[each[first]] for each in some]
        return np.linalg.norm(np.concatenate([each.ravel() for each in errors]))

    whole = noise(case.blocks)
    shrink()
    some = parts.of_output(case, case.blocks[0], first, sharing=True)
    assert (len(some) > 1) == (name != "matmul")  # whose sum is cut, and not its output
    assert noise(some) == pytest.approx(whole, rel=0.2)


PLANE = sample({"x": [1, 16, 128, 128], "w": [16, 16, 3, 3]}, pad="SAME")
POOL = {"kernel": [3, 3], "stride": [2, 2], "pad": "SAME"}
ROW = sample([1 << 18])
LARGE = [
    *((name, PLANE) for name in ("conv2d", "conv_backprop_input", "conv_backprop_filter")),
    *((name, sample([512, 512])) for name in ("layer_norm_grad", "rms_norm_grad")),
    *((name, sample([16, 1, 128, 128])) for name in ("batch_norm", "batch_norm_training", "batch_norm_grad")),
    *((name, ROW) for name in ("softmax", "fused_add_layer_norm", "cumsum", "roll", "reduce_var", "cosine_similarity")),
    *((name, ROW) for name in ("cross_entropy", "cross_entropy_grad", "cummax", "stable_argsort")),
    ("scatter_add", sample({"x": [1 << 18], "indices": [1 << 16]})),
    ("unsorted_segment_sum", sample([1 << 18], count=99)),
    *((name, sample([1, 1, 512, 512], **POOL)) for name in ("maxpool_grad", "avgpool2d")),
    ("maxpool", sample([1, 1, 1, 1 << 18], **POOL)),
    ("avgpool_grad", sample([1, 1, 512, 512, 1], **POOL)),
    ("matmul_grad", sample({"a": [512, 384], "b": [384, 256]})),
    ("matmul", sample({"a": [33, 1 << 14], "b": [1 << 14, 35]})),
    ("weight_only_matmul", sample({"x": [33, 1 << 14], "w": [35, 1 << 14]})),
    ("mxfp4_matmul", sample({"a": [33, 1 << 14], "b": [35, 1 << 14]})),
    ("group_norm", sample([1, 16, 128, 128], groups=4)),
    ("paged_attention", sample({"q": [2, 2, 32], "k_cache": [256, 16, 2, 32], "block_table": [2, 4]})),
]


@pytest.mark.parametrize("tolerance", [None, Tolerance(1e-3, 1e-3)], ids=["bound", "tolerance"])
@pytest.mark.parametrize(("name", "spec"), LARGE, ids=[each[0] for each in LARGE])
def test_work_that_cannot_be_cut_is_judged_in_less_memory_than_its_tensors(name, spec, tolerance, monkeypatch):
    # Pieces shrink with the tensors, so that these stand for some that are 64 times as large.
    monkeypatch.setattr(long_rows, "LONGEST_WHOLE", 1 << 13)
    monkeypatch.setattr(long_rows, "PIECE", 1 << 12)
    monkeypatch.setattr(ordering, "_PLACES_AT_ONCE", 1 << 12)
    for constant, size in {"PIECE_ELEMENTS": 1 << 10, "TILE_ROWS": 32, "TILE_COLUMNS": 128, "TILE_TERMS": 128}.items():
        monkeypatch.setattr(stitching, constant, size)
    case = Case.of(name, **spec)
    criterion, inputs = Criterion.of(case, tolerance=tolerance), trials.draw(case, trials.plan(case)[0], 0)
    outputs = {name: np.array(value, case.dtypes[name]) for name, value in case.reference(inputs).items()}
    last = outputs[case.outputs[0]]
    last.flat[-1] = np.nan if last.dtype.kind == "f" else -1

    def judged():
        return judge(case, criterion, TrialInputs(inputs), outputs, Threads(1), with_stats=True)

    judged()  # loads the compiled loops
    tracemalloc.start()
    tallies = judged()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * case.nbytes
    assert [(each.size, each.wrong) for each in tallies.values()] == [
        (each.size, each is last) for each in outputs.values()
    ]
    assert tallies[case.outputs[0]].worst == tuple(size - 1 for size in last.shape)
