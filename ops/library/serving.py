"""Attention over a batch of sequences, as serving engines lay it out: tokens, then heads, then D.

Each run of neighbouring query heads shares one head of k and v. With a window, a query sees keys less than that many
places away. With softcap, a scaled score s becomes softcap tanh(s / softcap). A query that sees no key gives 0.

lse is the natural logarithm of the sum of exp(score). Where there is no key it is empty_lse: -Inf, or +Inf as in
FlashAttention 2.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from ops.attrs import Count, Positive
from ops.axes import Rule, axes, filled, quotient
from ops.bounds.direct import true_values, unspecified
from ops.bounds.products import Columns
from ops.declare import Output, op, sample, typed
from ops.domains import Drawing, Input, Structure, finite, offsets
from ops.dtypes import Array, Tensor
from ops.library.attention import Scale, attended_over, within_reach
from ops.stitching import stitched

Window = Annotated[Count | None, Field(description="an integer, 1 or more, or null for all keys")]
Softcap = Annotated[Positive | None, Field(description="a number above 0, or null for none")]
EmptyLse = Literal["-inf", "inf"]

ORDINARY_BLOCK = 1 << 18
WITH_LSE: list[str | Output] = ["out", typed("float32", "lse")]


class Scoring(NamedTuple):
    scale: float | None
    window: int | None = None
    softcap: float | None = None
    causal: bool = True


def attended_sequence(q: Tensor, k: Tensor, v: Tensor, places: Array, scoring: Scoring) -> Sequence[Tensor]:
    """out [L, H, D] and lse [L, H] for one sequence. `places` are those of its queries among its keys."""
    (length, heads, depth), (keys, groups, width) = q.shape, v.shape
    if not keys:
        return np.zeros_like(q, shape=(length, heads, width)), np.full_like(q, -np.inf, shape=(length, heads))
    k, values = k.swapaxes(0, 1), Columns(v.swapaxes(0, 1))
    reach = scoring.window - 1 if scoring.window else keys + int(np.abs(places).max())

    def of_queries(cut: slice) -> list[Tensor]:
        seen, allowed = within_reach(places[cut, None], keys, reach, 0 if scoring.causal else reach)
        count = len(allowed)
        mask = None if allowed.sum() == count * keys else np.repeat(allowed, heads // groups, 0)
        # The heads of a group are stacked, as the rows of one product.
        rows = q[cut].reshape(count, groups, -1, depth).swapaxes(0, 1).reshape(groups, -1, depth)
        out, peak, total = attended_over(seen, rows, k, values, scoring.scale, mask, scoring.softcap)
        out, lse = (each.reshape(groups, count, -1).swapaxes(0, 1) for each in (out, peak + np.log(total)))
        return [out.reshape(count, heads, width), lse.reshape(count, heads)]

    return stitched(of_queries, length, axis=0, each=heads * keys, least=k.size)


def marking_empty(lse: Tensor, empty_lse: str) -> Tensor:
    return lse if empty_lse == "-inf" else np.where(true_values(lse) == -np.inf, np.inf, lse)


def check_heads(known: Any) -> None:
    filled("_h", "_g", "D")(known)
    quotient(known._h, known._g, "the heads of q", "shapes.q")


def _varlen(
    q: Tensor, k: Tensor, v: Tensor, cu_q: Tensor, cu_k: Tensor, tokens: Array, scoring: Scoring
) -> tuple[Tensor, Tensor]:
    """q holds only the `tokens`. A sequence's last query stands at its last key."""
    q_ends, k_ends, tokens = true_values(cu_q), true_values(cu_k), tokens.ravel()
    sequences = np.searchsorted(q_ends[1:-1], tokens, "right")

    def of_sequence(at: int, start: int, count: int) -> Any:
        keys = slice(k_ends[at], k_ends[at + 1])
        places = tokens[start : start + count] - q_ends[at + 1] + keys.stop - keys.start
        return attended_sequence(q[start : start + count], k[keys], v[keys], places, scoring)

    outs, lses = zip(*map(of_sequence, *np.unique(sequences, return_index=True, return_counts=True)), strict=True)
    return np.concatenate(outs), np.concatenate(lses).T


def _varlen_layout(**more: Any) -> Rule:
    def check(known: Any) -> None:
        check_heads(known)
        filled("t")(known)

    def scores_of_a_query(known: Any) -> int:
        scores = int(known._h * known._s)
        return scores if scores > max(ORDINARY_BLOCK, known._s * known._g * known.D) else 0

    return axes(check=check, temporary=scores_of_a_query, q="t _h D", k="_s _g D", v="_s _g D", **more, out="t _h D")


