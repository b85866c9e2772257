import triton
import triton.language as tl


@triton.jit
def transpose(x, out, height, width, TILE: tl.constexpr, FAULT: tl.constexpr):
    rows, columns = tl.program_id(0) * TILE + tl.arange(0, TILE), tl.program_id(1) * TILE + tl.arange(0, TILE)
    tile = tl.load(x + rows[:, None] * width + columns[None, :], (rows[:, None] < height) & (columns[None, :] < width))
    inside = (columns[:, None] < width + FAULT) & (rows[None, :] < height)
    tl.store(out + columns[:, None] * height + rows[None, :], tl.trans(tile), inside)
