"""What the diagnosis says of common mistakes, and which looser settings it offers. All kernels are model-written."""

import contextlib
import io
import json
import logging
import zipfile
from functools import partial

import numpy as np
import pytest
import safetensors.numpy

import ops
from app.schemas.request import VerifyRequest
from app.settings import Settings
from app.worker.diagnosis import explain, ranking, remedies, reproducer, shrinking, what
from app.worker.main import verify
from app.worker.resources import Resources
from ops import Case
from tests.support import RELU, kinds, relu

PRELUDE = """
import numpy as np
np.seterr(all="ignore")
F = np.float32
CHANCE = np.random.default_rng(0)  # differs from launch to launch, and is the same in every run of the tests
def f(a): return np.asarray(a).astype(F)
def like(a, other): return f(np.asarray(a).astype(other.dtype))
"""


def python(op, dtype, shapes, source, **fields):
    sized = {"shapes" if isinstance(shapes, dict) else "shape": shapes}
    kernel = {"language": "python", "source": PRELUDE + source}
    return {"op": op, "dtype": dtype, **sized, "kernel": kernel, "seed": 1, **fields}


def attention(dtype, scale="1", seen="j < S", op="attention", keys=250, queries=64, heads=2, **fields):
    source = f"""
def kernel(q, k, v, out):
    S = k.shape[2]
    i, j = np.ogrid[:q.shape[2], :S]
    s = np.where({seen}, f(q) @ f(k).mT * F({scale} / 8), F(-np.inf))
    p = np.exp(s - s.max(-1, keepdims=True))
    out[...] = like(p, q) @ f(v) / p.sum(-1, keepdims=True)
"""
    return python(op, dtype, {"q": [1, heads, queries, 64], "k": [1, heads, keys, 64]}, source, **fields)


def layer_norm(dtype, divisor="n", epsilon=1e-5, gain="f(gamma)", normed="h", mean=1, shape=(32, 256), **fields):
    source = f"""
def kernel(x, gamma, beta, out):
    n = x.shape[1]
    d = f(x) - f(x).mean(1, keepdims=True) * F({mean})
    h = d / np.sqrt((d * d).sum(1, keepdims=True) / F({divisor}) + F({epsilon}))
    out[...] = {normed} * {gain} + f(beta)
"""
    return python("layer_norm", dtype, list(shape), source, **fields)


def rms_norm(dtype, summed):
    source = f"""
def kernel(x, gamma, out):
    out[...] = f(x) / np.sqrt(np.square(f(x)[:, {summed}]).sum(1, keepdims=True) / F(x.shape[1]) + F(1e-6)) * f(gamma)
"""
    return python("rms_norm", dtype, [32, 100], source)


def matmul(dtype, total="total + part", tile=1, terms=200, **fields):
    source = f"""
def kernel(a, b, out):
    total = np.zeros(out.shape, F)
    for at in range(0, a.shape[1], {tile}):
        part = f(a[:, at:at + {tile}]) @ f(b[at:at + {tile}])
        total = {total}
    out[...] = total
"""
    return python("matmul", dtype, {"a": [48, terms], "b": [terms, 48]}, source, **fields)


def unary(op, dtype, expression, shape=(64, 128), **fields):
    return python(op, dtype, list(shape), f"def kernel(x, out):\n    X = f(x)\n    out[...] = {expression}", **fields)


def winograd(dtype="float32", last="1", operand="f(each)", **fields):
    """F(4 x 4, 3 x 3), with Lavin and Gray's matrices."""
    source = f"""
B = f([[4, 0, -5, 0, 1, 0], [0, -4, -4, 1, 1, 0], [0, 4, -4, -1, 1, 0], [0, -2, -1, 2, 1, 0], [0, 2, -1, -2, 1, 0],
       [0, 4, 0, -5, 0, 1]])
G = f(np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24 * {last}]]) / 24)
A = f([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])
def kernel(x, w, out):
    P, Q = out.shape[2:]
    X = np.pad(f(x), [(0, 0), (0, 0), (0, -P % 4), (0, -Q % 4)])
    tiles = np.lib.stride_tricks.sliding_window_view(X, (6, 6), (2, 3))[:, :, ::4, ::4]
    operands = [{operand} for each in (B @ tiles @ B.T, G @ f(w) @ G.T)]
    y = A @ np.einsum("ncpqij,kcij->nkpqij", *operands) @ A.T
    out[...] = y.swapaxes(3, 4).reshape(*y.shape[:2], 4 * y.shape[2], -1)[:, :, :P, :Q]
"""
    return python("conv2d", dtype, **{"shapes": {"x": [2, 8, 18, 17], "w": [4, 8, 3, 3]}, "source": source} | fields)


