import triton
import triton.language as tl


@triton.jit
def attention(q, k, v, out, queries, keys, D: tl.constexpr, TILE: tl.constexpr, FAULT: tl.constexpr):
    head = tl.program_id(1).to(tl.int64)
    rows, across = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None], tl.arange(0, D)[None, :]
    own = tl.load(q + (head * queries + rows) * D + across, rows < queries, 0.0)
    scale: tl.constexpr = 1.4426950408889634 / D**0.5 * (1 + FAULT)
    peak = tl.full((TILE,), float("-inf"), tl.float32)
    total = tl.zeros((TILE,), tl.float32)
    mixed = tl.zeros((TILE, D), tl.float32)
    for start in range(0, keys, TILE):
        seen = start + tl.arange(0, TILE)
        at = (head * keys + seen[:, None]) * D + across
        scores = tl.dot(own, tl.trans(tl.load(k + at, seen[:, None] < keys, 0.0))) * scale
        scores = tl.where(seen[None, :] < keys, scores, float("-inf"))
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp2(scores - higher[:, None]), tl.exp2(peak - higher)
        values = tl.load(v + at, seen[:, None] < keys, 0.0)
        mixed = tl.dot(weights.to(values.dtype), values, mixed * decay[:, None])
        total, peak = total * decay + tl.sum(weights, 1), higher
    tl.store(out + (head * queries + rows) * D + across, mixed / total[:, None], rows < queries)
