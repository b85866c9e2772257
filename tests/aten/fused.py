"""References as models write them, each beside a fused kernel whose gradient is derived by hand.

The kernels round where Triton kernels for training commonly do. Each takes the inputs and the gradients that flow in,
and gives the outputs, then a gradient for each float input.
"""

import math

import torch
import torch.nn.functional as F

ROWS, WIDTH = 24, 320
TABLE, VECTOR = (ROWS, WIDTH), (WIDTH,)
LABELS = torch.arange(ROWS) * 37 % WIDTH
LABELS[5] = -100
TOKENS = torch.arange(ROWS) ** 2 % 16
ANGLES = torch.arange(ROWS)[:, None] * 10000 ** -torch.linspace(0, 1, WIDTH // 2).repeat(2)


def rms_norm(x, w):
    wide = x.float()
    return w * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


def fused_rms_norm(x, w, dy):
    wide, scaled = x.float(), (dy * w).float()
    rstd = torch.rsqrt((wide * wide).sum(-1, keepdim=True) / WIDTH + 1e-6)
    unit = (wide * rstd).to(x.dtype)
    dx = rstd * scaled + rstd * (-(1 / WIDTH) * rstd * rstd * (scaled * wide).sum(-1, keepdim=True) * wide)
    return unit * w, dx, (dy * unit).float().sum(0)


def _standardised(x, over):
    """With the statistics kept in the tensors' dtype for the backward pass."""
    mean = x.float().mean(over, keepdim=True)
    rstd = torch.rsqrt((x.float() - mean).square().mean(over, keepdim=True) + 1e-5)
    mean_kept, rstd_kept = mean.to(x.dtype).float(), rstd.to(x.dtype).float()
    return (x.float() - mean) * rstd, (x.float() - mean_kept) * rstd_kept, rstd_kept


def _standardised_grad(unit, rstd, scaled, over):
    return (scaled - (unit * (unit * scaled).mean(over, keepdim=True) + scaled.mean(over, keepdim=True))) * rstd


def fused_layer_norm(x, w, b, dy):
    unit, kept, rstd = _standardised(x, -1)
    return unit * w + b, _standardised_grad(kept, rstd, w.float() * dy, -1), (dy * kept).sum(0), dy.float().sum(0)


def fused_group_norm(x, w, b, dy):
    dy, w, b = dy.float().view(4, 3, 2, 80), w.view(3, 2, 1), b.view(3, 2, 1)
    unit, kept, rstd = _standardised(x.view(dy.shape), (2, 3))
    return unit * w + b, _standardised_grad(kept, rstd, w * dy, (2, 3)), (dy * kept).sum((0, 3)), dy.sum((0, 3))


def fused_swiglu(a, b, dy):
    gate = a.float().sigmoid()
    silu = a.float() * gate
    return silu.to(a.dtype) * b, dy * (silu * (1 - gate) + gate) * b, dy * silu


def fused_geglu(a, b, dy):
    wide, slope = a.float(), math.sqrt(2 / math.pi)
    bent = torch.tanh(slope * (wide + 0.044715 * wide * wide * wide))
    gelu = (0.5 * wide * (1 + bent)).to(a.dtype)
    rate = 0.5 * (1 + bent) + 0.5 * wide * (1 - bent * bent) * (slope * (1 + 3 * 0.044715 * wide * wide))
    return gelu * b, dy * b * rate, dy * gelu


def rope(x, sign=1):
    first, second = x.chunk(2, -1)
    return x * ANGLES.cos().to(x.dtype) + torch.cat([-second, first], -1) * (sign * ANGLES.sin()).to(x.dtype)


def fused_softmax(x, dy):
    y = x.float().softmax(-1).to(x.dtype)
    return y, y * (dy - (dy * y).float().sum(-1, keepdim=True))


def fused_cross_entropy(x, dy):
    """The forward pass leaves the gradient in the logits' place."""
    counts, labels = (LABELS != -100)[:, None], LABELS.clamp(min=0)[:, None]
    losses = (x.float().logsumexp(-1, keepdim=True) - x.gather(1, labels)) * counts / counts.sum()
    dx = (x.float().softmax(-1) - (labels == torch.arange(WIDTH)).float()) * counts / counts.sum()
    return losses.to(x.dtype).float().sum(), dx.to(x.dtype) * dy


def kl_div(x, target):
    return F.kl_div(x, target.detach().abs(), reduction="batchmean")


def fused_kl_div(x, target, dy):
    target = target.abs().float()
    return (target * (target.clamp(min=1e-30).log() - x)).sum() / ROWS, (-target * dy).to(x.dtype) / ROWS


def fused_dyt(x, alpha, gamma, beta, dy):
    bent = torch.tanh(alpha.float() * x)
    inner = (1 - bent * bent) * gamma * dy
    return gamma * bent + beta, inner * alpha, (inner * x).sum(), (bent * dy).sum(0), dy.float().sum(0)


def fused_embedding(table, dy):
    """Atomic additions round at each step."""
    gradient = torch.zeros_like(table)
    for token, row in zip(TOKENS, dy, strict=True):
        gradient[token] += row
    return table[TOKENS], gradient


# The reference, the kernel, and the shapes of the inputs and of the output.
FUSED = {
    "rms_norm": (rms_norm, fused_rms_norm, [TABLE, VECTOR], TABLE),
    "builtin_rms_norm": (lambda x, w: F.rms_norm(x, VECTOR, w, 1e-6), fused_rms_norm, [TABLE, VECTOR], TABLE),
    "layer_norm": (lambda x, w, b: F.layer_norm(x, VECTOR, w, b), fused_layer_norm, [TABLE, VECTOR, VECTOR], TABLE),
    "group_norm": (lambda x, w, b: F.group_norm(x, 3, w, b), fused_group_norm, [(4, 6, 80), (6,), (6,)], (4, 6, 80)),
    "swiglu": (lambda a, b: F.silu(a) * b, fused_swiglu, [TABLE, TABLE], TABLE),
    "geglu": (lambda a, b: F.gelu(a, approximate="tanh") * b, fused_geglu, [TABLE, TABLE], TABLE),
    "rope": (rope, lambda x, dy: (rope(x), rope(dy, -1)), [TABLE], TABLE),
    "softmax": (lambda x: x.softmax(-1), fused_softmax, [TABLE], TABLE),
    "cross_entropy": (lambda x: F.cross_entropy(x, LABELS), fused_cross_entropy, [TABLE], ()),
    "kl_div": (kl_div, fused_kl_div, [TABLE, TABLE], ()),
    "dyt": (lambda x, a, g, b: g * torch.tanh(a * x) + b, fused_dyt, [TABLE, (1,), VECTOR, VECTOR], TABLE),
    "embedding": (lambda table: F.embedding(TOKENS, table), fused_embedding, [(16, WIDTH)], TABLE),
}