def fft(dtype="float32", filters="f(w)", stride=1, **fields):
    source = f"""
def kernel(x, w, out):
    size = x.shape[2:]
    spectrum = np.einsum("nchw,kchw->nkhw", np.fft.rfft2(f(x)), np.fft.rfft2({filters}, size).conj())
    out[...] = np.fft.irfft2(spectrum, size)[:, :, ::{stride}, ::{stride}][:, :, :out.shape[2], :out.shape[3]]
"""
    given = {"shapes": {"x": [2, 4, 32, 30], "w": [3, 4, 5, 5]}, "source": source, "attrs": {"stride": [stride] * 2}}
    return python("conv2d", dtype, **given | fields)


def name(each):
    return each if isinstance(each, str) else each.get("dtype", "") if isinstance(each, dict) else ""


MISTAKES = [
    (layer_norm("float16", divisor="n - 1"), "sqrt((n - 1) / n) for n = 256"),
    (layer_norm("float32", divisor="n - 1"), "sqrt((n - 1) / n) for n = 256"),
    (layer_norm("bfloat16", epsilon=1e-6), "as if epsilon were 1e-06, not 1e-05"),
    (layer_norm("float32", epsilon=3e-5), "as if epsilon were 3e-05, not 1e-05"),
    (layer_norm("bfloat16", gain="(1 + f(gamma))"), "as if 1 were added to gamma"),
    (layer_norm("bfloat16", gain="1"), "as if gamma were 1"),
    (rms_norm("float32", summed=":96"), "the sum lacks its last 4 terms of 100"),
    (rms_norm("float16", summed="1:"), "the sum lacks its first term of 100"),
    (unary("softmax", "float16", "(p := np.exp(X - 4)) / (p.sum(1, keepdims=True) + 1)"), "each row is scaled"),
    (unary("reduce_mean", "bfloat16", "X.sum(-1) / F(127)"), "n / (n - 1) for n = 128"),
    (unary("reduce_var", "float16", "X.var(-1, ddof=1)"), "n / (n - 1) for n = 128"),
    (unary("reduce_max", "float32", "X[:, :-4].max(-1)", shape=(256, 100)), "lacks its last 4 elements of 100"),
    (unary("leaky_relu", "bfloat16", "np.where(X > 0, X, X * F(0.2))"), "as if alpha were 0.2, not 0.01"),
    (unary("triangle", "float32", "np.tril(X, -1)", shape=(40, 40)), "they are zero"),
    (unary("gelu", "float32", "X / 2 * (1 + np.tanh(F(0.7978845608) * (X + F(0.044715) * X**3)))"), "gelu_tanh"),
    (attention("float16", scale="1.02"), "as if scale were 0.1275, not 0.125"),
    (attention("bfloat16", scale="1.02"), "as if scale were 0.127"),
    (attention("bfloat16", seen="j < S - 1"), "lacks its last term of 250"),
    (attention("bfloat16", seen="j < 192"), "lacks its last 58 terms of 250"),
    (attention("bfloat16", seen="j <= i + 1", op="causal_attention"), "a mask or window is off by one"),
    (
        attention("bfloat16", seen="(j <= i) & (j >= i - 16)", op="sliding_window_attention", attrs={"window": 16}),
        "as if window were 17, not 16",
    ),
    (matmul("bfloat16", "total + part * (1 + (at == 0))"), "counts its first term twice"),
    (matmul("float16", "total + part * (at < 224)", tile=32, terms=256), "lacks its last 32 terms of 256"),
]


@pytest.mark.parametrize(("request_", "words"), MISTAKES, ids=name)
def test_a_mistake_is_named_and_no_looser_setting_is_offered(server, request_, words):
    result = server.verify(request_)
    assert words in result["findings"][0]["what"]
    assert result["findings"][0]["accepted_with"] is None
    assert "precision" not in result["summary"]


