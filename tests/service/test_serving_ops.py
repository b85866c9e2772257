"""Ops with structured inputs or many right answers, through the running service."""

import pytest

pytestmark = pytest.mark.slow

PAGED_DECODE = """
import triton
import triton.language as tl

@triton.jit
def decode(q, k, v, table, lengths, out, pages, HEADS: tl.constexpr, GROUPS: tl.constexpr, D: tl.constexpr,
           PAGE: tl.constexpr, MASKS_VALUES: tl.constexpr):
    row, head, across, slots = tl.program_id(0), tl.program_id(1), tl.arange(0, D), tl.arange(0, PAGE)
    own = (row * HEADS + head) * D + across
    query, length = tl.load(q + own).to(tl.float32) * D**-0.5, tl.load(lengths + row)
    peak, total, mixed = float("-inf"), 0.0, tl.zeros((D,), tl.float32)
    for start in range(0, length, PAGE):
        tokens, seen = tl.load(table + row * pages + start // PAGE) * PAGE + slots, start + slots < length
        at = (tokens[:, None] * GROUPS + head // (HEADS // GROUPS)) * D + across[None, :]
        scores = tl.where(seen, tl.sum(tl.load(k + at) * query[None, :], 1), float("-inf"))
        higher = tl.maximum(peak, tl.max(scores, 0))
        weights, decay = tl.exp(scores - higher), tl.exp(peak - higher)
        values = tl.load(v + at, seen[:, None], 0.0) if MASKS_VALUES else tl.load(v + at)
        mixed = mixed * decay + tl.sum(weights[:, None] * values, 0)
        total, peak = total * decay + tl.sum(weights, 0), higher
    tl.store(out + own, mixed / total)
"""
GROUPED = """
#include <stdint.h>
void kernel(const float *x, const float *w, const int32_t *offsets, float *out, int64_t E, int64_t N, int64_t K) {
  for (int e = 0; e < E; e++)
    for (int t = offsets[e]; t < offsets[e + 1]; t++)
      for (int n = 0; n < N; n++) {
        float sum = 0;
        for (int k = 0; k < K; k++) sum += x[t * K + k] * w[(EXPERT * N + n) * K + k];
        out[t * N + n] = sum;
      }
}
"""
UNSORTED_TOPK = """
import numpy as np
def kernel(x, values, indices):
    indices[:] = np.sort(np.argsort(x)[:, -5:])
    values[:] = {}(np.take_along_axis(x, indices, 1))
"""


def decode(masks_values, **domains):
    sizes = {"HEADS": 4, "GROUPS": 2, "D": 32, "PAGE": 16, "MASKS_VALUES": masks_values}
    args = ["q", "k_cache", "v_cache", "block_table", "seq_lens", "out", "int32:block_table.shape[1]"]
    return {
        "op": "paged_attention",
        "dtype": "bfloat16",
        "shapes": {"q": [3, 4, 32], "k_cache": [12, 16, 2, 32], "block_table": [3, 4]},
        "domains": domains,
        "device": "virtual",
        "kernel": {"language": "triton", "source": PAGED_DECODE, "args": args, "grid": [3, 4], "defines": sizes},
    }


def failed_trials(result):
    return [each["name"] for each in result["trials"] if not each["passed"]]


def test_paged_attention_meets_empty_sequences_and_stale_slots(server):
    pytest.importorskip("triton")
    never_empty = {"seq_lens": {"low": 1}}
    assert server.verify(decode(1, **never_empty))["status"] == "passed"
    assert failed_trials(server.verify(decode(0, **never_empty))) == ["nan_where_unread"]
    divides_by_zero = server.verify(decode(1))
    assert divides_by_zero["status"] == "failed" and "nan" in divides_by_zero["summary"].lower()


def test_offsets_stay_valid_at_edge_shapes_and_while_a_failure_shrinks(server):
    def verify(expert):
        args = ["x", "w", "offsets", "out", *(f"int64:w.shape[{axis}]" for axis in range(3))]
        kernel = {"source": f"#define EXPERT {expert}\n{GROUPED}", "args": args}
        shapes = {"x": [33, 9], "w": [6, 5, 9]}
        return server.verify({"op": "grouped_matmul", "shapes": shapes, "kernel": kernel, "dynamic": True})

    assert verify("e")["status"] == "passed"
    assert verify("(e & 3)")["smallest_failing"]["shapes"]["w"] == [5, 1, 1]


@pytest.mark.parametrize(("order", "status"), [("np.array", "passed"), ("np.sort", "failed")])
@pytest.mark.parametrize("tolerance", [None, {"rtol": 1e-6, "atol": 0}])
def test_an_unsorted_topk_has_to_agree_with_itself(server, order, status, tolerance):
    request = {"op": "topk", "shape": [9, 70], "attrs": {"k": 5, "sorted": False}, "tolerance": tolerance}
    result = server.verify(request | {"kernel": {"language": "python", "source": UNSORTED_TOPK.format(order)}})
    assert result["status"] == status, result["summary"]
    assert result["passed"] or result["summary"].startswith("values:")
