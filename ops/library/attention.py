"""Attention and rotary embedding. q is [batch, heads, L, D]; k and v are [batch, heads, S, D].

Inputs are finite: a kernel may skip a masked value or multiply it by 0, which differ only at NaN and Inf.
"""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ops.attrs import Count, Number
from ops.axes import axes, filled, quotient
from ops.bounds import Bounded, either
from ops.bounds.direct import true_values
from ops.bounds.products import Columns, banded_product
from ops.bounds.sums import banded_sum
from ops.declare import op, sample
from ops.domains import finite, mask, within
from ops.dtypes import Array, Tensor
from ops.stitching import stitched

Scale = Annotated[Number | None, Field(description="a finite number, or null for 1 / sqrt(D)")]

_MOST_SCORE_ERROR = 4
_LOGSUMEXP_ROUNDINGS = 4
_QUERIES_AT_ONCE = 256  # in a sliding window
_QKV = finite("q", "k", "v")
_SAMPLE = sample({"q": [2, 2, 13, 16], "k": [2, 2, 19, 16]})
_HEADS: dict[str, Any] = {
    "q": "b h l D",
    "k": "b h _s D",
    "v": "b h _s D",
    "out": "b h l D",
    "_scores": "b h l _s",
    "check": filled("D", "_s"),
}
_WINDOWED: dict[str, Any] = _HEADS | {
    "_scores": "b h l _w",
    "_w": lambda known: min(known._s, known.window + _QUERIES_AT_ONCE),
}


def scale_of(q: Tensor, scale: float | None) -> float:
    return 1 / math.sqrt(q.shape[-1]) if scale is None else scale


def scaled_product(q: Tensor, k: Tensor, scale: float | None) -> Tensor:
    # Kernels scale either q or the product. Scaling q has the wider bound, which covers both.
    return (q * scale_of(q, scale)) @ k.mT


def _scores(q: Tensor, k: Tensor, scale: float | None, softcap: float | None = None) -> Tensor:
    scores = scaled_product(q, k, scale)
    return softcap * np.tanh(scores / softcap) if softcap else scores


def _as_constant(tensor: Tensor) -> Tensor:
    return Bounded(tensor.value, None, tensor.arithmetic) if isinstance(tensor, Bounded) else tensor


def _masked(tensor: Tensor, allowed: Tensor, fill: float) -> Tensor:
    return tensor if allowed is None else np.where(allowed, tensor, fill)


def _exponentials(scores: Tensor, allowed: Tensor, peak: Tensor) -> Tensor:
    return _masked(np.exp(_masked(scores - peak, allowed, 0)), allowed, 0)


def _softmax_parts(scores: Tensor, allowed: Tensor, keys: int) -> tuple[Tensor, Tensor, Tensor]:
    """The exponentials, and each row's peak and sum. Any shift of a row cancels, so the peak has no error."""
    peak = _masked(_as_constant(scores), allowed, -np.inf).max(-1, keepdims=True)
    exponentials = _exponentials(scores, allowed, peak)
    return exponentials, peak, np.where(peak == -np.inf, 1, banded_sum(exponentials, keys))


def _weights(exponentials: Tensor, total: Tensor) -> tuple[Tensor, Tensor]:
    """The softmax as a numerator, and a divisor of 1 for each row that carries the error of the row's sum.

    An error that a row shares scales the output alone. Counting it in every weight would make the bound of a long row
    as wide as its result.
    """
    return exponentials / _as_constant(total), total / _as_constant(total)


def _among_values(out: Tensor, v: Columns, scores: Tensor, peak: Tensor, allowed: Tensor) -> Tensor:
    """However the weights err, their mean of v lies within the range of v, unless an exponential overflows."""
    if not isinstance(out, Bounded) or out.error is None or not out.size:
        return out
    step, keys, (low, high) = out.arithmetic.step, v.matrix.shape[-2], v.limits
    roundoff = max(step.roundoff, out.arithmetic.factor.roundoff if out.arithmetic.factor else 0)
    slack = 4 * roundoff + keys * (2 * out.arithmetic.accumulator.roundoff + step.underflow)
    # Weights that are taken as exp(score - logsumexp), as where splits are merged, all share in its roundings.
    shared = np.expm1(_LOGSUMEXP_ROUNDINGS * out.arithmetic.accumulator.roundoff * np.abs(true_values(peak)))
    reach = np.maximum(high - out.value, out.value - low) + keys * step.underflow
    reach += (slack + shared) * np.maximum(high, -low)
    wild = (scores.margin >= _MOST_SCORE_ERROR) & (True if allowed is None else true_values(allowed))
    holds = ~wild.any(-1, keepdims=True) & (slack < 1 / 8)
    holds = holds & (keys * np.maximum(high, -low) < out.arithmetic.accumulator.largest)
    return Bounded(out.value, np.where(holds, np.fmin(out.error, reach), out.error), out.arithmetic)


