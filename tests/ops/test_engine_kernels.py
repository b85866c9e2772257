"""For the ops that engines write: an honest kernel with another algorithm passes, and each of its faults fails."""

import os
from typing import NamedTuple

import numpy as np
import pytest

import ops
from ops import Case, trials
from ops.dtypes import is_float
from ops.judging import Criterion, TrialInputs, judge
from ops.judging.noise_trials import NoiseTrials
from tests.judging.verdicts import THREADS, fails, stored
from tests.ops.engines import attention, choices, products, scans

pytestmark = [pytest.mark.filterwarnings("ignore::RuntimeWarning"), pytest.mark.slow]

SEEDS = range(int(os.environ.get("TEST_SEEDS", "1")))
DTYPES = os.environ.get("TEST_DTYPES", "float32,bfloat16").split(",")


class Subject(NamedTuple):
    op: str
    kernel: object
    shapes: dict
    attrs: dict
    faults: str
    """Between semicolons."""

    def case(self, dtype):
        dtypes = ops.get(self.op).dtypes
        return Case.of(self.op, dtype=dtype if dtype in dtypes else dtypes[0], shapes=self.shapes, attrs=self.attrs)

    def making(self, fault, case):
        def store(values):
            return values.astype(case.dtype).astype(np.float32)

        def kernel(inputs):
            loaded = {
                name: each.astype(np.float32 if is_float(each.dtype) else each.dtype) for name, each in inputs.items()
            }
            results = self.kernel(**loaded, **case.attrs, store=store, fault=fault)
            results = results if isinstance(results, tuple) else (results,)
            return stored(case, dict(zip(case.outputs, results, strict=False)))

        return kernel


VARLEN = {"q": [40, 4, 32], "k": [90, 2, 32], "cu_seqlens_q": [5]}
PAGED = {"q": [4, 4, 32], "k_cache": [24, 16, 2, 32], "block_table": [4, 5]}
LATENT = {"q": [4, 4, 48], "kv_cache": [24, 16, 48], "block_table": [4, 5]}
FP4, SSM = {"a": [16, 128], "b": [40, 128]}, {"u": [2, 8, 75], "A": [8, 16]}
LINEAR, LOGITS = {"q": [1, 75, 2, 16], "v": [1, 75, 2, 24]}, {"logits": [16, 500]}
WINDOWED, SMOOTHED = {"window": 20, "softcap": 5.0}, {"label_smoothing": 0.1}
ROPE = {"query": [20, 4, 32], "key": [20, 2, 32], "cos_sin_cache": [99, 16]}
DEEPSEEK = {"topk": 8, "num_expert_group": 8, "topk_group": 4, "routed_scaling_factor": 2.5}
ROIS = {"x": [2, 3, 20, 25], "rois": [8, 5]}

