"""Serving and training engines' ops, from PyTorch's kernels and ONNX's reference evaluator."""

import math

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from onnx.reference import ReferenceEvaluator
from torch.nn.attention.flex_attention import AuxRequest, flex_attention

from tests.ops.independent.adapters import gradient


def run_onnx(name, inputs, opset=23, outputs=1, **attrs):
    names, results = [f"in{at}" for at in range(len(inputs))], [f"out{at}" for at in range(outputs)]
    evaluator = ReferenceEvaluator(onnx.helper.make_node(name, names, results, **attrs), opsets={"": opset})
    return evaluator.run(None, dict(zip(names, map(np.asarray, inputs), strict=True)))


def one_sequence(q, k, v, causal=True, window=None, softcap=None, scale=None, empty_lse="-inf"):
    """By PyTorch's FlexAttention. All are [tokens, heads, D]."""
    length, keys = len(q), len(k)
    seen = torch.ones(length, keys, dtype=torch.bool)
    seen = seen.tril(keys - length) if causal else seen
    seen = seen.tril(keys - length + window - 1).triu(keys - length - window + 1) if window else seen
    out, lse = torch.zeros(length, q.shape[1], v.shape[2]).double(), torch.full(q.shape[:2], float(empty_lse)).double()
    if (rows := seen.any(1)).any():
        heads = [each.transpose(0, 1)[None] for each in (q[rows], k, v)]
        mask = seen[rows]

        def changed(score, batch, head, row, column):
            return torch.where(mask[row, column], softcap * (score / softcap).tanh() if softcap else score, -math.inf)

        found, aux = flex_attention(*heads, changed, scale=scale, enable_gqa=True, return_aux=AuxRequest(lse=True))
        out[rows], lse[rows] = found[0].transpose(0, 1), aux.lse[0].T
    return out, lse


def varlen(q, k, v, cu_q, cu_k, **attrs):
    runs = zip(*(each.split(cu.diff().tolist()) for each, cu in ((q, cu_q), (k, cu_k), (v, cu_k))), strict=True)
    out, lse = map(torch.cat, zip(*(one_sequence(*each, **attrs) for each in runs), strict=True))
    return out, lse.T


def paged(q, k_cache, v_cache, table, lengths, **attrs):
    results = [
        one_sequence(query[None], *(cache[pages].flatten(0, 1)[:length] for cache in (k_cache, v_cache)), **attrs)
        for query, pages, length in zip(q, table, lengths, strict=True)
    ]
    return tuple(map(torch.cat, zip(*results, strict=True)))


def mla(q, cache, table, lengths, head_dim_v, **attrs):
    return paged(q, cache[:, :, None], cache[:, :, None, :head_dim_v], table, lengths, **attrs)


def merge(prefix, prefix_lse, suffix, suffix_lse, empty_lse):
    lse = torch.stack([prefix_lse, suffix_lse])
    return torch.einsum("sht,sthd->thd", lse.softmax(0), torch.stack([prefix, suffix])), lse.logsumexp(0)


def cache_write(key, value, key_cache, value_cache, slots):
    kept = slots != -1
    places = torch.unravel_index(slots[kept], key_cache.shape[:2])
    return key_cache.index_put(places, key[kept]), value_cache.index_put(places, value[kept])


def rotated(x, cos, sin, positions, is_neox):
    inputs = [x.transpose(0, 1)[None], cos, sin, positions[None]]
    out = run_onnx("RotaryEmbedding", inputs, interleaved=int(not is_neox), rotary_embedding_dim=2 * cos.shape[1])
    return out[0][0].swapaxes(0, 1)


def rope_from_positions(x, positions, theta, rotary_dim, is_neox, max_position):
    width = rotary_dim or x.shape[-1]
    angles = torch.outer(torch.arange(max_position).double(), 1 / theta ** (torch.arange(0, width, 2).double() / width))
    return rotated(x, angles.cos(), angles.sin(), positions, is_neox)


def topk_softmax(logits, topk, renormalize):
    weights, experts = logits.softmax(-1).topk(topk)
    return F.normalize(weights, 1) if renormalize else weights, experts


def biased_grouped_topk(logits, bias, topk, num_expert_group, topk_group, renormalize, routed_scaling_factor):
    ranked = (logits.sigmoid() + bias).unflatten(1, (num_expert_group, -1))
    worst = ranked.topk(2).values.sum(-1).topk(num_expert_group - topk_group, largest=False).indices
    ranked[torch.arange(len(ranked))[:, None], worst] = -math.inf
    experts = ranked.flatten(1).topk(topk, sorted=False).indices
    weights = logits.sigmoid().gather(1, experts)
    return (F.normalize(weights, 1) if renormalize else weights) * routed_scaling_factor, experts


def grouped_matmul(x, w, offsets):
    return torch.einsum("tk,tnk->tn", x, w.repeat_interleave(offsets.diff(), 0))


