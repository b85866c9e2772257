import triton
import triton.language as tl


@triton.jit
def matmul(a, b, out, m, n, k, a_row, a_step, b_step, b_column, TILE: tl.constexpr, FAULT: tl.constexpr):
    """As in Triton's tutorial. Sizes that are multiples of 16 give it vector loads and cp.async."""
    in_group = 2 * tl.cdiv(n, TILE)
    first = tl.program_id(0) // in_group * 2
    height = min(tl.cdiv(m, TILE) - first, 2)
    rows = (first + tl.program_id(0) % in_group % height) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(0) % in_group // height * TILE + tl.arange(0, TILE)[None, :]
    inner = tl.arange(0, 32)
    left = a + (rows if FAULT else rows % m) * a_row + inner[None, :] * a_step
    right = b + inner[:, None] * b_step + columns % n * b_column
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, 32):
        total = tl.dot(
            tl.load(left, inner[None, :] < k - start, 0.0), tl.load(right, inner[:, None] < k - start, 0.0), total
        )
        left += 32 * a_step
        right += 32 * b_step
    tl.store(out + rows * n + columns, total, (rows < m) & (columns < n))
