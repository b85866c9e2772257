"""A softmax and an RMS norm over the last axis of a matrix, as they would ship."""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax_rows(x, out, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    places, inside = tl.program_id(0) * width + columns, columns < width
    row = tl.load(x + places, inside, other=-float("inf")).to(tl.float32)
    powers = tl.exp(row - tl.max(row))
    tl.store(out + places, powers / tl.sum(powers), inside)


@triton.jit
def rms_norm_rows(x, weight, out, width, eps, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    places, inside = tl.program_id(0) * width + columns, columns < width
    row = tl.load(x + places, inside, other=0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(row * row) / width + eps)
    tl.store(out + places, row * scale * tl.load(weight + columns, inside), inside)


def softmax(x):
    out, (rows, width) = torch.empty_like(x), x.shape
    softmax_rows[(rows,)](x, out, width, triton.next_power_of_2(width))
    return out


def rms_norm(x, weight, eps):
    out, (rows, width) = torch.empty_like(x), x.shape
    rms_norm_rows[(rows,)](x, weight, out, width, eps, triton.next_power_of_2(width))
    return out
