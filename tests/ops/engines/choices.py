"""Those with many right answers. Where there is a choice, they take another than the references do."""

import numpy as np

F = np.float32


def largest(rows, count):
    """The last of equal elements, and the smallest of them first."""
    return np.argsort(rows, -1, stable=True)[..., -count:]


def topk(x, k, fault, **_):
    places = np.sort(largest(x, k + (fault == "one place too far"))[:, :k])
    if fault == "a tie takes one index twice":
        places = (x[:, None] == np.take_along_axis(x, places, 1)[..., None]).argmax(-1)
    values = np.take_along_axis(x, places, 1)
    return np.sort(values)[:, ::-1] if fault == "only the values are sorted" else values, places


def softmax(x):
    terms = np.exp(x - x.max(-1, keepdims=True))
    return terms * (1 / terms.sum(-1, keepdims=True))


def topk_softmax(gating_output, topk, renormalize, fault, **_):
    chances, experts = softmax(gating_output), []
    left = chances.astype("float8_e5m2").astype(F) if fault == "chosen by coarse scores" else chances.copy()
    for _ in range(topk):
        experts.append(largest(left, 1))
        np.put_along_axis(left, experts[-1], 0 if fault == "a winner is cleared to 0" else -1, 1)
    experts = np.concatenate(experts, 1)
    weights = np.take_along_axis(chances, experts, 1)
    weights = weights / weights.sum(1, keepdims=True) if renormalize else weights
    return weights, np.sort(experts) if fault == "only the ids are sorted" else experts


def grouped_topk(gating_output, bias, topk, num_expert_group, topk_group, routed_scaling_factor, fault, **_):
    scores = 1 / (1 + np.exp(-gating_output))
    ranked = (scores + bias).reshape(len(scores), num_expert_group, -1)
    groups = ranked.max(-1) if fault == "a group scores its maximum" else np.sort(ranked)[..., -2:].sum(-1)
    worst = np.argsort(groups, stable=True)[:, :-topk_group]
    ranked[np.arange(len(ranked))[:, None], worst] = 0 if fault == "groups are masked with 0" else -np.inf
    experts = largest(ranked.reshape(scores.shape), topk)
    weights = np.take_along_axis(scores + bias if fault == "the bias is in the weights" else scores, experts, 1)
    return weights * (F(routed_scaling_factor) / weights.sum(1, keepdims=True)), experts


def align(topk_ids, num_experts, block_size, fault, **_):
    """Counters, as if by atomics that come in backwards. The rest of each buffer is left as it was."""
    ids = topk_ids.ravel()
    counts = np.bincount(ids, minlength=num_experts)
    blocks = -(-counts // block_size)
    blocks = np.maximum(blocks, 1) if fault == "an idle expert gets a block" else blocks
    tokens = np.full(ids.size + num_experts * (block_size - 1), -77)
    owners = np.full(-(-tokens.size // block_size), -77)
    tokens[: blocks.sum() * block_size] = 0 if fault == "padded with token 0" else ids.size
    owners[: blocks.sum()] = np.repeat(np.arange(num_experts), blocks)[: owners.size]
    starts, seen = (np.cumsum(blocks) - blocks) * block_size, np.zeros(num_experts, int)
    for at in reversed(range(ids.size)):
        tokens[min(starts[ids[at]] + seen[ids[at]], tokens.size - 1)] = at
        seen[ids[at]] = (seen[ids[at]] + 1) % (256 if fault == "8-bit counters" else 1 << 31)
    return tokens, owners, np.array([blocks.sum() * block_size])


def filter_logits(logits, fault, k=None, p=None, **_):
    """Exactly k are kept. The nucleus is found by bisecting for a threshold, so it keeps all ties."""
    out = logits.copy()
    if k is not None:
        ranks = logits.shape[1] - np.argsort(np.argsort(logits, stable=True))
        out[ranks > k[:, None] + (fault == "one too many")] = -np.inf
    if fault == "ties with the next are dropped":
        out[out <= np.where(out == -np.inf, logits, -np.inf).max(1, keepdims=True)] = -np.inf
    if p is None:
        return out
    chances = softmax(logits if fault == "p of the whole row" else out)
    low, high = np.zeros((len(out), 1), np.int32), chances.max(1, keepdims=True).view(np.int32) + 1
    for _ in range(10 if fault == "too few bisections" else 31):
        middle = low + (high - low) // 2
        enough = (chances * (chances >= middle.view(F))).sum(1, keepdims=True) >= p[:, None]
        low, high = np.where(enough, middle, low), np.where(enough, high, middle)
    kept = chances >= (high if fault == "the token that crosses p is dropped" else low).view(F)
    return np.where(kept | (logits == logits.max(1, keepdims=True)) & (out == logits), out, -np.inf)


def nms(boxes, scores, iou_threshold, fault, **_):
    """A mask of all pairs first, with no division."""
    order, extra = np.argsort(scores, stable=True)[::-1], fault == "sides are one pixel longer"
    low, high = boxes[order, :2], boxes[order, 2:] + extra
    sides = np.minimum(high[:, None], high) - np.maximum(low[:, None], low)
    shared, areas = (sides if fault == "gaps are not clamped" else sides.clip(0)).prod(-1), (high - low).prod(-1)
    beats, keep = np.triu(shared > F(iou_threshold) * (areas[:, None] + areas - shared), 1), np.ones(len(boxes), bool)
    for at in range(len(boxes)):
        keep &= ~(beats[at] & (keep[at] or fault == "suppressed boxes still suppress"))
    return keep[np.argsort(order)]
