"""Faults that only certain inputs show. Each is caught on every seed, and its right twin passes."""

import itertools

import ml_dtypes
import numpy as np
import pytest

from ops import Case, trials
from ops.domains import Input, indices, mask, within
from ops.judging.compare import judge
from ops.judging.criterion import Criterion, TrialInputs
from ops.own.function import Function
from ops.threads import Threads
from ops.trials.plan import Kind

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SEEDS = range(4)
THREADS = Threads(1)


def first_failure(case, kernel, seed):
    for trial in trials.plan(case):
        inputs = trials.draw(case, trial, seed)
        results = kernel(*inputs.values())
        pairs = zip(case.outputs, results if isinstance(results, tuple) else [results], strict=True)
        outputs = {name: np.asarray(each).astype(case.dtypes[name]) for name, each in pairs}
        if any(each.wrong for each in judge(case, Criterion.of(case), TrialInputs(inputs), outputs, THREADS).values()):
            return trial.kind
    return None


def assert_told_apart(case, right, wrong):
    assert [first_failure(case, right, seed) for seed in SEEDS] == [None] * len(SEEDS)
    assert all(first_failure(case, wrong, seed) for seed in SEEDS)


def own(reference, shapes, *declared, **dtypes):
    """`shapes` ends with the output's."""
    by_name = {each.name: each for each in declared}
    inputs = tuple(by_name.get(name, Input(name)) for name in list(shapes)[:-1])
    dtypes = {each.name: np.dtype(dtypes.get(each.name) or each.dtype or "float32") for each in inputs}
    function = Function(reference, inputs, np.dtype("float32"), dtypes, {})
    survey = function.survey({each.name: shapes[each.name] for each in inputs}, 1 << 24, thorough=True, bounded=True)
    case = function.case(shapes)
    return Case(case.op, case.layout, case.dtype, case.dtypes, {}, case.evaluator, survey.steps)


def softmax(x, peak=lambda x: x.max(-1, keepdims=True)):
    weights = np.exp(x - peak(x))
    return weights / weights.sum(-1, keepdims=True)


def skipping(place):
    return lambda x: np.delete(x, place, -1).max(-1, keepdims=True)


def starting_at(start):
    return lambda x: x.max(-1, keepdims=True, initial=start)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("place", [0, 1, 63, 64, 959, 960, 999])
def test_a_maximum_that_skips_a_column(place, dtype):
    def loss(peak):
        return lambda x, y: np.log(np.exp(x - peak(x)).sum(-1)) + peak(x)[:, 0] - x[np.arange(len(x)), y]

    assert_told_apart(Case.of("cross_entropy", [5, 1000], dtype), loss(starting_at(-np.inf)), loss(skipping(place)))


@pytest.mark.parametrize("queries", [1, 40])
@pytest.mark.parametrize("peak", [starting_at(0), starting_at(-1e4), skipping(0), skipping(-1), skipping(96)])
def test_attention_meets_extreme_scores(peak, queries):
    def attention(peak):
        return lambda q, k, v: np.nan_to_num(softmax(q @ k.mT / np.float32(8), peak)) @ v

    case = Case.of("attention", shapes={"q": [1, 1, queries, 64], "k": [1, 1, 100, 64]})
    assert_told_apart(case, attention(starting_at(-np.inf)), attention(peak))


def test_the_queries_need_not_come_first():
    def attention(peak):
        return lambda k, v, q: np.nan_to_num(softmax(q @ k.T / np.float32(4), peak)) @ v

    finite = [Input(name, finite=True) for name in "kvq"]
    shapes = {"k": (50, 16), "v": (50, 16), "q": (3, 16), "out": (3, 16)}
    case = own(lambda k, v, q: softmax(q @ k.T / 4) @ v, shapes, *finite)
    assert_told_apart(case, attention(starting_at(-np.inf)), attention(starting_at(-1e4)))


@pytest.mark.parametrize("rows", [1, 2, 300])
def test_a_row_and_its_running_maximum_are_minus_infinity_together(rows):
    case = own(lambda x, m: np.exp(x - m[:, None]), {"x": (rows, 8), "m": (rows,), "out": (rows, 8)})
    drawn = [trials.draw(case, trial, 0) for trial in trials.plan(case)]
    assert any((np.isneginf(each["x"]).all(1) & np.isneginf(each["m"])).any() for each in drawn)
    assert not any(trial.kind.is_special for trial in trials.plan(case, special_values=False))


