"""Right and wrong C kernels for ops with float8, bool, indices and ties, through the running service."""

import pytest

import ops
from tests.support import HEADERS, kinds

TOP_K = """
void kernel(const float *x, float *values, int64_t *indices, int64_t rows, int64_t n, int64_t k) {
  for (int64_t r = 0; r < rows; r++, x += n, values += k, indices += k) {
    char taken[4096] = {0};
    for (int64_t j = 0; j < k; j++) {
      int64_t best = -1;
      for (int64_t i = 0; i < n; i++)
        if (!taken[i] && (best < 0 || isnan(x[i]) || x[i] >= x[best])) best = i;
      taken[best] = 1, values[j] = x[best], indices[j] = best;
    }
  }
}"""
QUANTISE = """
static float decoded(int code) { return code < 8 ? ldexpf(code, -9) : ldexpf(8 + code % 8, code / 8 - 10); }
void kernel(const float *x, const float *scale, uint8_t *out, int64_t n) {
  for (int64_t i = 0; i < n; i++) {
    float size = fabsf(x[i] / scale[0]);
    int code = 0;
    while (code < 126 && size >= (decoded(code) + decoded(code + 1)) / 2) code++;
    out[i] = code | (x[i] < 0) << 7;
  }
}"""
DEQUANTISE = """
void kernel(const uint8_t *x, const float *scale, float *out, int64_t n) {
  for (int64_t i = 0; i < n; i++) {
    uint16_t wide = x[i] << 8;
    _Float16 half;
    memcpy(&half, &wide, 2);
    out[i] = (float)half * scale[0];
  }
}"""
GREATER = """
void kernel(const uint8_t *x, const uint8_t *y, _Bool *out, int64_t size, int64_t n) {
  for (int64_t i = 0; i < size; i++) out[i] = x[i] > y[i % n];
}"""
WHERE = """
void kernel(const float *x, const float *y, const _Bool *condition, float *out, int64_t n) {
  for (int64_t i = 0; i < n; i++) out[i] = condition[i] ? x[i] : y[i];
}"""
SCATTER = """
void kernel(const float *x, const int32_t *at, const float *updates, float *out, int64_t size, int64_t m, int64_t d) {
  memcpy(out, x, size * sizeof *x);
  for (int64_t i = 0; i < m * d; i++) out[at[i / d] * d + i % d] += updates[i];
}"""
ATTENTION = """
void kernel(const float *q, const float *k, const float *v, float *out, int64_t heads, int64_t n, int64_t d) {
  for (int64_t row = 0; row < heads * n; row++) {
    float peak = -INFINITY, total = 0, sums[64] = {0};
    for (int64_t j = row / n * n; j <= row; j++) {
      float score = 0;
      for (int64_t i = 0; i < d; i++) score += q[row * d + i] * k[j * d + i];
      score /= sqrtf(d);
      float higher = fmaxf(peak, score), shrink = expf(peak - higher), weight = expf(score - higher);
      for (int64_t i = 0; i < d; i++) sums[i] = sums[i] * shrink + weight * v[j * d + i];
      total = total * shrink + weight, peak = higher;
    }
    for (int64_t i = 0; i < d; i++) out[row * d + i] = sums[i] / total;
  }
}"""

# The request, the source, its scalars, and edits that each make it wrong.
KERNELS = {
    "topk": (
        {"shape": [33, 65], "attrs": {"k": 5}},
        TOP_K,
        ["x.shape[0]", "x.shape[1]", "k"],
        [
            ("indices[j] = best", "indices[j] = j && values[j] == values[j - 1] ? indices[j - 1] : best"),
            ("i < n; i++", "i < n - 1; i++"),
            ("indices[j] = best", "indices[j] = best - n"),
        ],
    ),
    "quantize_float8": (
        {"shape": [1155]},
        QUANTISE,
        ["x.size"],
        [("(decoded(code) + decoded(code + 1)) / 2", "decoded(code + 1)"), ("code < 126", "code < 127")],
    ),
    "dequantize": ({"shape": [1155], "dtype": "float8_e5m2"}, DEQUANTISE, ["x.size"], [("<< 8", "<< 8 & 0x7fff")]),
    "greater": (
        {"shapes": {"x": [33, 65], "y": [65]}, "dtype": "uint8", "dynamic": True},
        GREATER,
        ["x.size", "y.size"],
        [("const uint8_t *x", "const int8_t *x"), ("> y", ">= y"), ("i < size", "i < size - 1")],
    ),
    "where": (
        {"shape": [1155]},
        WHERE,
        ["x.size"],
        [("condition[i] ? x[i] : y[i]", "condition[i] * x[i] + !condition[i] * y[i]")],
    ),
    "scatter_add": (
        {"shapes": {"x": [19, 33], "indices": [27]}, "dtypes": {"indices": "int32"}, "dynamic": True},
        SCATTER,
        ["x.size", "indices.size", "x.shape[1]"],
        [("+= updates[i]", "= x[at[i / d] * d + i % d] + updates[i]")],
    ),
    "causal_attention": (
        {"shapes": {"q": [1, 3, 40, 32], "k": [1, 3, 40, 32]}},
        ATTENTION,
        ["q.shape[1]", "q.shape[2]", "q.shape[3]"],
        [("sums[i] * shrink", "sums[i]"), ("fmaxf(peak, score)", "0")],
    ),
}


def verify(server, name, source):
    fields, _, scalars, _ = KERNELS[name]
    op = ops.get(name)
    args = [each.name for each in (*op.inputs, *op.outputs)] + [f"int64:{each}" for each in scalars]
    return server.verify(
        {"op": name, **fields, "kernel": {"source": HEADERS + source, "entry": "kernel", "args": args}}
    )


@pytest.mark.parametrize("name", KERNELS)
def test_the_right_kernel_passes_and_each_wrong_one_fails(server, name):
    _, source, _, faults = KERNELS[name]
    result = verify(server, name, source)
    assert result["passed"], result["summary"]
    for right, wrong in faults:
        assert right in source
        result = verify(server, name, source.replace(right, wrong))
        assert result["status"] == "failed", (wrong, result["summary"])
        assert set(kinds(result)) <= {"mismatch", "special_values", "unwritten_output"}, result["summary"]


def test_every_op_has_a_page(server):
    assert [op.name for op in ops.catalogue() if server.get(f"/ops/{op.name}").status_code != 200] == []
