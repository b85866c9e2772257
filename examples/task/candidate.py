"""The task's three steps in one Triton kernel."""

import torch
import triton
import triton.language as tl


@triton.jit
def gated(gate, up, scale, out, size, width, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = places < size
    g = tl.load(gate + places, inside).to(tl.float32)
    product = g * tl.sigmoid(g) * tl.load(up + places, inside)
    tl.store(out + places, product * tl.load(scale + places % width, inside), inside)


class ModelNew(torch.nn.Module):
    def __init__(self, features):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.ones(features))

    def forward(self, gate, up):
        out = torch.empty_like(gate)
        gated[(triton.cdiv(out.numel(), 1024),)](gate, up, self.scale, out, out.numel(), out.shape[-1], 1024)
        return out
