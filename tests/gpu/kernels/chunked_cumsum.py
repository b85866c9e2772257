import triton
import triton.language as tl


@triton.jit
def cumsum(x, out, width, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    carry = 0.0
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        values = tl.load(x + tl.program_id(0) * width + columns, columns < width, 0.0)
        tl.store(out + tl.program_id(0) * width + columns, carry + tl.cumsum(values), columns < width)
        carry = tl.sum(values) + (0.0 if FAULT else carry)
