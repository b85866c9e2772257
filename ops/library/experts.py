"""Mixtures of experts: choosing them, grouping the tokens by them, and multiplying each group by its expert's weights.

A token's experts may come in any order, as long as its weights have the same. Where scores are equal, or within a
rounding of each other, either expert is right.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ops.answers import Answer, valid_places
from ops.attrs import Count, Positive
from ops.axes import axes, filled, quotient, require
from ops.bounds import composed
from ops.bounds.direct import true_values
from ops.bounds.ordering import stable_order
from ops.declare import Output, op, sample, typed
from ops.domains import Input, finite, offsets, within
from ops.dtypes import Array, Tensor
from ops.stitching import long_product

Scoring = Callable[[Mapping[str, Tensor], Mapping[str, Any]], tuple[Tensor, Tensor]]
"""From the inputs and the attrs: the scores that become weights, and those that choose the experts."""

# Further out a float32 sigmoid may be 0 for all of a token's experts, and then no weights add up to 1.
_LOGITS = within("gating_output", -16, 16, finite=True)


def _largest(scores: Array, count: int) -> Array:
    return stable_order(-scores)[:, :count]


def _group_scores(scores: Tensor, groups: int) -> Tensor:
    return np.sort(scores.reshape(len(scores), groups, scores.shape[1] // groups), -1)[..., -2:].sum(-1)


def _chosen(ranked: Tensor, attrs: Mapping[str, Any]) -> Array:
    scores = true_values(ranked)
    if groups := attrs.get("num_expert_group"):
        kept = np.zeros((len(scores), groups), bool)
        np.put_along_axis(kept, _largest(_group_scores(scores, groups), attrs["topk_group"]), True, -1)
        scores = np.where(np.repeat(kept, scores.shape[1] // groups, -1), scores, -np.inf)
    return _largest(scores, attrs["topk"])


def _weights(scores: Tensor, experts: Array, attrs: Mapping[str, Any]) -> Tensor:
    weights = np.take_along_axis(scores, experts, -1)
    weights = weights / weights.sum(-1, keepdims=True) if attrs["renormalize"] else weights
    return weights * attrs["routed_scaling_factor"] if "routed_scaling_factor" in attrs else weights


def _may_be_largest(scores: Tensor, taken: Array, among: Array) -> Array:
    """For each row, whether roundings could put all that are taken before all others."""
    least_taken = np.where(taken, scores.value + scores.margin, np.inf).min(-1)
    return np.asarray(np.where(among & ~taken, scores.value - scores.margin, -np.inf).max(-1) <= least_taken)


def _open_groups(ranked: Tensor, taken: Array, groups: int, allowed: int) -> tuple[Array, Array]:
    """The experts whose groups must have been kept, and whether each row's choice of groups is possible."""
    scores, used = _group_scores(ranked, groups), taken.reshape(len(taken), groups, -1).any(-1)
    low, high = scores.value - scores.margin, scores.value + scores.margin
    # No group that is left out is surely better than a used one. So those that are, and the sure winners, were kept.
    kept = used | (low > np.where(used, high, np.inf).min(-1, keepdims=True))
    if allowed < groups:
        kept |= low > np.sort(high, -1)[:, -1 - allowed, None]
    else:
        kept[...] = True
    return np.repeat(kept, taken.shape[1] // groups, -1), kept.sum(-1) <= allowed


def _routed(scoring: Scoring) -> list[Output]:
    def nearest_experts(answer: Answer) -> Array:
        ranked, attrs = scoring(answer.inputs, answer.attrs)[1], answer.attrs
        valid, experts = valid_places(answer.outputs["topk_ids"], ranked.shape[1], -1)
        taken, among, right = np.zeros(ranked.shape, bool), np.array(True), valid.all(-1)
        np.put_along_axis(taken, experts, True, -1)
        if groups := attrs.get("num_expert_group"):
            among, possible = _open_groups(ranked, taken, groups, attrs["topk_group"])
            right &= possible
        return np.where((right & _may_be_largest(ranked, taken, among))[:, None], experts, _chosen(ranked, attrs))

    def nearest_weights(answer: Answer) -> Tensor:
        return _weights(scoring(answer.inputs, answer.attrs)[0], nearest_experts(answer), answer.attrs)

    return [
        typed("float32", "topk_weights", nearest=nearest_weights),
        typed("int32", "topk_ids", nearest=nearest_experts),
    ]


def _route(scoring: Scoring, inputs: Mapping[str, Tensor], **attrs: Any) -> tuple[Tensor, Array]:
    scores, ranked = scoring(inputs, attrs)
    experts = _chosen(ranked, attrs)
    return _weights(scores, experts, attrs), experts


def _softmax(inputs: Mapping[str, Tensor], _: object) -> tuple[Tensor, Tensor]:
    return (composed.softmax(inputs["gating_output"], -1),) * 2


def _sigmoid(inputs: Mapping[str, Tensor], _: object) -> tuple[Tensor, Tensor]:
    scores = composed.logistic(inputs["gating_output"])
    return scores, scores + inputs["bias"]


def _topk(known: Any) -> int:
    choices = known.E
    if groups := getattr(known, "num_expert_group", None):
        require(known.topk_group <= groups, "attrs.topk_group", f"expected at most {groups}, got {known.topk_group}")
        choices = quotient(known.E, groups, "the experts") * known.topk_group
    require(known.topk <= choices, "attrs.topk", f"expected at most the {choices} experts on offer, got {known.topk}")
    return int(known.topk)


_ROUTING: dict[str, Any] = {"gating_output": "t E", "topk_weights": "t _k", "topk_ids": "t _k", "_k": _topk}


@op(
    finite("gating_output"),
    _routed(_softmax),
    layout=axes(**_ROUTING),
    example=sample([33, 16], topk=4),
    also=["moe_routing"],
)
def topk_softmax(logits: Tensor, *, topk: Count, renormalize: bool = False) -> Any:
    """For each token, the topk largest of softmax(gating_output), and their experts. With renormalize, those weights
    are divided by their sum."""
    return _route(_softmax, {"gating_output": logits}, topk=topk, renormalize=renormalize)


@op(
    [_LOGITS, within("bias", -16, 16, finite=True, dtype="float32")],
    _routed(_sigmoid),
    layout=axes(**_ROUTING, bias="E"),
    example=sample([33, 32], topk=4, num_expert_group=4, topk_group=2, routed_scaling_factor=2.5),
    also=["grouped_topk", "moe_fused_gate"],
)
def biased_grouped_topk(
    logits: Tensor,
    bias: Tensor,
    *,
    topk: Count,
    num_expert_group: Count = 1,
    topk_group: Count = 1,
    renormalize: bool = True,
    routed_scaling_factor: Positive = 1.0,
) -> Any:
    """DeepSeek-V3's routing. With s = sigmoid(gating_output), a group of neighbouring experts scores the sum of its two
    largest s + bias. Within the topk_group best groups, the topk largest s + bias choose the experts. Their weights are
    s alone, divided by their sum with renormalize, and then scaled."""
    groups = {"num_expert_group": num_expert_group, "topk_group": topk_group}
    weighting = {"renormalize": renormalize, "routed_scaling_factor": routed_scaling_factor}
    return _route(_sigmoid, {"gating_output": logits, "bias": bias}, topk=topk, **groups, **weighting)


def _padded_counts(ids: Array, block_size: int) -> tuple[Array, Array, Array]:
    """The experts that have tokens, how many each has, and how many places."""
    experts, counts = np.unique(ids, return_counts=True)
    return experts, counts, -(-counts // block_size) * block_size


def _nearest_token_ids(answer: Answer) -> Array:
    padded = _padded_counts(true_values(answer.inputs["topk_ids"]), answer.attrs["block_size"])[2]
    nearest, used = answer.outputs["sorted_token_ids"].copy(), padded.sum()
    nearest[np.lexsort((nearest[:used], np.repeat(np.arange(padded.size), padded)))] = answer.usual[:used]
    return nearest


def _nearest_expert_ids(answer: Answer) -> Array:
    return np.where(answer.usual < 0, answer.outputs["expert_ids"], answer.usual)


def _places(known: Any) -> int:
    return int(known._t * known._k + known.num_experts * (known.block_size - 1))


@op(
    [Input("topk_ids", below="num_experts")],
    [
        typed("int32", "sorted_token_ids", nearest=_nearest_token_ids),
        typed("int32", "expert_ids", nearest=_nearest_expert_ids),
        typed("int32", "num_tokens_post_pad"),
    ],
    dtypes=("int32", "int64"),
    layout=axes(
        topk_ids="_t _k",
        sorted_token_ids="_n",
        expert_ids="_b",
        num_tokens_post_pad="1",
        _n=_places,
        _b=lambda known: -(-_places(known) // known.block_size),
    ),
    example=sample([33, 2], num_experts=8, block_size=4),
    also=["moe_grouping"],
)
def moe_align_block_size(topk_ids: Tensor, *, num_experts: Count, block_size: Count) -> tuple[Array, ...]:
    """The flat places in topk_ids, grouped by rising expert. Each group is padded with topk_ids.size to a multiple of
    block_size, and may be in any order. expert_ids has each block's expert. Past num_tokens_post_pad, both may hold
    anything."""
    ids = true_values(topk_ids).ravel()
    experts, counts, padded = _padded_counts(ids, block_size)
    tokens = np.full(ids.size + num_experts * (block_size - 1), ids.size)
    padding_before = np.cumsum(padded - counts) - (padded - counts)
    tokens[np.arange(ids.size) + np.repeat(padding_before, counts)] = stable_order(ids)
    owners = np.full(-(-tokens.size // block_size), -1)
    owners[: padded.sum() // block_size] = np.repeat(experts, padded // block_size)
    return tokens, owners, padded.sum(keepdims=True)


@op(
    ["x", "w", offsets("offsets", ("x", 0))],
    layout=axes(check=filled("t", "_e"), x="t K", w="_e n K", offsets="_o", out="t n", _o=lambda known: known._e + 1),
    positions=True,
    example=sample({"x": [33, 65], "w": [4, 37, 65]}),
    also=["grouped_gemm"],
    in_parts=True,
)
def grouped_matmul(x: Tensor, w: Tensor, ends: Tensor, *place: Tensor) -> Tensor:
    """x w[e]^T for the rows of x from offsets[e] up to offsets[e + 1]. An expert may have none."""
    owners = np.searchsorted(true_values(ends)[1:-1], place[0].ravel(), "right")
    groups = zip(*np.unique(owners, return_index=True, return_counts=True), strict=True)
    return np.concatenate([long_product(x[first : first + count], w[expert].T) for expert, first, count in groups])
