"""Filters before sampling. Each row of logits keeps its likeliest tokens as they are, and the others become -Inf.

Tokens that equal the last one kept may be kept or not. So may those on which a rounding of the probabilities decides.
"""

from typing import Any

import numpy as np

from ops.answers import Answer
from ops.axes import Rule, axes, filled
from ops.bounds import composed
from ops.bounds.direct import true_values
from ops.bounds.ordering import stable_order
from ops.declare import Output, op
from ops.domains import finite, lengths, within
from ops.dtypes import Array, Tensor

_K = lengths("k", ("logits", -1), low=1)
_P = within("p", 2.0**-10, 1, finite=True, dtype="float32")


def _kth_largest(logits: Array, k: Tensor) -> Array:
    return np.take_along_axis(np.sort(logits, -1), -true_values(k)[..., None], -1)


def _top_k(logits: Tensor, k: Tensor) -> Tensor:
    return np.where(true_values(logits) >= _kth_largest(true_values(logits), k), logits, -np.inf)


def _top_p(logits: Tensor, p: Tensor) -> Tensor:
    order = stable_order(-true_values(logits))
    sums = np.cumsum(np.take_along_axis(composed.softmax(logits, -1), order, -1), -1)
    kept = np.ones(logits.shape, bool)
    np.put_along_axis(kept, order[..., 1:], true_values(sums)[..., :-1] < true_values(p)[..., None], -1)
    return np.where(kept, logits, -np.inf)


def _is_nucleus(logits: Tensor, kept: Array, pool: Array, spare: Array, p: Array) -> Array:
    """Whether the kept tokens reach p of the pool's mass, and no fewer would. `spare` of the pool's last tokens are
    ties that the kernel may have left out of that mass."""
    terms: Tensor = np.where(pool, np.exp(logits - logits.max(-1, keepdims=True)), 0)
    total, step = terms.sum(-1, keepdims=True), terms.arithmetic.step
    low, high = np.maximum(terms.value - terms.margin, 0), terms.value + terms.margin

    def mass(sizes: Array, where: Array) -> Array:
        return np.asarray(np.where(where, sizes, 0).sum(-1, keepdims=True))

    # The sum's own error is in the probabilities and again in their running sum. Then each, and p, is rounded.
    slack = 2 * (total.margin - mass(terms.margin, pool)) / total.value + 3 * step.roundoff
    tied = (1 + 4 * step.roundoff) * np.where(kept, high, np.inf).min(-1, keepdims=True) + step.underflow * total.value
    above_last = low > tied
    left_out = np.maximum(mass(low, ~kept) - spare * np.where(pool, high, np.inf).min(-1, keepdims=True), 0)
    too_few = mass(high, kept) / (mass(high, kept) + left_out) < p - slack
    too_many = mass(low, above_last) / (mass(low, above_last) + mass(high, ~above_last)) > p + slack
    return np.asarray(~too_few & ~too_many & (kept | ~above_last).all(-1, keepdims=True))


def _nearest(answer: Answer) -> Array:
    inputs, logits, got = answer.inputs, true_values(answer.inputs["logits"]), answer.outputs["out"]
    kept = got != -np.inf
    k = true_values(inputs["k"]) if "k" in inputs else np.full(logits.shape[:-1], logits.shape[-1])
    last = _kth_largest(logits, k)
    pool, k = logits >= last, k[..., None]
    right = kept.any(-1, keepdims=True) & (pool | ~kept).all(-1, keepdims=True)
    if "p" in inputs:
        spare = pool.sum(-1, keepdims=True) - k
        right &= _is_nucleus(inputs["logits"], kept, pool, spare, true_values(inputs["p"])[..., None])
    else:
        right &= (kept | (logits <= last)).all(-1, keepdims=True) & (kept.sum(-1, keepdims=True) >= k)
    return np.where(right, np.where(kept, logits, -np.inf), answer.usual)


def _rows(*settings: str) -> Rule:
    one_for_each: dict[str, Any] = dict.fromkeys(settings, "...")
    return axes(check=filled("V"), logits="... V", **one_for_each, out="... V")


_FILTERED = [Output(nearest=_nearest)]


@op([*finite("logits"), _K], _FILTERED, layout=_rows("k"), also=["top_k_mask_logits"])
def top_k_filter(logits: Tensor, k: Tensor) -> Tensor:
    """Keeps the k largest, with a k for each row."""
    return _top_k(logits, k)


@op([*finite("logits"), _P], _FILTERED, layout=_rows("p"), also=["nucleus_filter"])
def top_p_filter(logits: Tensor, p: Tensor) -> Tensor:
    """Keeps the fewest tokens whose softmax adds up to p or more, with a p for each row."""
    return _top_p(logits, p)


@op([*finite("logits"), _K, _P], _FILTERED, layout=_rows("k", "p"), also=["apply_top_k_top_p"])
def top_k_top_p_filter(logits: Tensor, k: Tensor, p: Tensor) -> Tensor:
    """top_k_filter, and then top_p_filter on the softmax of what is left."""
    return _top_p(_top_k(logits, k), p)
