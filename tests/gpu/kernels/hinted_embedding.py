import triton
import triton.language as tl


@triton.jit
def embedding(table, ids, out, width, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    """The fault promises an alignment that the rows lack."""
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    start = tl.load(ids + tl.program_id(0)) * width
    if FAULT:
        start = tl.multiple_of(start, 16)
    if (tl.program_id(1) + 1) * BLOCK <= width:
        values = tl.load(table + start + columns)
    else:
        values = tl.load(table + start + columns, columns < width)
    tl.store(out + tl.program_id(0) * width + columns, values, columns < width)
