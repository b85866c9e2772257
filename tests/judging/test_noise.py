"""Faults and honest kernels that the bound alone can't tell apart, through the running service."""

import json

import numpy as np
import pytest

from ops.judging.noise_comparison import _last_percentile
from tests.support import ROOT, kinds

HELPERS = """import numpy as np
np.seterr(all="ignore")
def wide(x): return np.asarray(x).astype(np.float32)
def rounded(x, like): return wide(np.asarray(x).astype(like.dtype))
"""


def python(source, **fields):
    return {"kernel": {"language": "python", "source": HELPERS + source}, **fields}


def verdicts(server, *requests):
    results = [server.verify(each) for each in requests]
    return [each["status"] for each in results], [each["summary"] for each in results]


@pytest.mark.parametrize(
    "case",
    [json.loads(line) for line in (ROOT / "tests/corpus/sixteen_bits.jsonl").read_text().splitlines()],
    ids=lambda case: case["name"],
)
def test_verdict(server, case):
    result = server.verify(case["request"])
    assert result["status"] == case["expect"], result["summary"]
    assert not case["findings"] or set(kinds(result)) & set(case["findings"]), result["summary"]


WEIGHTS = """
def weights(q, k):
    scores = wide(q) @ wide(k).mT * np.float32(SCALE / q.shape[-1] ** 0.5)
    exponentials = np.exp(scores - scores.max(-1, keepdims=True))
    return exponentials, exponentials.sum(-1, keepdims=True)
"""
ATTENTION = {
    "attention": """
def kernel(q, k, v, out):
    exponentials, total = weights(q, k)
    out[...] = rounded(exponentials, q) @ wide(v) / total
""",
    "attention_grad": """
def kernel(q, k, v, dy, dq, dk, dv):
    p = np.divide(*weights(q, k))
    mean = (rounded(rounded(p, q) @ wide(v), q) * wide(dy)).sum(-1, keepdims=True)
    ds = rounded(p * (wide(dy) @ wide(v).mT - mean), q)
    dq[...], dk[...] = ds @ wide(k) / q.shape[-1] ** 0.5, ds.mT @ wide(q) / q.shape[-1] ** 0.5
    dv[...] = rounded(p, q).mT @ wide(dy)
""",
}


@pytest.mark.slow
@pytest.mark.parametrize("op", ATTENTION)
def test_attention_over_8192_keys_is_judged_to_one_percent(server, op):
    spec = {"op": op, "dtype": "bfloat16", "shapes": {"q": [1, 1, 32, 128], "k": [1, 1, 8192, 128]}}
    requests = (python(f"SCALE = {scale}\n{WEIGHTS}{ATTENTION[op]}", **spec) for scale in (1, 1.01))
    statuses, summaries = verdicts(server, *requests)
    assert statuses == ["passed", "failed"], summaries


def test_a_single_query_shows_a_key_that_is_lost_between_two_halves(server):
    source = """def kernel(q, k, v, out):
    exponentials, _ = weights(q, k)
    exponentials[..., 2048] = 0
    out[...] = exponentials @ wide(v) / exponentials.sum(-1, keepdims=True)
"""
    spec = {"op": "attention", "dtype": "bfloat16", "shapes": {"q": [1, 1, 1, 128], "k": [1, 1, 4096, 128]}}
    statuses, summaries = verdicts(
        server, *(python(f"SCALE = 1\n{WEIGHTS}{source}", **spec, seed=each) for each in (0, 1))
    )
    assert statuses == ["failed", "failed"], summaries


def test_one_wrong_row_shows_in_a_block_that_was_not_simulated(server):
    spec = {"op": "attention", "dtype": "bfloat16", "shapes": {"q": [1, 4, 128, 64], "k": [1, 4, 2048, 64]}}
    result = server.verify(python(f"SCALE = 1\n{WEIGHTS}{ATTENTION['attention']}    out[0, 2, 77] *= 1.25", **spec))
    assert (result["status"], result["trials"][-1]["name"]) == ("failed", "typical"), result["summary"]


