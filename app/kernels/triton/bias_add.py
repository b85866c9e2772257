import triton
import triton.language as tl


@triton.jit
def bias_add(x, bias, out, size, channels, plane, lanes, NUMBER: tl.constexpr, BLOCK: tl.constexpr):
    # x is [..., channels, plane / lanes, lanes], and bias is [channels, lanes].
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = at < size
    shift = tl.load(bias + at // plane % channels * lanes + at % lanes, inside).to(NUMBER)
    tl.store(out + at, tl.load(x + at, inside).to(NUMBER) + shift, inside)
