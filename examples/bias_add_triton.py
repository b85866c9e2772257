import triton
import triton.language as tl


@triton.jit
def bias_add(x, bias, out, size, channels, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < size) + tl.load(bias + at % channels), at < size)