LAYERS = """import numpy as np
def reference(x, w):
    for layer in range(13):
        x = np.maximum(x @ w[layer] / 5.5, -0.5)
    return x
"""


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_deep_reference_is_judged_where_its_bound_has_blown_up(server, dtype):
    source = """def kernel(x, w, out):
    h = wide(x)
    for layer in range(13):
        terms = 64 - (layer == LOST)
        h = rounded(np.maximum(h[:, :terms] @ wide(w[layer, :terms]) / np.float32(5.5), -0.5), x)
    out[...] = h
"""
    spec = {"reference": {"source": LAYERS}, "shapes": {"x": [32, 64], "w": [13, 64, 64]}, "dtype": dtype}
    spec["domains"] = {"x": {"finite": True}, "w": {"finite": True}}
    statuses, summaries = verdicts(server, *(python(f"LOST = {lost}\n{source}", **spec) for lost in (-1, 6)))
    assert statuses == ["passed", "failed"], summaries


RMS_NORM = """def kernel(x, gamma, out):
    unit = wide(x) / np.sqrt(np.square(wide(x)).mean(-1, keepdims=True) + np.float32(1e-6))
    out[...] = %s * wide(gamma)
"""


def test_strict_forbids_a_16_bit_step_and_the_result_tells_the_two_apart(server):
    spec = {"op": "rms_norm", "shape": [32, 512], "dtype": "bfloat16"}
    once, twice = python(RMS_NORM % "unit", **spec), python(RMS_NORM % "rounded(unit, x)", **spec)
    accuracy = [server.verify(each)["tensors"]["out"]["errors"]["vs_rounded"] for each in (once, twice)]
    assert accuracy == pytest.approx([1, 2**0.5], rel=0.05)
    statuses, summaries = verdicts(server, twice, once | {"strict": True}, twice | {"strict": True})
    assert statuses == ["passed", "passed", "failed"], summaries


WITH_STATISTICS = """import numpy as np
def reference(x, residual):
    total = x + residual
    rstd = 1 / np.sqrt((total * total).mean(-1) + 1e-6)
    return {"total": total, "out": total * rstd[:, None], "rstd": rstd}
"""


@pytest.mark.parametrize(
    ("summed", "saved", "status"),
    [("wide(total)", "r", "passed"), ("h", "r", "passed"), ("h", "rounded(r, x)", "failed")],
)
def test_each_output_is_held_to_its_own_dtype(server, summed, saved, status):
    source = f"""def kernel(x, residual, total, out, rstd):
    total[...] = h = wide(x) + wide(residual)
    r = 1 / np.sqrt(np.square({summed}).mean(-1) + np.float32(1e-6))
    out[...], rstd[...] = {summed} * rounded(r, x)[:, None], {saved}
"""
    spec = {"reference": {"source": WITH_STATISTICS}, "shapes": {"x": [64, 256], "residual": [64, 256]}}
    result = server.verify(python(source, **spec, dtype="bfloat16", dtypes={"rstd": "float32"}))
    assert result["status"] == status, result["summary"]


def test_a_single_number_is_pooled_over_more_trials(server):
    source = "def kernel(x, y, out):\n    out[...] = np.square(wide(x) - wide(y)).sum() / %d"
    spec = {"reference": {"source": "def reference(x, y):\n    return ((x - y) ** 2).mean()"}, "dtype": "bfloat16"}
    spec["shapes"] = {"x": [100], "y": [100]}
    right, wrong = (server.verify(python(source % n, **spec)) for n in (100, 99))
    assert "too large on average" in wrong["summary"]
    assert (right["status"], wrong["status"]) == ("passed", "failed"), (right["summary"], wrong["summary"])
    assert "typical_16" in [each["name"] for each in right["trials"]]


def test_nan_fails_where_the_result_has_no_bound_but_is_finite(server):
    source = """def kernel(x, out):
    scores = wide(x) * np.float32(3)
    weights = np.exp(scores - %s)
    out[...] = weights / weights.sum(-1, keepdims=True)
"""
    reference = "import scipy.special\ndef reference(x):\n    return scipy.special.softmax(x * 3, -1)"
    spec = {"reference": {"source": reference}, "shapes": {"x": [32, 64]}, "dtype": "bfloat16"}
    spec["domains"] = {"x": {"low": -90, "high": -45, "finite": True}}
    right, wrong = (server.verify(python(source % each, **spec)) for each in ("scores.max(-1, keepdims=True)", "0"))
    assert right["passed"] and "had no bound" in right["summary"], right["summary"]
    assert wrong["status"] == "failed" and "NaN" in wrong["summary"], wrong["summary"]


