import triton
import triton.language as tl


@triton.jit
def rotary_embedding(x, cos, sin, out, length, HALF: tl.constexpr, FAULT: tl.constexpr):
    pairs = tl.arange(0, HALF)
    at, angle = tl.program_id(0) * 2 * HALF + pairs, (tl.program_id(0) % length + FAULT) * HALF + pairs
    a, b = tl.load(x + at).to(tl.float32), tl.load(x + at + HALF).to(tl.float32)
    c, s = tl.load(cos + angle).to(tl.float32), tl.load(sin + angle).to(tl.float32)
    tl.store(out + at, a * c - b * s)
    tl.store(out + at + HALF, a * s + b * c)
