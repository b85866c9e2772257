import triton
import triton.language as tl


@triton.jit
def larger(a, b):
    return tl.maximum(a, b, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def larger_number(a, b):
    return tl.maximum(a, b)


@triton.jit
def cummax(x, out, width, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    at, inside = tl.program_id(0) * width + tl.arange(0, BLOCK), tl.arange(0, BLOCK) < width
    tl.store(out + at, tl.associative_scan(tl.load(x + at, inside), 0, larger_number if FAULT else larger), inside)
