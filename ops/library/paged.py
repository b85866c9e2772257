"""Attention on a paged cache of keys and values, and writing to one.

A cache is [pages, page size, heads, D], and row b of block_table lists the pages of sequence b, in which pages may
repeat. Shared heads, window, softcap and lse are as in varlen_attention_with_lse.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ops.attrs import Count
from ops.axes import Rule, axes, filled, require
from ops.bounds.direct import true_values
from ops.declare import op, sample
from ops.domains import Input, finite, lengths
from ops.dtypes import FLOAT8, FLOATS, Array, Tensor
from ops.library.attention import Scale
from ops.library.serving import (
    ORDINARY_BLOCK,
    WITH_LSE,
    EmptyLse,
    Scoring,
    Softcap,
    Window,
    attended_sequence,
    check_heads,
    marking_empty,
)


def _decode(
    q: Tensor, k_cache: Tensor, v_cache: Tensor, block_table: Tensor, seq_lens: Tensor, scoring: Scoring
) -> tuple[Tensor, Tensor]:
    def of_sequence(query: Tensor, pages: Array, length: int) -> Sequence[Tensor]:
        page, slot = np.divmod(np.arange(length), k_cache.shape[1])
        k, v = (cache[pages[page], slot] for cache in (k_cache, v_cache))
        return attended_sequence(query[None], k, v, np.array([length - 1]), scoring)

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
        return elements if elements > ORDINARY_BLOCK else 0

    return axes(check=check_all, temporary=gathered, q="b _h D", block_table="b _m", seq_lens="b", **tensors)


_PAGED = {"k_cache": "_p _s _g D", "v_cache": "_p _s _g D", "out": "b _h D"}
_PAGED_SAMPLE = sample({"q": [3, 4, 16], "k_cache": [9, 8, 2, 16], "block_table": [3, 4]})


@op(
    _paged_inputs("k_cache", "v_cache"),
    layout=_paged_layout(check_heads, **_PAGED),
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
    return _decode(q, k_cache, v_cache, block_table, seq_lens, Scoring(scale, window, softcap))[0]


@op(
    _paged_inputs("k_cache", "v_cache"),
    WITH_LSE,
    layout=_paged_layout(check_heads, **_PAGED, lse="b _h"),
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
    out, lse = _decode(q, k_cache, v_cache, block_table, seq_lens, Scoring(scale, window, softcap))
    return out, marking_empty(lse, empty_lse)


def _check_latent(known: Any) -> None:
    require(known.head_dim_v <= known.D, "attrs.head_dim_v", f"expected at most D, {known.D}, got {known.head_dim_v}")


def _mla(q: Tensor, cache: Tensor, table: Tensor, seq_lens: Tensor, width: int, scale: float | None) -> Any:
    return _decode(q, cache[:, :, None], cache[:, :, None, :width], table, seq_lens, Scoring(scale))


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
    WITH_LSE,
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
    return out, marking_empty(lse, empty_lse)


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
