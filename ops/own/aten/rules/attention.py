"""`scaled_dot_product_attention`, and its gradients."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ops.bounds import Bounded, composed, either
from ops.dtypes import Array, Tensor
from ops.library.attention import attention, masked_attention, scale_of, scaled_product
from ops.own.aten.faults import random_op
from ops.own.aten.rules.reductions import safe_softmax
from ops.own.aten.rules.table import is_special, rule, unknown_where, values_of
from ops.stitching import stitched

SCORES_AT_ONCE = 1 << 17


def _triangle(queries: int, keys: int, cut: slice = slice(None)) -> Array:
    return np.arange(keys) <= np.arange(queries)[cut, None]


def _scores(q: Tensor, k: Tensor, allowed: Array | None, mask: Tensor, scale: float) -> Tensor:
    scores = scaled_product(q, k, scale)
    scores = scores if mask is None else scores + mask
    return scores if allowed is None else np.where(allowed, scores, -np.inf)


def _only_hides(mask: Tensor) -> bool:
    """As one that PyTorch has made of bools does."""
    values = values_of(mask)
    return (not isinstance(mask, Bounded) or mask.is_exact) and bool(((values == 0) | (values == -np.inf)).all())


def _for_each_head(q: Tensor, shared: Sequence[Tensor]) -> list[Tensor]:
    return [each if each.shape[1] == q.shape[1] else np.repeat(each, q.shape[1] // each.shape[1], 1) for each in shared]


@rule("_scaled_dot_product_flash_attention_for_cpu")
def _attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout: float = 0,
    causal: bool = False,
    *,
    attn_mask: Tensor = None,
    scale: float | None = None,
) -> tuple[Any, ...]:
    if dropout:
        raise random_op("attention with dropout")
    k, v = _for_each_head(q, (k, v))
    (batch, heads, length, _), keys = q.shape, k.shape[2]
    scale = scale_of(q, scale)
    mask: Tensor = None if attn_mask is None else np.broadcast_to(attn_mask, (*attn_mask.shape[:-2], length, keys))
    is_bias = attn_mask is not None and not _only_hides(attn_mask)

    def of_queries(cut: slice) -> list[Tensor]:
        rows, allowed = q[:, :, cut], _triangle(length, keys, cut) if causal else None
        if is_bias:
            return [safe_softmax(_scores(rows, k, allowed, mask[..., cut, :], scale), -1) @ v]
        if mask is not None:
            allowed = (values_of(mask)[..., cut, :] == 0) & (True if allowed is None else allowed)
        if allowed is None:
            return [attention.reference(rows, k, v, scale=scale)]
        return [masked_attention.reference(rows, k, v, allowed, scale=scale)]

    def logsumexp() -> Tensor:
        return composed.logsumexp(_scores(q, k, _triangle(length, keys) if causal else None, mask, scale), -1)

    (out,) = stitched(of_queries, length, axis=2, each=batch * heads * keys, least=max(k.size, SCORES_AT_ONCE))
    # A kernel may skip a masked value or multiply it by 0, and may take a row without a finite score for a masked one.
    spoiled = is_special(q, -1) | is_special(k, (-2, -1)) | is_special(v, -2)
    return unknown_where(out, spoiled), logsumexp


@rule("_scaled_dot_product_flash_attention_for_cpu_backward")
def _attention_backward(
    dy: Tensor, q: Tensor, k: Tensor, v: Tensor, out: Tensor, *rest: Any, attn_mask: Tensor = None, scale: Any = None
) -> tuple[Tensor, ...]:
    (_, _, causal), groups = rest, k.shape[1]
    scale, (k, v) = scale_of(q, scale), _for_each_head(q, (k, v))
    allowed = _triangle(q.shape[2], k.shape[2]) if causal else None
    weights, dweights = safe_softmax(_scores(q, k, allowed, attn_mask, scale), -1), dy @ v.mT
    # Flash attention takes this sum over the output's elements in place of the keys.
    mean = either((weights * dweights).sum(-1, keepdims=True), (out * dy).sum(-1, keepdims=True))
    dscores = weights * (dweights - mean) * scale

    def for_group(each: Tensor) -> Tensor:
        return each if groups == q.shape[1] else each.reshape(len(each), groups, -1, *each.shape[2:]).sum(2)

    return dscores @ k, for_group(dscores.mT @ q), for_group(weights.mT @ dy)
