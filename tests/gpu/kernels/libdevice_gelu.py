import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def gelu(x, out, size, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    v = tl.load(x + at, at < size)
    share = (
        libdevice.tanh(0.7978845608 * (v + 0.044715 * v * v * v)) if FAULT else libdevice.erf(v * 0.7071067811865476)
    )
    tl.store(out + at, 0.5 * v * (1 + share), at < size)