def test_two_empty_states_merge_without_nan():
    def merged(a, la, b, lb, empty_peak=0):
        peak = np.where(np.maximum(la, lb) == -np.inf, empty_peak, np.maximum(la, lb))
        p, q = np.exp(la - peak), np.exp(lb - peak)
        total = np.where(p + q == 0, 1, p + q)
        return a * (p / total)[:, None] + b * (q / total)[:, None]

    case = own(merged, {"a": (8, 16), "la": (8,), "b": (8, 16), "lb": (8,), "out": (8, 16)})
    assert_told_apart(case, merged, lambda *inputs: merged(*inputs, empty_peak=-np.inf))


def patterns_met(case, name="x"):
    tensors = [trials.draw(case, trial, 0)[name] for trial in trials.plan(case)]
    return set(np.concatenate([each.view(f"u{each.itemsize}").ravel() for each in tensors]).tolist())


@pytest.mark.parametrize("size", [9, 300, 5000])
@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2", "int8", "uint8"])
def test_every_8_bit_pattern_is_met(dtype, size):
    missed = set(range(256)) - patterns_met(Case.of("cast", [size], dtype))
    assert not missed


@pytest.mark.parametrize(
    ("dtype", "quiet", "signalling"),
    [
        ("float32", {0x7FC00000, 0xFFC00000, 0x7FFFFFFF, 0xFFFFFFFF}, {0x7F800001, 0xFF800001}),
        ("float16", {0x7E00, 0xFE00, 0x7FFF, 0xFFFF}, {0x7C01, 0xFC01}),
        ("bfloat16", {0x7FC0, 0xFFC0, 0x7FFF, 0xFFFF}, {0x7F81, 0xFF81}),
    ],
)
def test_nans_of_either_sign_and_any_payload_are_met(dtype, quiet, signalling):
    for op in ("cast", "isnan"):
        assert quiet | signalling <= patterns_met(Case.of(op, [100], dtype))
    # C's fmax gives NaN for a signalling one.
    for op in ("fmax", "reduce_max"):
        met = patterns_met(Case.of(op, [3, 100], dtype))
        assert quiet <= met
        assert not signalling & met


def test_float8_subnormals_are_met_in_a_product():
    def product(change):
        return lambda a, b, s, t: change(a.astype(np.float32)) @ b.astype(np.float32) * s[:, None] * t

    case = Case.of("scaled_matmul", dtype="float8_e4m3fn", shapes={"a": [16, 512], "b": [512, 16]})
    flushed = product(lambda a: np.where(np.abs(a) < float(ml_dtypes.finfo(case.dtype).smallest_normal), 0, a))
    assert_told_apart(case, product(np.asarray), flushed)


@pytest.mark.parametrize(("dtype", "width"), [("uint8", 8), ("int32", 32), ("uint64", 64)])
@pytest.mark.parametrize("counts", [[9, 1], [9, 33]], ids=str)
def test_every_shift_count_is_met_and_no_other(dtype, width, counts):
    case = Case.of("right_shift", dtype=dtype, shapes={"x": [9, 33], "y": counts})
    assert patterns_met(case, "y") == set(range(width))


@pytest.mark.parametrize(("dtype", "inside"), [("int32", "float32"), ("int64", "int32"), ("int64", "float64")])
def test_integer_sums_outgrow_a_narrower_accumulator(dtype, inside):
    case = Case.of("reduce_sum", [3, 100], dtype)
    assert_told_apart(case, lambda x: x.sum(-1), lambda x: x.sum(-1, inside))


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize(
    ("op", "shape", "exactly"),
    [
        ("add", [999], lambda x, y: x + y),
        ("sub", [999], lambda x, y: x - y),
        ("mul", [999], lambda x, y: x * y),
        ("neg", [999], lambda x: -x),
        ("cumsum", [2, 999], lambda x: x.cumsum(-1)),
    ],
)
def test_integers_come_close_to_overflowing_and_never_do(op, shape, exactly, dtype):
    case, top = Case.of(op, shape, dtype), np.iinfo(dtype).max
    drawn = [trials.draw(case, trial, 0).values() for trial in trials.plan(case)]
    assert 0.99 * top < max(abs(exactly(*(each.astype(object) for each in inputs))).max() for inputs in drawn) <= top


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
@pytest.mark.parametrize("op", ["add", "maximum", "less", "equal", "argmin"])
def test_64_bit_integers_do_not_survive_a_double(op, dtype):
    function = {"argmin": lambda x: x.argmin(-1)}.get(op) or getattr(np, op)
    assert_told_apart(Case.of(op, [4, 65], dtype), function, lambda *xs: function(*(x.astype(float) for x in xs)))


@pytest.mark.parametrize("op", ["maximum", "less", "right_shift"])
def test_uint64_is_not_int64(op):
    function = getattr(np, op)
    assert_told_apart(Case.of(op, [99], "uint64"), function, lambda x, y: function(x.view("i8"), y.view("i8")))


