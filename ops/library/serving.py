"""Attention over a batch of sequences, as serving engines lay it out: tokens, then heads, then D.

Each run of neighbouring query heads shares one head of k and v. A cache is [pages, page size, heads, D], and row b of
block_table lists the pages of sequence b, in which pages may repeat. With a window, a query sees keys less than that
many places away. With softcap, a scaled score s becomes softcap tanh(s / softcap). A query that sees no key gives 0.

lse is the natural logarithm of the sum of exp(score). Where there is no key it is empty_lse: -Inf, or +Inf as in
FlashAttention 2.
"""

from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from ops.attrs import Count, Positive
from ops.axes import Rule, axes, filled, quotient, require
from ops.bounds.direct import true_values, unspecified
from ops.declare import Output, op, sample, typed
from ops.domains import Drawing, Input, Structure, finite, lengths, offsets
from ops.dtypes import FLOAT8, FLOATS, Array, Tensor
from ops.library.attention import Scale, attended
from ops.stitching import stitched

Window = Annotated[Count | None, Field(description="an integer, 1 or more, or null for all keys")]
Softcap = Annotated[Positive | None, Field(description="a number above 0, or null for none")]
EmptyLse = Literal["-inf", "inf"]

_ORDINARY_BLOCK = 1 << 18
_WITH_LSE: list[str | Output] = ["out", typed("float32", "lse")]


class _Scoring(NamedTuple):
    scale: float | None
    window: int | None = None
    softcap: float | None = None
    causal: bool = True


