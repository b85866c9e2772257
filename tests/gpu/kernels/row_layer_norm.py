import triton
import triton.language as tl


@triton.jit
def layer_norm(x, gamma, beta, out, width, epsilon, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * width + columns, columns < width
    values = tl.load(x + at, inside, 0.0).to(tl.float32)
    centred = tl.where(inside | (FAULT != 0), values - tl.sum(values) / width, 0.0)
    normed = centred * tl.rsqrt(tl.sum(centred * centred) / width + epsilon)
    tl.store(out + at, normed * tl.load(gamma + columns, inside) + tl.load(beta + columns, inside), inside)
