import triton
import triton.language as tl


@triton.jit
def matmul(a, b, out, m, n, k, TILE: tl.constexpr, FAULT: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.int32)
    for start in range(0, k, 32):
        inner = start + tl.arange(0, 32)
        left = tl.load(a + rows * k + inner[None, :], (rows < m) & (inner[None, :] < k), 0)
        right = tl.load(b + inner[:, None] * n + columns, (inner[:, None] < k) & (columns < n), 0)
        total = tl.dot(left, right, total, out_dtype=tl.int32)
    tl.store(out + rows * n + columns, total.to(tl.int16 if FAULT else tl.int32), (rows < m) & (columns < n))