FEW_CHANNELS = {"x": [2, 3, 40, 41], "w": [8, 3, 3, 3]}
APPROXIMATE_TANH = "np.tanh(X) * (1 + F(2**-12) * np.sin(np.clip(X, -9, 9) * 997))"
LOOSER = [
    (matmul("float16", "like(total + part, a)"), {"precision": "float16"}),
    (matmul("float16", "like(total + part, a)", tile=16, terms=2048), {"precision": "float16"}),
    (matmul("bfloat16", "like(total + part, a)", terms=48), {"precision": "bfloat16"}),
    (matmul("float32", "f((total + part).astype('float16'))"), {"precision": "float16"}),
    (unary("reduce_sum", "float16", "np.cumsum(x, -1)[:, -1]", shape=(512, 100)), {"precision": "float16"}),
    (unary("tanh", "float32", APPROXIMATE_TANH), {"allow": ["fast_math"]}),
    (unary("log2", "float32", "np.log2(X) + F(2**-22) * (np.abs(X - 1) < 0.5)"), {"allow": ["fast_math"]}),
    (layer_norm("bfloat16", normed="like(h, x)", strict=True), {"strict": False}),
    (winograd(), {"allow": ["transforms"]}),
    (fft(), {"allow": ["transforms"]}),
]


@pytest.mark.parametrize(("request_", "fields"), LOOSER, ids=lambda each: name(each) or str(each))
def test_rounding_is_offered_the_setting_that_is_meant_for_it(server, request_, fields):
    result = server.verify(request_)
    assert result["findings"][0]["accepted_with"] == fields, result["summary"]
    assert server.verify(request_ | fields)["passed"]


def test_an_unnamed_mistake_of_the_size_of_rounding_noise_is_not_taken_for_it(server):
    request = layer_norm("bfloat16", mean=1.05, shape=(33, 65))
    assert server.verify(request | {"precision": "bfloat16"})["passed"]
    result = server.verify(request)
    assert result["status"] == "failed"
    assert "precision" not in result["summary"]


def test_an_underflow_after_a_wrong_maximum_is_not_called_an_overflow(server):
    request = attention("float16", keys=1000)
    source = request["kernel"]["source"].replace("s.max(-1, keepdims=True)", "s.max(-1, keepdims=True, initial=0)")
    for seed in range(4):
        result = server.verify(request | {"kernel": {"language": "python", "source": source}, "seed": seed})
        assert result["status"] == "failed"
        assert "float16" not in result["summary"]


def test_a_mistake_that_only_strict_finds_is_not_told_to_drop_it(server):
    result = server.verify(layer_norm("bfloat16", divisor="n - 1", strict=True))
    assert "sqrt((n - 1) / n)" in result["summary"]
    assert result["findings"][0]["accepted_with"] is None


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize(
    "kernel",
    [winograd, partial(winograd, shapes=FEW_CHANNELS), fft, partial(fft, stride=2)],
    ids=["winograd", "few channels", "fft", "strided"],
)
def test_right_transforms_pass_where_they_are_allowed(server, kernel, dtype):
    for seed in range(3):
        result = server.verify(kernel(dtype, allow=["transforms"], seed=seed))
        assert result["passed"], result["summary"]


@pytest.mark.parametrize(
    "request_",
    [
        winograd(last="1.001"),
        winograd("float16", last="1.05"),
        fft(filters="f(w)[:, :, ::-1, ::-1]"),
        fft(filters="f(w.astype('float16'))"),
        fft("bfloat16", filters="f(w)[:, :, :, :-1]"),
    ],
    ids=name,
)
def test_wrong_transforms_fail_and_are_not_offered_the_allowance(server, request_):
    assert "transforms" not in server.verify(request_)["summary"]
    assert kinds(server.verify(request_ | {"allow": ["transforms"]})) == ["mismatch"]


def test_special_values_are_not_blamed_for_what_finite_inputs_show_too(server):
    # No trial draws 1,024 by itself, but it is what takes an infinity's place.
    body = f"{RELU} int special = 0; for (int64_t i = 0; i < n; i++) special |= fabsf(x[i]) == 1024 || isinf(x[i]);"
    result = server.verify(relu(f"{body} if (special) out[0] = -1;", seed=1))
    assert result["findings"][0]["trial"].startswith("special_values")
    assert (kinds(result), result["findings"][0]["accepted_with"]) == (["mismatch"], None)


