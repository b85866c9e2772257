import triton
import triton.language as tl


@triton.jit
def inv_grad(y, dy, out, size, NUMBER: tl.constexpr, BLOCK: tl.constexpr):
    # Integers saturate.
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = at < size
    inverse = tl.load(y + at, inside).to(NUMBER)
    slope = -inverse * inverse * tl.load(dy + at, inside).to(NUMBER)
    if NUMBER.is_int():
        highest: tl.constexpr = 2 ** (out.dtype.element_ty.primitive_bitwidth - 1) - 1
        slope = tl.minimum(tl.maximum(slope, -highest - 1), highest)
    tl.store(out + at, slope, inside)