def _seen(allowed: Tensor, keys: int) -> slice:
    """From the first key that any query sees to the last."""
    if allowed is None:
        return slice(0, keys)
    seen = np.flatnonzero(true_values(allowed).any(tuple(range(allowed.ndim - 1))))
    return slice(seen[0], seen[-1] + 1) if seen.size else slice(0, 1)


def within_reach(places: Array, keys: int, behind: int, ahead: int) -> tuple[slice, Array]:
    """For queries at these places, which each see so many keys on either side: the keys that any of them sees, or else
    one, and the mask over those."""
    first = int(np.clip(places.min(initial=keys + behind) - behind, 0, keys - 1))
    seen = slice(first, int(np.clip(places.max(initial=first - ahead) + ahead + 1, first + 1, keys)))
    near = np.arange(seen.start, seen.stop)
    return seen, (near >= places - behind) & (near <= places + ahead)


def attended(q: Tensor, k: Tensor, v: Tensor, scale: float | None, allowed: Tensor = None) -> Tensor:
    """softmax(scores) v."""
    seen = _seen(allowed, k.shape[-2])
    return attended_over(seen, q, k, Columns(v), scale, None if allowed is None else allowed[..., seen].copy())[0]


def attended_over(
    seen: slice, q: Tensor, k: Tensor, v: Columns, scale: float | None, allowed: Tensor, softcap: float | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """As `attended`, with a mask over the keys that are `seen`. All others are masked.

    Also gives each row's peak and sum of exponentials. A row with no key has 0, -Inf and 1.
    """
    scores = _scores(q, k[..., seen, :], scale, softcap)
    exponentials, peak, total = _softmax_parts(scores, allowed, v.matrix.shape[-2])
    weights, divisor = _weights(exponentials, total)
    out = banded_product(weights, v, seen, 0 / _as_constant(total)) / divisor
    return _among_values(out, v, scores, peak, allowed), peak, total


@op(_QKV, layout=axes(**_HEADS), example=_SAMPLE, also=["scaled_dot_product_attention"])
def attention(q: Tensor, k: Tensor, v: Tensor, *, scale: Scale = None) -> Tensor:
    """softmax(scale q k^T) v."""
    return attended(q, k, v, scale)


@op(_QKV, layout=axes(**_HEADS), positions=(2,), example=_SAMPLE)
def causal_attention(q: Tensor, k: Tensor, v: Tensor, *place: Tensor, scale: Scale = None) -> Tensor:
    """attention in which query i sees keys 0 to i. Where L and S differ, the mask is aligned at the top left."""
    return attended(q, k, v, scale, np.arange(k.shape[2]) <= place[2])


@op(
    _QKV,
    layout=axes(**_WINDOWED),
    positions=(2,),
    example=_SAMPLE | {"attrs": {"window": 5}},
    in_parts=True,
)
def sliding_window_attention(
    q: Tensor, k: Tensor, v: Tensor, *place: Tensor, window: Count, scale: Scale = None
) -> Tensor:
    """attention in which query i sees keys i - window + 1 to i. A query that sees none gives 0."""
    values, keys = Columns(v), k.shape[2]

    def of_queries(cut: slice) -> list[Tensor]:
        seen, allowed = within_reach(place[2][..., cut, :], keys, window - 1, 0)
        return [attended_over(seen, q[:, :, cut], k, values, scale, allowed)[0]]

    each = q.shape[0] * q.shape[1] * min(keys, window + _QUERIES_AT_ONCE)
    return stitched(of_queries, q.shape[2], axis=2, each=each, least=each * _QUERIES_AT_ONCE)[0]


@op([*_QKV, mask("mask")], layout=axes(**_HEADS, mask="b 1 l S", S=lambda s: s._s), example=_SAMPLE)
def masked_attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor, *, scale: Scale = None) -> Tensor:
    """attention over the keys where mask [batch, 1, L, S] is true. A fully masked row gives 0."""
    return attended(q, k, v, scale, mask)


