import triton
import triton.language as tl


@triton.jit
def scatter_add(out, indices, updates, width, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    values = tl.load(updates + tl.program_id(0) * width + columns, columns < width)
    target = out + tl.load(indices + tl.program_id(0)) * width + columns
    if FAULT:
        tl.store(target, tl.load(target, columns < width) + values, columns < width)
    else:
        tl.atomic_add(target, values, columns < width, sem="relaxed")