def test_uint64_beside_another_integer_stays_below_the_sign_bit():
    case = Case.of("right_shift", [99], "uint64", dtypes={"y": "int32"})
    assert first_failure(case, lambda x, y: x >> y.astype(np.uint64), 0) is None
    assert max(patterns_met(case)) == (1 << 63) - 1


def test_indices_are_all_equal_in_one_trial():
    case = Case.of("bincount", [300], "int32", attrs={"bins": 50})
    assert_told_apart(case, lambda x: np.bincount(x, minlength=50), lambda x: np.bincount(x, minlength=50) % 256)


def test_indices_have_equal_neighbours_however_many_places_there_are():
    case = Case.of("gather", shapes={"x": [100_000], "indices": [64]})
    drawn = trials.draw(case, trials.Trial(Kind.SCALES), 0)["indices"]
    assert np.count_nonzero(np.diff(drawn) == 0) > 16 < len(set(drawn))


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("dtype", ["bfloat16", "int8"])
@pytest.mark.parametrize("lanes", [4, 32, 128])
def test_the_winners_of_a_selection_share_a_lane(lanes, dtype, largest):
    case = Case.of("topk", [2, 1000], dtype, attrs={"k": 6, "largest": largest})
    drawn = np.concatenate([trials.draw(case, trial, 0)["x"].astype(float) for trial in trials.plan(case)])
    order = np.argsort(-drawn if largest else drawn, stable=True)[:, :7]
    is_clear = np.diff(np.take_along_axis(drawn, order, 1)).all(1)
    assert (is_clear & (np.ptp(order[:, :6] % lanes, axis=1) == 0)).any()


def kept(x, lens):
    return np.arange(x.shape[1])[:, None] < lens[:, None, None]


def paged(pages, table, lens):
    return np.stack([pages[row].reshape(-1, 8)[:length].sum(0) for row, length in zip(table, lens, strict=True)])


UNREAD = {
    "padding": (
        lambda x, w, lens: np.where(kept(x, lens), x, 0).sum(1) @ w,
        lambda x, w, lens: (x * kept(x, lens)).sum(1) @ w,
        {"x": (2, 40, 8), "w": (8, 3), "lens": (2,), "out": (2, 3)},
        within("lens", 1, 40, dtype="int32"),
    ),
    "a page's tail": (
        paged,
        lambda pages, table, lens: ((x := pages[table].reshape(2, -1, 8)) * kept(x, lens)).sum(1),
        {"pages": (9, 16, 8), "table": (2, 3), "lens": (2,), "out": (2, 8)},
        indices("table", ("pages", 0)),
        within("lens", 1, 48, dtype="int32"),
    ),
    "a mask that hides": (
        lambda x, hidden: np.where(hidden, 0, x).sum(-1),
        lambda x, hidden: (x * ~hidden).sum(-1),
        {"x": (2, 30), "hidden": (2, 30), "out": (2,)},
        mask("hidden"),
    ),
    "the other triangle": (
        lambda a, b: np.tril(a) @ b,
        lambda a, b: (a * np.tri(20, dtype=np.float32)) @ b,
        {"a": (20, 20), "b": (20, 5), "out": (20, 5)},
    ),
}


@pytest.mark.parametrize("name", UNREAD)
def test_what_the_reference_never_reads_is_nan(name):
    right, wrong, shapes, *declared = UNREAD[name]
    case = own(right, shapes, *declared)
    assert_told_apart(case, right, wrong)
    poisoned = [trial for trial in trials.plan(case) if trial.kind is Kind.UNREAD]
    assert poisoned
    for trial, seed in itertools.product(poisoned, SEEDS):
        assert np.isfinite(right(*trials.draw(case, trial, seed).values())).all()
    assert all(np.isnan(wrong(*trials.draw(case, poisoned[0], seed).values())).any() for seed in SEEDS)


@pytest.mark.parametrize(
    ("op", "shapes", "most"),
    [
        ("attention", {"q": [1, 2, 2048, 64], "k": [1, 2, 2048, 64]}, 6),
        ("cross_entropy", {"logits": [4096, 4096]}, 7),
        ("embedding", {"table": [50_000, 256], "ids": [8, 512]}, 6),
        ("left_shift", {"x": [4096, 4096], "y": [4096, 4096]}, 9),
    ],
)
def test_a_large_case_has_few_trials(op, shapes, most):
    assert len(trials.plan(Case.of(op, dtype="uint32" if "shift" in op else "float32", shapes=shapes))) <= most