# fmt: off
SUBJECTS = [Subject(*each) for each in [
    ("varlen_attention", attention.varlen, VARLEN, {}, "0 / 0 with no keys; running maximum starts at 0"),
    ("varlen_attention_with_lse", attention.varlen, VARLEN, WINDOWED | {"causal": True},
     "mask at the top left; window one too wide; lse in base 2; no soft cap"),
    ("varlen_self_attention", attention.prefill, {"q": [90, 4, 32], "k": [90, 2, 32], "cu_seqlens": [5]}, {},
     "heads taken in turn; running maximum starts at 0"),
    ("paged_attention", attention.paged, PAGED, {}, "page's tail times 0; last partial page lost; pages in a row"),
    ("paged_attention_with_lse", attention.paged, PAGED, WINDOWED,
     "window one too wide; 0 / 0 with no keys; page's tail times 0"),
    ("mla_decode", attention.mla, LATENT, {"head_dim_v": 32}, "values from the row's end; scaled by the latent width"),
    ("mla_decode_with_lse", attention.mla, LATENT, {"head_dim_v": 32}, "lse in base 2; page's tail times 0"),
    ("merge_attn_states", attention.merge, {"prefix_output": [20, 4, 32]}, {},
     "both empty give NaN; no maximum subtracted; lse in base 2"),
    ("kv_cache_write", attention.cache_write, {"key": [20, 2, 8], "key_cache": [9, 16, 2, 8]}, {},
     "padding is written; slot 0 taken for padding"),
    ("rope_with_cache", attention.rope_with_cache, ROPE, {},
     "pairs span the whole head; the rest is not copied; row for position"),
    ("rope_from_positions", attention.rope, {"x": [20, 2, 128]}, {"rotary_dim": 96, "is_neox": False},
     "position in bfloat16; frequencies of the whole head"),
    ("topk", choices.topk, {"x": [16, 100]}, {"k": 7, "sorted": False},
     "only the values are sorted; a tie takes one index twice; one place too far"),
    ("topk_softmax", choices.topk_softmax, {"gating_output": [40, 64]}, {"topk": 4, "renormalize": True},
     "a winner is cleared to 0; only the ids are sorted; chosen by coarse scores"),
    ("biased_grouped_topk", choices.grouped_topk, {"gating_output": [40, 64]}, DEEPSEEK,
     "a group scores its maximum; groups are masked with 0; the bias is in the weights"),
    ("moe_align_block_size", choices.align, {"topk_ids": [150, 2]}, {"num_experts": 8, "block_size": 16},
     "an idle expert gets a block; padded with token 0; 8-bit counters"),
    ("top_k_filter", choices.filter_logits, LOGITS, {}, "one too many; ties with the next are dropped"),
    ("top_p_filter", choices.filter_logits, LOGITS, {}, "the token that crosses p is dropped; too few bisections"),
    ("top_k_top_p_filter", choices.filter_logits, LOGITS, {},
     "p of the whole row; the token that crosses p is dropped"),
    ("nms", choices.nms, {"boxes": [150, 4]}, {},
     "sides are one pixel longer; gaps are not clamped; suppressed boxes still suppress"),
    ("grouped_matmul", products.grouped, {"x": [70, 128], "w": [5, 24, 128]}, {},
     "a partial tile is lost; an idle expert is not counted"),
    ("gptq_matmul", products.gptq, {"x": [8, 512], "qweight": [64, 40]}, {},
     "no zero offset; a zero of 16 wraps; the top field keeps its sign"),
    ("awq_matmul", products.awq, {"x": [8, 512], "qweight": [512, 5]}, {},
     "columns in plain order; zeros in plain order"),
    ("mxfp4_matmul", products.mxfp4, FP4, {}, "high half first; a bias of 128; the subnormal is flushed"),
    ("mxfp4_weight_matmul", products.mxfp4_weights, {"x": [16, 256], "w": [40, 128]}, {},
     "high half first; the subnormal is flushed"),
    ("nvfp4_matmul", products.nvfp4, FP4, {}, "a scale for each 32; the subnormal is flushed"),
    ("block_scaled_matmul", products.block_scaled, {"a": [8, 400], "b": [150, 400]}, {},
     "the last tile's scale is lost; a partial block is lost"),
    ("vec_dot_q4_0_q8_0", products.ggml_dot, {"x": [16, 33, 18]}, {}, "halves are neighbours; an odd block is lost"),
    ("vec_dot_q8_0_q8_0", products.ggml_dot, {"x": [33, 34]}, {}, "lanes of 16 bits; an odd block is lost"),
    ("mul_mat_q4_0_q8_0", products.ggml_matmul, {"w": [20, 9, 18], "x": [4, 9, 34]}, {},
     "halves are neighbours; an odd block is lost"),
    ("dequantize_row_q4_0", products.ggml_numbers, {"x": [300, 18]}, {},
     "halves are neighbours; a subnormal scale is flushed"),
    ("dequantize_row_q8_0", products.ggml_numbers, {"x": [300, 34]}, {}, "a subnormal scale is flushed"),
    ("cholesky", products.cholesky, {"a": [2, 48, 48]}, {},
     "an epsilon is added; no update after a panel; the upper half is left"),
    ("roi_align", products.roi_align, ROIS, {"output_size": [4, 5], "spatial_scale": 0.25, "aligned": True},
     "no half-pixel shift; samples outside are clamped; always the first image"),
    ("smoothed_cross_entropy", products.cross_entropy, {"logits": [64, 50]}, SMOOTHED,
     "ignored rows are smoothed; the label keeps its share"),
    ("smoothed_cross_entropy_grad", products.cross_entropy, {"logits": [64, 50]}, SMOOTHED,
     "ignored rows are smoothed; the label keeps its share"),
    ("gated_scan", scans.gated_scan, {"x": [2, 75, 16]}, {},
     "masked after the exponential; the carry does not decay; a partial chunk is lost"),
    ("selective_scan", scans.selective, SSM, {}, "no carry; no skip"),
    ("gated_selective_scan", scans.selective, SSM, {}, "softplus overflows; a partial chunk is lost"),
    ("gated_linear_attention", scans.linear_attention, LINEAR, {}, "masked after the exponential; no initial state"),
    ("gated_delta_rule", scans.delta_rule, LINEAR, {"use_qk_l2norm_in_kernel": True},
     "no decay in the system; masked after the exponential; no initial state"),
    ("lstm_cell", scans.lstm, {"x": [16, 64], "h": [16, 32]}, {},
     "one bias is lost; TensorFlow's order of gates; tanh overflows"),
]]
# fmt: on

every_subject = pytest.mark.parametrize(
    ("subject", "dtype"),
    [
        pytest.param(each, dtype, id=f"{each.op}-{dtype}")
        for each in SUBJECTS
        for dtype in dict.fromkeys(each.case(dtype).dtype.name for dtype in DTYPES)
    ],
)


def unproven(case, kernel):
    """The outputs for which the typical trial is not decisive."""
    criterion, typical = Criterion.of(case), trials.plan(case)[0]
    inputs = TrialInputs(trials.draw(case, typical, 0))
    outputs = kernel(inputs.tensors)
    tallies = judge(case, criterion, inputs, outputs, THREADS, with_residuals=True)
    outcomes = NoiseTrials(case, criterion, requested=False).add(inputs, outputs, tallies, typical)
    return [name for name in outputs if not (tallies[name].decisive or (name in outcomes and outcomes[name].decisive))]


@every_subject
def test_the_honest_kernel_passes_decisively(subject, dtype):
    case = subject.case(dtype)
    kernel = subject.making(None, case)
    assert [found for seed in SEEDS if (found := fails(case, kernel, seed))] == []
    assert unproven(case, kernel) == []


@every_subject
def test_each_fault_fails(subject, dtype):
    case = subject.case(dtype)
    faults = subject.faults.split("; ")
    assert [fault for fault in faults for seed in SEEDS if not fails(case, subject.making(fault, case), seed)] == []
