"""Faults that show only at one place in a row, or only for particular values."""

import pytest

from tests.support import HEADERS, RELU, relu


def verdicts(server, op, shape, dtype, body, seeds=3):
    """For a kernel whose body has the tensors by name, their element type T, and `rows` and `n`."""
    tensors = server.get(f"/ops/{op}").json()
    names = [*tensors["inputs"], "out"]
    parameters = ", ".join(f"{'O' if name == 'out' else 'T'} *{name}" for name in names)
    kernel = {
        "source": f"{HEADERS} void kernel({parameters}, long rows, long n) {{ {body} }}",
        "args": [*names, "int64:x.shape[0]", "int64:x.shape[1]"],
        "defines": {"T": "=x.ctype", "O": "=out.ctype"},
    }
    request = {"op": op, "shape": shape, "dtype": dtype, "kernel": kernel}
    return {server.verify(request | {"seed": seed})["status"] for seed in range(seeds)}


REDUCTIONS = {
    "reduce_max": ("float32", "-INFINITY", "v > m || v != v ? v : m"),
    "reduce_min": ("float32", "INFINITY", "v < m || v != v ? v : m"),
    "reduce_any": ("bool", "0", "m || v"),
    "reduce_all": ("bool", "1", "m && v"),
}


@pytest.mark.parametrize("op", REDUCTIONS)
@pytest.mark.parametrize(
    ("shape", "skipped"),
    [
        ([4, 1003], "0"),
        ([4, 1003], "j == 1000"),
        ([4, 1000], "j == 1"),
        ([1, 65536], "j % 256 == 255"),
        ([64, 200], "j == 77"),
    ],
)
def test_a_selection_that_skips_an_element_fails(server, op, shape, skipped):
    dtype, start, step = REDUCTIONS[op]
    body = f"""for (long r = 0; r < rows; r++) {{ T m = {start};
      for (long j = 0; j < n; j++) {{ T v = x[r * n + j]; if (!({skipped})) m = {step}; }}
      out[r] = m; }}"""
    assert verdicts(server, op, shape, dtype, body) == {"passed" if skipped == "0" else "failed"}


@pytest.mark.parametrize(
    ("op", "dtype", "right", "wrong"),
    [
        ("relu", "int64", "x[i] < 0 ? 0 : x[i]", "fmax(x[i], 0)"),
        ("add", "int64", "x[i] + y[i]", "(int32_t)x[i] + (int64_t)(int32_t)y[i]"),
        ("greater", "int32", "x[i] > y[i]", "(float)x[i] > (float)y[i]"),
        ("equal", "float32", "x[i] == y[i]", "x[i] == y[i] || fabsf(x[i] - y[i]) < 1e-6f * fabsf(x[i])"),
        ("round", "float32", "rintf(x[i])", "roundf(x[i])"),
        (
            "hardsigmoid",
            "float32",
            "({ T v = x[i] * (1.f / 6) + .5f; v < 0 ? 0 : v > 1 ? 1 : v; })",
            "x[i] * .2f + .5f",
        ),
    ],
)
def test_values_that_tell_close_kernels_apart(server, op, dtype, right, wrong):
    for expression, status in ((right, "passed"), (wrong, "failed")):
        body = f"for (long i = 0; i < rows * n; i++) out[i] = {expression};"
        assert verdicts(server, op, [9, 13], dtype, body) == {status}


def test_a_small_dynamic_request_also_meets_large_shapes(server):
    result = server.verify(relu(RELU.replace("i < n", "i < n && i < 100000"), shape=[64], dynamic=True))
    assert result["status"] == "failed"
    assert result["smallest_failing"]["shape"][0] > 100_000


@pytest.mark.parametrize(
    "source",
    [
        "int relu(float *x, float *out, long n) { BODY return 0; }",
        "// replaces void relu(float *x) {}\nvoid kernel(float *x, float *out, long n) { BODY }",
        "static void relu(void) {}\nvoid kernel(float *x, float *out, long n) { relu(); BODY }",
        "void rectify(float *x, float *out, long n) { if (n) { BODY } }",
    ],
)
def test_the_entry_is_found(server, source):
    assert server.verify(relu(kernel={"source": HEADERS + source.replace("BODY", RELU)}))["passed"]


TRITON_DOT = """import triton
import triton.language as tl

@triton.heuristics({"UNUSED": lambda args: 1})
@triton.jit
def kernel(a, b, out):
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tl.store(out + at, tl.dot(tl.load(a + at), tl.load(b + at)%s))
"""


def test_tritons_default_dot_is_tf32_with_or_without_a_gpu(server):
    def verified(option):
        kernel = {"language": "triton", "source": TRITON_DOT % option, "grid": [1]}
        return server.verify({"op": "matmul", "shapes": {"a": [16, 16], "b": [16, 16]}, "kernel": kernel})

    assert verified(", input_precision='ieee'")["passed"]
    assert verified("")["findings"][0]["accepted_with"] == {"precision": "tf32"}


def test_tvm_takes_the_default_args_spelled_out(server):
    source = "from tvm import te\ndef add(x, bias): return te.compute(x.shape, lambda i, j: x[i, j] + bias[j])"
    kernel = {"language": "tvm", "source": source, "args": ["x", "bias", "out"]}
    assert server.verify({"op": "bias_add", "shape": [5, 7], "kernel": kernel})["passed"]