def _attend(q: Tensor, k: Tensor, v: Tensor, places: Array, scoring: _Scoring) -> tuple[Tensor, Tensor]:
    """out [L, H, D] and lse [L, H] for one sequence. `places` are those of its queries among its keys."""
    (length, heads, depth), (keys, groups, width) = q.shape, v.shape
    if not keys:
        return np.zeros_like(q, shape=(length, heads, width)), np.full_like(q, -np.inf, shape=(length, heads))
    behind = places[:, None] - np.arange(keys)
    allowed = ((behind >= 0) | (not scoring.causal)) & (np.abs(behind) < (scoring.window or np.inf))
    # The heads of a group are stacked, as the rows of one product.
    rows = q.reshape(length, groups, -1, depth).swapaxes(0, 1).reshape(groups, -1, depth)
    mask = None if allowed.all() else np.repeat(allowed, heads // groups, 0)
    out, peak, total = attended(rows, k.swapaxes(0, 1), v.swapaxes(0, 1), scoring.scale, mask, scoring.softcap)
    out, lse = (each.reshape(groups, length, -1).swapaxes(0, 1) for each in (out, peak + np.log(total)))
    return out.reshape(length, heads, width), lse.reshape(length, heads)


def _marking_empty(lse: Tensor, empty_lse: str) -> Tensor:
    return lse if empty_lse == "-inf" else np.where(true_values(lse) == -np.inf, np.inf, lse)


def _check_heads(known: Any) -> None:
    filled("_h", "_g", "D")(known)
    quotient(known._h, known._g, "the heads of q", "shapes.q")


def _varlen(
    q: Tensor, k: Tensor, v: Tensor, cu_q: Tensor, cu_k: Tensor, tokens: Array, scoring: _Scoring
) -> tuple[Tensor, Tensor]:
    """q holds only the `tokens`. A sequence's last query stands at its last key."""
    q_ends, k_ends, tokens = true_values(cu_q), true_values(cu_k), tokens.ravel()
    sequences = np.searchsorted(q_ends[1:-1], tokens, "right")

    def of_sequence(at: int, start: int, count: int) -> Any:
        keys = slice(k_ends[at], k_ends[at + 1])
        queries, its_k, its_v = q[start : start + count], k[keys], v[keys]
        places = tokens[start : start + count] - q_ends[at + 1] + len(its_k)

        def some(cut: slice) -> tuple[Tensor, Tensor]:
            return _attend(queries[cut], its_k, its_v, places[cut], scoring)

        return stitched(some, count, axis=0, each=q.shape[1] * len(its_k), least=its_k.size)

    outs, lses = zip(*map(of_sequence, *np.unique(sequences, return_index=True, return_counts=True)), strict=True)
    return np.concatenate(outs), np.concatenate(lses).T


def _varlen_layout(**more: Any) -> Rule:
    def check(known: Any) -> None:
        _check_heads(known)
        filled("t")(known)

    def scores_of_a_query(known: Any) -> int:
        scores = int(known._h * known._s)
        return scores if scores > max(_ORDINARY_BLOCK, known._s * known._g * known.D) else 0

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
    return _varlen(q, k, v, cu_q, cu_k, place[0], _Scoring(scale, window, softcap, causal))[0]


@op(_VARLEN, _WITH_LSE, layout=_varlen_layout(**_BOTH_OFFSETS, lse="_h t"), positions=True, example=_VARLEN_SAMPLE)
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
    out, lse = _varlen(q, k, v, cu_q, cu_k, place[0], _Scoring(scale, window, softcap, causal))
    return out, _marking_empty(lse, empty_lse)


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
    return _varlen(q, k, v, cu, cu, place[0], _Scoring(scale, window, softcap, causal))[0]


def _decode(
    q: Tensor, k_cache: Tensor, v_cache: Tensor, block_table: Tensor, seq_lens: Tensor, scoring: _Scoring
) -> tuple[Tensor, Tensor]:
    def of_sequence(query: Tensor, pages: Array, length: int) -> tuple[Tensor, Tensor]:
        page, slot = np.divmod(np.arange(length), k_cache.shape[1])
        k, v = (cache[pages[page], slot] for cache in (k_cache, v_cache))
        return _attend(query[None], k, v, np.array([length - 1]), scoring)

    outs, lses = zip(*map(of_sequence, q, true_values(block_table), true_values(seq_lens)), strict=True)
    return np.concatenate(outs), np.concatenate(lses)


def _paged_inputs(*caches: str) -> list[Input]:
    return [
        *finite("q"),
        *(Input(name, finite=True, stale=True) for name in caches),
        Input("block_table", below=(caches[0], 0), dtype="int32"),
        lengths("seq_lens", (("block_table", 1), (caches[0], 1))),
    ]


def _paged_layout(check: Callable[[Any], None], **tensors: Any) -> Rule:
    def check_all(known: Any) -> None:
        filled("b", "_p", "_s", "_m", "_h", "D")(known)
        check(known)

    def gathered(known: Any) -> int:
        """One sequence's keys and scores."""
        elements = int(known._m * known._s * (getattr(known, "_g", 1) * known.D + known._h))
        return elements if elements > _ORDINARY_BLOCK else 0

    return axes(check=check_all, temporary=gathered, q="b _h D", block_table="b _m", seq_lens="b", **tensors)


_PAGED = {"k_cache": "_p _s _g D", "v_cache": "_p _s _g D", "out": "b _h D"}
_PAGED_SAMPLE = sample({"q": [3, 4, 16], "k_cache": [9, 8, 2, 16], "block_table": [3, 4]})


@op(
    _paged_inputs("k_cache", "v_cache"),
    layout=_paged_layout(_check_heads, **_PAGED),
    example=_PAGED_SAMPLE,
    also=["paged_decode"],
    in_parts=True,
)
def paged_attention(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    *,
    window: Window = None,
    softcap: Softcap = None,
    scale: Scale = None,
) -> Tensor:
    """One query for each sequence, which stands at the last of its seq_lens keys."""
    return _decode(q, k_cache, v_cache, block_table, seq_lens, _Scoring(scale, window, softcap))[0]


@op(
    _paged_inputs("k_cache", "v_cache"),
    _WITH_LSE,
    layout=_paged_layout(_check_heads, **_PAGED, lse="b _h"),
    example=_PAGED_SAMPLE,
    in_parts=True,
)
def paged_attention_with_lse(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    *,
    window: Window = None,
    softcap: Softcap = None,
    scale: Scale = None,
    empty_lse: EmptyLse = "-inf",
) -> tuple[Tensor, Tensor]:
    """paged_attention, and lse [batch, heads]."""
    out, lse = _decode(q, k_cache, v_cache, block_table, seq_lens, _Scoring(scale, window, softcap))
    return out, _marking_empty(lse, empty_lse)


def _check_latent(known: Any) -> None:
    require(known.head_dim_v <= known.D, "attrs.head_dim_v", f"expected at most D, {known.D}, got {known.head_dim_v}")


def _mla(q: Tensor, cache: Tensor, table: Tensor, seq_lens: Tensor, width: int, scale: float | None) -> Any:
    return _decode(q, cache[:, :, None], cache[:, :, None, :width], table, seq_lens, _Scoring(scale))


_LATENT = {"kv_cache": "_p _s D", "out": "b _h _v", "_v": lambda known: known.head_dim_v}
_LATENT_SAMPLE = sample({"q": [3, 4, 24], "kv_cache": [9, 8, 24], "block_table": [3, 4]}, head_dim_v=16)


@op(_paged_inputs("kv_cache"), layout=_paged_layout(_check_latent, **_LATENT), example=_LATENT_SAMPLE, in_parts=True)
def mla_decode(
    q: Tensor, kv_cache: Tensor, block_table: Tensor, seq_lens: Tensor, *, head_dim_v: Count = 512, scale: Scale = None
) -> Tensor:
    """paged_attention in which all heads share one latent row for each token. The whole row is the key, with its rotary
    part last, and its first head_dim_v elements are the value."""
    return _mla(q, kv_cache, block_table, seq_lens, head_dim_v, scale)[0]


@op(
    _paged_inputs("kv_cache"),
    _WITH_LSE,
    layout=_paged_layout(_check_latent, **_LATENT, lse="b _h"),
    example=_LATENT_SAMPLE,
    in_parts=True,
)
def mla_decode_with_lse(
    q: Tensor,
    kv_cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    *,
    head_dim_v: Count = 512,
    scale: Scale = None,
    empty_lse: EmptyLse = "-inf",
) -> tuple[Tensor, Tensor]:
    """mla_decode, and lse [batch, heads]."""
    out, lse = _mla(q, kv_cache, block_table, seq_lens, head_dim_v, scale)
    return out, _marking_empty(lse, empty_lse)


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


def _written(cache: Tensor, rows: Tensor, slots: Array) -> Tensor:
    flat = cache.reshape(cache.shape[0] * cache.shape[1], *cache.shape[2:]).copy()
    flat[slots[slots >= 0]] = rows[slots >= 0]
    return flat.reshape(cache.shape)


@op(
    [
        "key",
        "value",
        "key_cache",
        "value_cache",
        Input("slot_mapping", below=(("key_cache", 0), ("key_cache", 1)), also=(-1,), distinct=True, dtype="int64"),
    ],
    ["key_cache_out", "value_cache_out"],
    dtypes=FLOATS + FLOAT8,
    layout=axes(
        key="_t h d",
        value="_t h d",
        key_cache="_p _s h d",
        value_cache="_p _s h d",
        key_cache_out="_p _s h d",
        value_cache_out="_p _s h d",
        slot_mapping="_t",
    ),
    example=sample({"key": [11, 2, 16], "key_cache": [5, 8, 2, 16]}),
    also=["reshape_and_cache_flash"],
)
def kv_cache_write(key: Tensor, value: Tensor, key_cache: Tensor, value_cache: Tensor, slots: Tensor) -> Any:
    """Both caches, with each token's row stored at its slot: page x page size + place. A token whose slot is -1 is
    skipped. A kernel that writes into the caches says so in kernel.inplace."""
    return _written(key_cache, key, true_values(slots)), _written(value_cache, value, true_values(slots))