def test_a_noise_failure_has_a_whole_finding_and_a_reproducer_of_its_block(server):
    spoiled = "np.where(i == 15_000, 1 + np.resize(f([1, -1, 0]), S) / 22, 1)"
    result = server.verify(attention("bfloat16", scale=spoiled, keys=64, queries=16_384, heads=1))
    (finding,) = result["findings"]
    assert result["tensors"]["out"]["errors"]["bound_used"] < 1
    assert (finding["kind"], finding["where"]) == ("mismatch", "position 15,000 along axis 2")
    assert "rounding noise" in finding["what"]
    assert 0 < finding["count"] <= 64
    assert np.array(finding["error_map"]["cells"]).any(1).nonzero()[0].tolist() == [15_000 // 512]
    with zipfile.ZipFile(io.BytesIO(server.get(result["reproducer"]).content)) as archive:
        top = json.loads(archive.read("trial.json"))["regions"]["out"][2][0]
        expected = safetensors.numpy.load(archive.read("expected.safetensors"))["out"]
    worst = finding["worst"][0]
    assert top > 0
    assert expected[0, 0, 15_000 - top, worst["index"][3]] == pytest.approx(worst["expected"])


def test_a_harmful_step_is_called_that(server):
    reference = {"source": "import numpy as np\ndef reference(x, y):\n    return np.sin(x * 50) * y"}
    source = "def kernel(x, y, out):\n    out[...] = np.sin(like(f(x) * 50, x)) * f(y)"
    request = python(None, "float16", {"x": [64, 64], "y": [64, 64]}, source, reference=reference)
    (finding,) = server.verify(request)["findings"]
    assert finding["what"].startswith("some step is done in 16 bits, where that costs")
    assert finding["accepted_with"] is None


@pytest.mark.parametrize(
    ("scale", "kind", "words"),
    [
        ("(1 + CHANCE.standard_normal((64, S)) / 40)", "nondeterministic", "a race"),
        ("(1 + np.nan_to_num(np.sign(f(out[..., :1])), nan=2) / 50)", "mismatch", "what the output held"),
    ],
    ids=["race", "reads the output"],
)
def test_causes_are_told_apart_within_the_bound(server, scale, kind, words):
    result = server.verify(attention("bfloat16", scale=scale))
    assert result["tensors"]["out"]["errors"]["bound_used"] < 1
    assert kinds(result)[0] == kind
    assert words in result["summary"]


def test_a_nan_without_a_bound_is_shown_without_a_margin(server):
    source = "def kernel(x, y, out):\n    out[...] = np.nan"
    reference = {
        "source": "import numpy as np\ndef reference(x, y):\n    return np.arctan2(x * 0.1 - x * 0.1, -y * y - 1)"
    }
    result = server.verify(python(None, "float32", {"x": [64], "y": [64]}, source + " * f(x)", reference=reference))
    assert "got nan" in result["summary"]
    assert "±" not in result["summary"]


@pytest.fixture(scope="module")
def resources(tmp_path_factory):
    with contextlib.closing(Resources(Settings(data_dir=tmp_path_factory.mktemp("worker"), threads=1))) as opened:
        yield opened


def in_process(request, resources):
    verdict, archive = verify(VerifyRequest.model_validate(request), resources)
    resources.tidy()
    return verdict, archive


@pytest.mark.slow
@pytest.mark.parametrize("op", ops.catalogue(), ids=lambda op: op.name)
def test_every_op_has_a_diagnosis(resources, caplog, op):
    dtype = op.dtypes[len(op.name) % len(op.dtypes)]
    case = Case.of(op, dtype=dtype, **op.example)
    assert {each for each in case.layout if not each.startswith("_")} == set(case.shapes)
    source = f"""
def kernel(*tensors):
    for out in tensors[{len(case.inputs)}:]:
        out[...] = f(np.arange(out.size) * 5 % 7 * 2).reshape(out.shape)
"""
    kernel = {"language": "python", "source": PRELUDE + source}
    with caplog.at_level(logging.ERROR):
        verdict, archive = in_process(
            {"op": op.name, "dtype": dtype, **op.example, "kernel": kernel, "seed": 1}, resources
        )
    assert not caplog.records
    assert (verdict.status, verdict.findings[0].kind) == ("failed", "mismatch")
    assert verdict.findings[0].worst
    assert verdict.findings[0].accepted_with is None
    assert "actual.safetensors" in zipfile.ZipFile(io.BytesIO(archive)).namelist()


@pytest.mark.parametrize(
    ("owner", "part"),
    [
        (explain, "judge"),
        (reproducer, "_fitting_block"),
        (what, "plain_to_see"),
        (ranking.Ranking, "loss"),
        (remedies, "find"),
        (shrinking, "smaller_cases"),
    ],
    ids=name,
)
def test_a_fault_in_the_diagnosis_leaves_the_kernel_failed(resources, monkeypatch, caplog, owner, part):
    def broken(*_, **__):
        raise KeyError(part)

    monkeypatch.setattr(owner, part, broken)
    verdict, _ = in_process(relu(f"{RELU} out[n - 1] += 1;", shape=[40], dynamic=True), resources)
    assert (verdict.status, verdict.findings[0].kind) == ("failed", "mismatch")
    assert "the diagnosis went without" in caplog.text