def filtered(logits, k=None, p=None):
    """Sorted from the least likely up."""
    rising, order = logits.sort(stable=True)
    if k is not None:
        rising = rising.masked_fill(rising < rising.gather(1, logits.shape[1] - k[:, None]), -math.inf)
    if p is not None:
        dropped = rising.softmax(-1).cumsum(-1) <= 1 - p[:, None]
        dropped[:, -1] = False
        rising = rising.masked_fill(dropped, -math.inf)
    return rising.scatter(1, order, rising)


def decays(gates):
    """[..., t, s]: what is left at step t of what came in at step s."""
    sums = gates.cumsum(-1)
    return (sums[..., :, None] - sums[..., None, :]).exp().tril()


def selective_scan(u, delta, a, b, c, skip):
    """In closed form, with no loop."""
    states = torch.einsum("bdnts,bds,bns->bdnt", decays(delta[:, :, None] * a[..., None]), delta * u, b)
    return torch.einsum("bdnt,bnt->bdt", states, c) + skip[:, None] * u, states[..., -1]


def gated_selective_scan(u, delta, a, b, c, skip, z, bias):
    out, state = selective_scan(u, F.softplus(delta + bias[:, None]), a, b, c, skip)
    return out * F.silu(z), state


def linear_attention(q, k, v, g, state, scale):
    states = torch.einsum("bhkts,bshk,bshv->bthkv", decays(g.movedim(1, -1)), k, v)
    states += g.cumsum(1).exp()[..., None] * state[:, None]
    return torch.einsum("bthk,bthkv->bthv", q, states) * (scale or q.shape[-1] ** -0.5), states[:, -1]


def delta_rule(q, k, v, g, beta, state, scale, use_qk_l2norm_in_kernel):
    """All steps' corrected values from one triangular system. What is left is linear attention."""
    if use_qk_l2norm_in_kernel:
        q, k = (each * (each.square().sum(-1, keepdim=True) + 1e-6).rsqrt() for each in (q, k))
    keys, values, gates, rates = (each.movedim(1, 2) for each in (k, v, g, beta[..., None]))
    wanted = rates * (values - gates.cumsum(-1).exp()[..., None] * keys @ state)
    system = rates * (keys @ keys.mT) * decays(gates)
    corrected = torch.linalg.solve_triangular(system, wanted, upper=False, unitriangular=True)
    return linear_attention(q, k, corrected.movedim(2, 1), g[..., None].expand_as(k), state, scale)


def nms(boxes, scores, iou_threshold):
    inputs = [boxes[None], scores[None, None], [len(boxes)], [iou_threshold], [-math.inf]]
    return np.isin(np.arange(len(boxes)), run_onnx("NonMaxSuppression", inputs)[0][:, 2])


def roi_align(x, rois, output_size, spatial_scale, sampling_ratio, aligned):
    mode = "half_pixel" if aligned else "output_half_pixel"
    attrs = {"output_height": output_size[0], "output_width": output_size[1], "spatial_scale": spatial_scale}
    attrs |= {"sampling_ratio": max(sampling_ratio, 0), "coordinate_transformation_mode": mode}
    return run_onnx("RoiAlign", [x, rois[:, 1:], rois[:, 0].long()], **attrs)[0]


def cross_entropy(logits, labels, **attrs):
    return F.cross_entropy(logits, labels, reduction="none", **attrs)


def first_of(function):
    return lambda *tensors, **attrs: function(*tensors, **attrs)[0]


ENGINES = {
    "varlen_attention": first_of(varlen),
    "varlen_attention_with_lse": varlen,
    "varlen_self_attention": lambda q, k, v, cu, **attrs: varlen(q, k, v, cu, cu, **attrs)[0],
    "paged_attention": first_of(paged),
    "paged_attention_with_lse": paged,
    "mla_decode": first_of(mla),
    "mla_decode_with_lse": mla,
    "merge_attn_states": merge,
    "kv_cache_write": cache_write,
    "rope_with_cache": lambda positions, q, k, cache, is_neox: tuple(
        rotated(each, *cache.chunk(2, -1), positions, is_neox) for each in (q, k)
    ),
    "rope_from_positions": rope_from_positions,
    "topk_softmax": topk_softmax,
    "biased_grouped_topk": biased_grouped_topk,
    "grouped_matmul": grouped_matmul,
    "top_k_filter": filtered,
    "top_p_filter": lambda logits, p: filtered(logits, p=p),
    "top_k_top_p_filter": filtered,
    "gated_scan": lambda x, g: torch.einsum("bdts,bsd->btd", decays(g.mT), x),
    "selective_scan": first_of(selective_scan),
    "gated_selective_scan": gated_selective_scan,
    "gated_linear_attention": linear_attention,
    "gated_delta_rule": delta_rule,
    "lstm_cell": lambda x, h, c, *weights: torch.lstm_cell(x, (h, c), *weights),
    "nms": nms,
    "roi_align": roi_align,
    "cholesky": torch.linalg.cholesky,
    "smoothed_cross_entropy": cross_entropy,
    "smoothed_cross_entropy_grad": gradient(cross_entropy, [0]),
}
