import triton
import triton.language as tl


@triton.jit
def triangle(x, out, rows, columns, pitch, fill, lower, NUMBER: tl.constexpr, BLOCK: tl.constexpr):
    # A pitch of 0 repeats one row.
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = at < rows * columns
    row = at // columns
    column = at % columns
    kept = tl.where(lower != 0, column <= row, column >= row)
    value = tl.load(x + row * pitch + column, inside).to(NUMBER)
    tl.store(out + at, tl.where(kept, value, fill.to(NUMBER)), inside)
