import itertools

import numpy as np

F = np.float32
LOG2E, LN2, TILE = F(1.4426950408889634), F(0.6931471805599453), 16


def flash(q, k, v, seen, store, fault, scale, softcap):
    """Online softmax in base 2, for q [L, D] and one head's keys."""
    peak, total, out = np.full(len(q), -np.inf, F), np.zeros(len(q), F), np.zeros((len(q), v.shape[1]), F)
    peak[:] = 0 if fault == "running maximum starts at 0" else peak
    for start in range(0, len(k), TILE):
        tile = slice(start, start + TILE)
        scores = q @ k[tile].T * F(scale or q.shape[1] ** -0.5)
        if softcap and fault != "no soft cap":
            scores = F(softcap) * np.tanh(scores / F(softcap))
        scores = np.where(seen[:, tile], scores * LOG2E, -np.inf)
        higher = np.maximum(peak, scores.max(1))
        base = np.where(higher == -np.inf, 0, higher)
        weights, shrink, peak = np.exp2(scores - base[:, None]), np.exp2(peak - base), higher
        total, out = total * shrink + weights.sum(1), out * shrink[:, None] + store(weights) @ v[tile]
    out /= (total if fault == "0 / 0 with no keys" else np.where(total == 0, 1, total))[:, None]
    return out, (peak + np.log2(total)) * (1 if fault == "lse in base 2" else LN2)


def kv_head(head, heads, groups, fault):
    return head % groups if fault == "heads taken in turn" else head // (heads // groups)


def varlen(q, k, v, cu_seqlens_q, cu_seqlens_k, store, fault, causal, window, softcap, scale, **_):
    out, lse = np.empty(q.shape, F), np.empty(q.shape[1::-1], F)
    for (first, last), (low, high) in zip(*map(itertools.pairwise, (cu_seqlens_q, cu_seqlens_k)), strict=True):
        shift = 0 if fault == "mask at the top left" else (high - low) - (last - first)
        behind = np.arange(last - first)[:, None] + shift - np.arange(high - low)
        seen = ((behind >= 0) | (not causal)) & (abs(behind) < (window or np.inf) + (fault == "window one too wide"))
        for head in range(q.shape[1]):
            keys = slice(low, high), kv_head(head, q.shape[1], k.shape[1], fault)
            results = flash(q[first:last, head], k[keys], v[keys], seen, store, fault, scale, softcap)
            out[first:last, head], lse[head, first:last] = results
    return out, lse


def prefill(cu_seqlens, **others):
    return varlen(cu_seqlens_q=cu_seqlens, cu_seqlens_k=cu_seqlens, **others)


def merged(outs, lses, fault=None):
    peak = np.zeros_like(lses[0]) if fault == "no maximum subtracted" else lses.max(0)
    peak = peak if fault == "both empty give NaN" else np.where(peak == -np.inf, 0, peak)
    weights = np.exp2((lses - peak) * (1 if fault == "lse in base 2" else LOG2E))
    total = weights.sum(0)
    return (weights[..., None] * outs).sum(0) / np.where(total == 0, 1, total)[..., None], peak + np.log(total)


def paged(q, k_cache, v_cache, block_table, seq_lens, store, fault, scale, window=None, softcap=None, **_):
    """Split along the keys, two pages at a time."""
    out, lse, size = np.zeros((*q.shape[:2], v_cache.shape[3]), F), np.full(q.shape[:2], -np.inf, F), k_cache.shape[1]
    for row, head in np.ndindex(q.shape[:2]):
        length, group, parts = seq_lens[row], kv_head(head, q.shape[1], k_cache.shape[2], fault), []
        used = length // size if fault == "last partial page lost" else -(-length // size)
        pages = (
            (block_table[row, 0] + np.arange(used)) % len(k_cache) if fault == "pages in a row" else block_table[row]
        )
        for start in range(0, used, 2):
            k, v = (each[pages[start : min(start + 2, used)], :, group] for each in (k_cache, v_cache))
            k, v = np.concatenate(k), np.concatenate(v)
            behind = length - 1 - start * size - np.arange(len(k))
            v = v if fault == "page's tail times 0" else np.where(behind[:, None] >= 0, v, 0)
            seen = (behind >= 0) & (behind < (window or np.inf) + (fault == "window one too wide"))
            parts.append(flash(q[row, head, None], k, v, seen[None], store, fault, scale, softcap))
        if parts:
            outs, lses = map(np.concatenate, zip(*parts, strict=True))
            out[row, head], lse[row, head] = merged(outs, lses)
    return out, lse


def mla(q, kv_cache, head_dim_v, scale, fault, **others):
    keys = kv_cache[:, :, None]
    values = keys[..., -head_dim_v:] if fault == "values from the row's end" else keys[..., :head_dim_v]
    scale = scale or (head_dim_v if fault == "scaled by the latent width" else q.shape[2]) ** -0.5
    return paged(q, keys, values, scale=scale, fault=fault, **others)


def merge(prefix_output, prefix_lse, suffix_output, suffix_lse, fault, **_):
    out, lse = merged(np.stack([prefix_output, suffix_output]), np.stack([prefix_lse.T, suffix_lse.T]), fault)
    return out, lse.T


def cache_write(key, value, key_cache, value_cache, slot_mapping, fault, **_):
    for token, slot in enumerate(slot_mapping):
        if slot >= (fault == "slot 0 taken for padding") or fault == "padding is written":
            page, place = divmod(slot, key_cache.shape[1])
            key_cache[page, place], value_cache[page, place] = key[token], value[token]
    return key_cache, value_cache


def turn(x, cos, sin, is_neox, store, fault):
    """With every step in the dtype, as vLLM's kernel has them."""
    half = cos.shape[1]
    first = np.arange(half) * (1 if is_neox else 2)
    second = first + (1 if not is_neox else x.shape[2] // 2 if fault == "pairs span the whole head" else half)
    out = np.zeros_like(x) if fault == "the rest is not copied" else x.copy()
    a, b, cos, sin = x[..., first], x[..., second], cos[:, None], sin[:, None]
    out[..., first], out[..., second] = store(a * cos) - store(b * sin), store(b * cos) + store(a * sin)
    return out


def rope_with_cache(positions, query, key, cos_sin_cache, is_neox, store, fault):
    rows = cos_sin_cache[np.arange(len(positions)) if fault == "row for position" else positions]
    return tuple(turn(each, *np.split(rows, 2, 1), is_neox, store, fault) for each in (query, key))


def rope(x, positions, theta, rotary_dim, is_neox, store, fault, **_):
    """Each angle is the last one times a constant, as in ggml."""
    width = x.shape[2] if fault == "frequencies of the whole head" else rotary_dim
    factors = np.full((len(x), rotary_dim // 2), F(theta) ** F(-2 / width), F)
    factors[:, 0] = positions.astype("bfloat16") if fault == "position in bfloat16" else positions
    angles = np.cumprod(factors, 1)
    return turn(x, store(np.cos(angles)), store(np.sin(angles)), is_neox, store, fault)
