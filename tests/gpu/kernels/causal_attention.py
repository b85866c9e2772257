import triton
import triton.language as tl


@triton.jit
def causal_attention(q, k, v, out, length, D: tl.constexpr, TILE: tl.constexpr, FAULT: tl.constexpr):
    head = tl.program_id(1) * length * D
    rows, across = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None], tl.arange(0, D)[None, :]
    own = tl.load(q + head + rows * D + across, rows < length, 0.0)
    peak = tl.full((TILE,), float("-inf"), tl.float32)
    total = tl.zeros((TILE,), tl.float32)
    mixed = tl.zeros((TILE, D), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * TILE, TILE):
        seen = start + tl.arange(0, TILE)
        at = head + seen[:, None] * D + across
        scores = tl.dot(own, tl.load(k + at, seen[:, None] < length, 0.0).T) * D**-0.5
        scores = tl.where(seen[None, :] <= rows + FAULT, scores, float("-inf"))
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        values = tl.load(v + at, seen[:, None] < length, 0.0)
        mixed = tl.dot(weights.to(values.dtype), values, mixed * decay[:, None])
        total, peak = total * decay + tl.sum(weights, 1), higher
    tl.store(out + head + rows * D + across, mixed / total[:, None], rows < length)