@pytest.mark.parametrize(("fraction_bits", "status"), [(13, "passed"), (8, "failed")])
def test_float8_products_may_be_added_as_hopper_does(server, fraction_bits, status):
    source = f"""def kernel(a, b, a_scale, b_scale, out):
    total = np.zeros(out.shape)
    for start in range(0, len(b), 32):
        terms = wide(a)[:, start : start + 32, None] * wide(b)[start : start + 32]
        terms = np.concatenate([total[:, None], terms], 1)
        unit = 2.0 ** (np.frexp(np.nan_to_num(np.abs(terms)).max(1, keepdims=True))[1] - 1 - {fraction_bits})
        total = (np.trunc(terms / unit) * unit).sum(1)
    out[...] = total * a_scale[:, None] * b_scale
"""
    spec = {"op": "scaled_matmul", "dtype": "float8_e4m3fn", "shapes": {"a": [32, 1024], "b": [1024, 32]}}
    result = server.verify(python(source, **spec))
    assert result["status"] == status, result["summary"]


def test_approximate_instructions_have_to_be_declared(server):
    request = python("def kernel(x, out):\n    out[...] = np.tanh(x) * (1 + 1e-5 * np.sin(99 * np.tanh(x)))")
    request |= {"op": "tanh", "shape": [4096]}
    statuses, summaries = verdicts(server, request, request | {"allow": ["fast_math"]})
    assert statuses == ["failed", "passed"], summaries


@pytest.mark.parametrize(("op", "formula"), [("expm1", "np.exp(x) - 1"), ("log1p", "np.log(1 + x)")])
def test_functions_made_for_small_arguments_keep_their_accuracy(server, op, formula):
    result = server.verify(python(f"def kernel(x, out):\n    out[...] = {formula}", op=op, shape=[4096]))
    assert result["status"] == "failed"


NORMALISED_LAYERS = """
def layers(x, w):
    for _ in range(4):
        x = x @ w
        x = x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5)
    return x
"""
MODEST = {"finite": True, "low": -4, "high": 4}


@pytest.mark.parametrize(
    ("fault", "status"), [("", "passed"), ("out[-1] *= 1.03", "failed"), ("out[out > 1] = np.inf", "failed")]
)
def test_infinity_and_one_leaning_row_fail_where_there_is_no_bound(server, fault, status):
    source = f"{NORMALISED_LAYERS}def kernel(x, w, out):\n    out[...] = layers(wide(x), wide(w))\n    {fault}"
    reference = f"import numpy as np{NORMALISED_LAYERS}def reference(x, w): return layers(x, w)"
    spec = {"shapes": {"x": [64, 128], "w": [128, 128]}, "dtype": "bfloat16", "domains": {"x": MODEST, "w": MODEST}}
    result = server.verify(python(source, reference={"source": reference}, **spec))
    assert result["status"] == status, result["summary"]


def test_padding_of_zeros_does_not_hide_a_lean(server):
    norm = "import numpy as np\ndef norm(x): return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6)\n"
    reference = norm + "def reference(x): return np.pad(norm(x), ((0, 1024), (0, 0)))"
    source = norm + "def kernel(x, out):\n    out[:4], out[4:] = norm(wide(x)) * %s, 0"
    spec = {"reference": {"source": reference}, "shapes": {"x": [4, 512]}, "dtype": "bfloat16"}
    statuses, summaries = verdicts(
        server, *(python(source % each, **spec, domains={"x": MODEST}) for each in (1, 1.008))
    )
    assert statuses == ["passed", "failed"], summaries


def test_a_residue_where_the_true_value_is_zero_is_within_the_bound(server):
    reference = "def reference(x, y): return {'product': x * y, 'rest': x * y - y * x}"
    source = (
        "def kernel(x, y, product, rest):\n    product[...], rest[...] = x * y, x.astype(np.longdouble) * y - x * y"
    )
    spec = {"shapes": {"x": [512], "y": [512]}, "dtype": "float64", "domains": {"x": MODEST, "y": MODEST}}
    result = server.verify(python(source, reference={"source": reference}, **spec))
    assert result["status"] == "passed", result["summary"]


ROTARY = """import numpy as np
def rotated(x, positions):
    angles = positions.astype(x.dtype)[:, None] * (10000.0 ** (-np.arange(32) / 32)).astype(x.dtype)
    cos, sin, first, second = np.cos(angles), np.sin(angles), x[:, :32], x[:, 32:]
    return np.concatenate([first * cos - second * sin, second * cos + first * sin], -1)
"""


