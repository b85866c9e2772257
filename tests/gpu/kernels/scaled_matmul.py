import triton
import triton.language as tl


@triton.jit
def scaled_matmul(a, b, a_scale, b_scale, out, m, n, k, TILE: tl.constexpr, FAULT: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, 64):
        inner = start + tl.arange(0, 64)
        left = tl.load(a + rows * k + inner[None, :], (rows < m) & (inner[None, :] < k - FAULT), 0.0)
        right = tl.load(b + inner[:, None] * n + columns, (inner[:, None] < k) & (columns < n), 0.0)
        total = tl.dot(left, right, total)
    total *= tl.load(a_scale + rows, rows < m) * tl.load(b_scale + columns, columns < n)
    tl.store(out + rows * n + columns, total, (rows < m) & (columns < n))