def _group_scores(known: Any) -> int:
    """One query's scores in all heads of a group. Up to an ordinary block's size, they need no smaller blocks."""
    scores = int(known._h // max(known._g, 1) * known._s)
    return scores if scores > 1 << 18 else 0


def _check_groups(known: Any) -> None:
    filled("D", "_s")(known)
    quotient(known._h, known._g, "the heads of q", "shapes.q")


@op(
    _QKV,
    layout=axes(
        check=_check_groups,
        temporary=_group_scores,
        q="b _h l D",
        k="b _g _s D",
        v="b _g _s D",
        out="b _h l D",
        _scores="b l _s",
    ),
    positions=(2,),
    example=sample({"q": [2, 6, 13, 16], "k": [2, 2, 19, 16]}),
)
def grouped_query_attention(
    q: Tensor, k: Tensor, v: Tensor, *place: Tensor, causal: bool = False, scale: Scale = None
) -> Tensor:
    """attention in which each run of neighbouring query heads shares one head of k and v. causal is as in
    causal_attention."""
    (batch, heads, length, depth), (_, groups, keys, _) = q.shape, k.shape
    # The heads of a group are stacked, as the rows of one product.
    rows = q.reshape(batch, groups, heads // groups * length, depth)
    allowed = np.tile(np.arange(keys) <= place[2], (heads // groups, 1)) if causal else None

    def some_groups(cut: slice) -> list[Tensor]:
        return [attended(rows[:, cut], k[:, cut], v[:, cut], scale, allowed)]

    return stitched(some_groups, groups, axis=1, each=batch * rows.shape[2] * keys)[0].reshape(q.shape)


@op(
    finite("q", "k", "v", "dy"),
    ["dq", "dk", "dv"],
    layout=axes(
        check=filled("D", "_s"),
        q="b h _l D",
        k="b h _s D",
        v="b h _s D",
        dy="b h _l D",
        dq="b h _l D",
        dk="b h _s D",
        dv="b h _s D",
        _scores="b h _l _s",
    ),
    example=sample({"q": [4, 3, 5, 4], "k": [4, 3, 7, 4]}),
)
def attention_grad(
    q: Tensor, k: Tensor, v: Tensor, dy: Tensor, *, causal: bool = False, scale: Scale = None
) -> tuple[Tensor, ...]:
    """The gradients of attention, or of causal_attention."""
    (batch, heads, length, _), keys = q.shape, k.shape[2]

    def allowed(rows: slice, columns: slice) -> Tensor:
        return np.arange(keys)[columns] <= np.arange(length)[rows, None] if causal else None

    def of_queries(cut: slice) -> tuple[Tensor, ...]:
        exponentials, peak, total = _softmax_parts(_scores(q[:, :, cut], k, scale), allowed(cut, slice(None)), keys)
        weights, dweights = np.divide(*_weights(exponentials, total)), dy[:, :, cut] @ v.mT
        # Flash attention takes this sum over the output's elements in place of the keys.
        of_output = ((weights @ v) * dy[:, :, cut]).sum(-1, keepdims=True)
        mean = either((weights * dweights).sum(-1, keepdims=True), of_output)
        return (weights * (dweights - mean) * scale_of(q, scale)) @ k, peak, total, mean

    def of_keys(cut: slice) -> tuple[Tensor, ...]:
        exponentials = _exponentials(_scores(q, k[:, :, cut], scale), allowed(slice(None), cut), peak)
        weights = np.divide(*_weights(exponentials, total))
        dscores = weights * (dy @ v[:, :, cut].mT - mean) * scale_of(q, scale)
        return dscores.mT @ q, weights.mT @ dy

    # The weights are found twice, so that memory never holds all L x S of them. Products of other shapes round
    # otherwise, which spoils what should cancel: a bound allows for that, and a tolerance would not.
    least = max(q.size, k.size) if isinstance(q, Bounded) else batch * heads * length * keys
    dq, peak, total, mean = stitched(of_queries, length, axis=2, each=batch * heads * keys, least=least)
    return dq, *stitched(of_keys, keys, axis=2, each=batch * heads * length, least=least)


@op(
    ["x", within("cos", -1, 1, finite=True), within("sin", -1, 1, finite=True)],
    layout=axes(x="b h l _d", cos="l _p", sin="l _p", out="b h l _d", _p=lambda s: quotient(s._d, 2, "the last axis")),
    example=sample([2, 3, 13, 16]),
    also=["rope"],
)
def rotary_embedding(x: Tensor, cos: Tensor, sin: Tensor, *, interleaved: bool = False) -> Tensor:
    """Turns each pair (a, b) of x [batch, heads, L, D] into (a cos - b sin, a sin + b cos), with tables [L, D / 2].
    Element i pairs with i + D / 2, or with its neighbour if interleaved."""
    return turned(x, cos, sin, interleaved)


def turned(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    a, b = (x[..., 0::2], x[..., 1::2]) if interleaved else np.split(x, 2, -1)
    return np.stack([a * cos - b * sin, a * sin + b * cos], -1 if interleaved else -2).reshape(x.shape)
