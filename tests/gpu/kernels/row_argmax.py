import triton
import triton.language as tl


@triton.jit
def argmax(x, out, width, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    values = tl.load(x + tl.program_id(0) * width + columns, columns < width, 0 if FAULT else -(2**31))
    tl.store(out + tl.program_id(0), tl.argmax(values, 0, tie_break_left=True))