def test_a_step_that_no_kernel_may_round_neither_blunts_the_test_nor_excuses_a_lean(server):
    reference = ROTARY.replace("rotated", "reference").replace(".astype(x.dtype)", "")
    source = ROTARY + "def kernel(x, positions, out):\n    out[...] = rotated(wide(x), positions) * %s"
    spec = {"reference": {"source": reference}, "shapes": {"x": [128, 64], "positions": [128]}, "dtype": "bfloat16"}
    spec["domains"] = {"x": MODEST, "positions": {"below": 4096}}
    statuses, summaries = verdicts(server, *(python(source % each, **spec) for each in (1, 1.007)))
    assert statuses == ["passed", "failed"], summaries


def test_places_that_equal_the_reference_are_right_though_roundings_could_swap_them(server):
    routing = """import numpy as np
def reference(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return np.argsort(-weights / weights.sum(-1, keepdims=True), axis=-1, kind="stable")[:, :8]
"""
    source = routing + "def kernel(x, out):\n    out[...] = reference(wide(x))%s"
    spec = {"reference": {"source": routing}, "shapes": {"x": [128, 64]}, "dtype": "bfloat16", "domains": {"x": MODEST}}
    statuses, summaries = verdicts(server, *(python(source % each, **spec) for each in ("", "[:, ::-1]")))
    assert statuses == ["passed", "failed"], summaries


def test_strict_lets_a_kernel_go_on_from_a_stored_output_that_has_two_forms(server):
    source = """def kernel(var, m, v, power1, power2, lr, beta1, beta2, epsilon, decay, grad, var_out, m_out, v_out):
    m_out[...] = wide(beta1) * wide(m) + (1 - wide(beta1)) * wide(grad)
    v_out[...] = wide(beta2) * wide(v) + (1 - wide(beta2)) * wide(grad) ** 2
    spread = np.sqrt(wide(v_out)) / np.sqrt(1 - wide(power2)) + wide(epsilon)
    step = wide(lr) / (1 - wide(power1)) * wide(m_out) / spread
    var_out[...] = wide(var) * (1 - wide(lr) * wide(decay)) - step
"""
    result = server.verify(python(source, op="apply_adamw", shapes={"var": [64, 256]}, dtype="bfloat16", strict=True))
    assert result["status"] == "passed", result["summary"]


@pytest.mark.parametrize("formula", ["x @ w + start", "start + 1 * (x[:, :, None] * w).sum(1)", "start - x @ -w"])
def test_a_sum_may_start_from_what_is_added_to_it(server, formula):
    source = """def kernel(x, w, start, out):
    out[...] = start
    for term in range(%d):
        out += x[:, term, None] * w[term]
"""
    spec = {"reference": {"source": f"def reference(x, w, start): return {formula}"}}
    spec["shapes"] = {"x": [16, 256], "w": [256, 32], "start": [32]}
    spec["domains"] = {name: {"finite": True} for name in spec["shapes"]}
    statuses, summaries = verdicts(server, *(python(source % terms, **spec) for terms in (256, 255)))
    assert statuses == ["passed", "failed"], summaries


@pytest.mark.parametrize(("intervals", "status"), [(255, "passed"), (256, "failed")])
def test_a_fault_just_above_the_noise_of_16_bit_steps_fails_on_every_seed(server, intervals, status):
    source = f"""def kernel(x, out):
    step = np.float32(2.5 / {intervals})
    out[...] = np.clip(np.rint(wide(x) / step), -102, 153) * step
"""
    spec = {"op": "fake_quant_with_min_max_args", "dtype": "bfloat16", "shape": [64, 128]}
    requests = (python(source, **spec, attrs={"min": -1.0, "max": 1.5}, seed=seed) for seed in range(6))
    statuses, summaries = verdicts(server, *requests)
    assert set(statuses) == {status}, summaries


@pytest.mark.parametrize("size", [1, 2, 101, 102, 5000])
def test_the_percentile_of_the_noise_is_numpys(size):
    sizes = np.random.default_rng(size).exponential(size=size).round(2)
    assert _last_percentile(sizes) == pytest.approx(np.quantile(sizes, 0.99), rel=1e-12)