_VARLEN = [*finite("q", "k", "v"), offsets("cu_seqlens_q", ("q", 0)), offsets("cu_seqlens_k", ("k", 0))]
_BOTH_OFFSETS = {"cu_seqlens_q": "_b", "cu_seqlens_k": "_b"}
_VARLEN_SAMPLE = sample({"q": [21, 4, 16], "k": [37, 2, 16], "cu_seqlens_q": [4]})


@op(
    _VARLEN,
    layout=_varlen_layout(**_BOTH_OFFSETS),
    positions=True,
    example=_VARLEN_SAMPLE,
    also=["flash_attn_varlen"],
)
def varlen_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_q: Tensor,
    cu_k: Tensor,
    *place: Tensor,
    causal: bool = False,
    window: Window = None,
    softcap: Softcap = None,
    scale: Scale = None,
) -> Tensor:
    """attention within each sequence, whose tokens lie between neighbouring offsets. Where a sequence has fewer or
    more keys than queries, causal and window are aligned at the bottom right."""
    return _varlen(q, k, v, cu_q, cu_k, place[0], Scoring(scale, window, softcap, causal))[0]


@op(_VARLEN, WITH_LSE, layout=_varlen_layout(**_BOTH_OFFSETS, lse="_h t"), positions=True, example=_VARLEN_SAMPLE)
def varlen_attention_with_lse(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_q: Tensor,
    cu_k: Tensor,
    *place: Tensor,
    causal: bool = False,
    window: Window = None,
    softcap: Softcap = None,
    scale: Scale = None,
    empty_lse: EmptyLse = "-inf",
) -> tuple[Tensor, Tensor]:
    """varlen_attention, and lse [heads, tokens]."""
    out, lse = _varlen(q, k, v, cu_q, cu_k, place[0], Scoring(scale, window, softcap, causal))
    return out, marking_empty(lse, empty_lse)


@op(
    [*finite("q", "k", "v"), offsets("cu_seqlens", ("q", 0))],
    layout=_varlen_layout(cu_seqlens="_b", _s=lambda known: known.t),
    positions=True,
    example=sample({"q": [37, 4, 16], "k": [37, 2, 16], "cu_seqlens": [4]}),
    also=["context_attention"],
)
def varlen_self_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu: Tensor,
    *place: Tensor,
    causal: bool = True,
    window: Window = None,
    softcap: Softcap = None,
    scale: Scale = None,
) -> Tensor:
    """varlen_attention in which queries and keys have the same offsets, as in a prefill."""
    return _varlen(q, k, v, cu, cu, place[0], Scoring(scale, window, softcap, causal))[0]


def _empty_some(lse: Array, drawing: Drawing) -> None:
    """The first is empty in both states."""
    if drawing.is_special:
        lse[drawing.below(3, lse.shape) == 0] = lse.flat[0] = float(drawing.attrs["empty_lse"])


_LSE = Structure(
    "finite or empty_lse",
    _empty_some,
    lambda lse, _, attrs: (np.isfinite(lse) | (lse == float(attrs["empty_lse"]))).all(),
)


@op(
    [
        *finite("prefix_output"),
        Input("prefix_lse", finite=True, structure=_LSE, dtype="float32"),
        *finite("suffix_output"),
        Input("suffix_lse", finite=True, structure=_LSE, dtype="float32"),
    ],
    ["output", typed("float32", "output_lse")],
    layout=axes(
        prefix_output="t h _d",
        prefix_lse="h t",
        suffix_output="t h _d",
        suffix_lse="h t",
        output="t h _d",
        output_lse="h t",
    ),
    example=sample([13, 4, 16]),
    also=["merge_state"],
)
def merge_attn_states(
    prefix: Tensor, prefix_lse: Tensor, suffix: Tensor, suffix_lse: Tensor, *, empty_lse: EmptyLse = "-inf"
) -> tuple[Tensor, Tensor]:
    """The attention over two sets of keys together: the mean of both outputs, weighted by exp(lse). Where both are
    empty, any finite output is right, and output_lse is -Inf."""
    first, second = (np.where(each == float(empty_lse), -np.inf, each) for each in (prefix_lse, suffix_lse))
    peak = np.maximum(first, second)
    is_empty = true_values(peak) == -np.inf
    shares = [np.exp(np.where(is_empty, 0, each - peak)) for each in (first, second)]
    total = shares[0] + shares[1]
    out = prefix * (shares[0] / total).T[..., None] + suffix * (shares[1] / total).T[..., None]
    return unspecified(out, is_empty.T[..., None]), peak + np.log(total)
