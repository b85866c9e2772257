"""PyTorch code that reaches every rule, each with the shapes of its float inputs."""

import torch
import torch.nn.functional as F
from torch import nn

ROWS, IMAGE, VOLUME = (6, 20), (2, 4, 7, 9), (2, 4, 5, 6, 7)
LABELS = torch.tensor([3, 0, 19, -100, 7, 7])
PLACES = torch.tensor([[3, 0, 3], [1, 2, 5]])


def module(make, *shapes, call=lambda out: out):
    """Its parameters are inputs too."""
    torch.manual_seed(0)
    layer = make()
    names = [name for name, _ in layer.named_parameters()]

    def run(*tensors):
        state = {name: each * each.shape[-1] ** -0.5 for name, each in zip(names, tensors[len(shapes) :], strict=True)}
        state |= {name: each.clone().to(tensors[0].dtype) for name, each in layer.named_buffers() if each.ndim}
        return call(torch.func.functional_call(layer, state, tensors[: len(shapes)]))

    return run, *shapes, *(tuple(each.shape) for each in layer.parameters())


def in_place(x, y):
    out = y * 0
    column = out.t()[3]
    for row in range(1, 6):
        out[row, 1:] = out[row - 1, :-1] * 0.5 + x[row, 1:]
    column += y[:, 0]
    out[:, ::3].mul_(2).neg_()
    out.diagonal().fill_(1)
    copy = out.t().contiguous()
    copy[0] = 5
    return out.unsqueeze_(0).transpose_(1, 2) + copy


def masked(x, y):
    out = x.clone()
    out[x > 0.5] = 0
    out[y < 0] = y[y < 0]
    return out


def running_statistics(x, weight, bias):
    mean, variance = torch.zeros_like(bias), torch.ones_like(bias)
    return F.batch_norm(x, mean, variance, weight, bias, training=True), mean, variance


def llama_norm(x, weight):
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


def complex_rotation(x, angles):
    wide = torch.promote_types(x.dtype, torch.float32)
    turns = torch.polar(torch.ones_like(angles, dtype=wide), angles.to(wide))
    return torch.view_as_real(torch.view_as_complex(x.to(wide).reshape(6, 10, 2)) * turns).flatten(1).to(x.dtype)


def positive(x):
    return x.abs() + 0.5


_PLAIN = "exp exp2 expm1 sin cos tan sinh cosh tanh atan asinh erf erfc abs neg sign floor ceil trunc round sigmoid"
_OF_POSITIVE = "log log2 log10 log1p sqrt rsqrt reciprocal lgamma"
_ACTIVATIONS = "relu relu6 silu mish gelu elu selu celu leaky_relu softplus softsign hardswish hardsigmoid hardtanh glu"
_BINARY = "add sub rsub mul div maximum minimum fmax atan2 hypot logaddexp copysign"
_LOSSES = "mse_loss l1_loss smooth_l1_loss huber_loss cosine_similarity pairwise_distance"
_ALONG = "sum mean amax amin var std logsumexp cumsum softmax log_softmax var_mean std_mean max min sort"

PROGRAMS = {
    **{name: (getattr(torch, name), ROWS) for name in _PLAIN.split()},
    **{name: (lambda x, name=name: getattr(torch, name)(positive(x)), ROWS) for name in _OF_POSITIVE.split()},
    **{name: (getattr(F, name), ROWS) for name in [*_ACTIVATIONS.split(), "logsigmoid", "softshrink", "normalize"]},
    **{name: (getattr(torch, name), ROWS, (20,)) for name in _BINARY.split()},
    **{name: (getattr(F, name), ROWS, ROWS) for name in _LOSSES.split()},
    **{name: (lambda x, name=name: getattr(torch, name)(x, 1), ROWS) for name in _ALONG.split()},
    "gelu_tanh": (lambda x: F.gelu(x, approximate="tanh"), ROWS),
    "scalars": (lambda x, y: torch.add(2 - x, y, alpha=3) / 7 + 2**y + x**3 + x.clamp(-1, 0.3), ROWS, ROWS),
    "three_operands": (lambda x, y: torch.addcmul(x, x, y, value=2) + torch.lerp(x, y, 0.3), ROWS, ROWS),
    "products": (lambda x: (x.prod(0), x.cumprod(0)), ROWS),
    "norms": (lambda x: (x.norm(), x.norm(1, 1), x.norm(3, 0), x.norm(torch.inf, 1)), ROWS),
    "top": (lambda x: (x.topk(3).values, x.sort(dim=0, descending=True, stable=True), x.argmax(0), x.max()), ROWS),
    "integers": (lambda x: x * (torch.arange(20).div(3, rounding_mode="trunc") % 4 << 1), ROWS),
    "linear": (F.linear, (2, 3, 20), (5, 20), (5,)),
    "einsum": (lambda a, b: torch.einsum("bij,bkj->bik", a, b), (2, 3, 20), (2, 5, 20)),
    "vectors": (lambda a, v: (a @ v, v @ v, torch.outer(v, v)), ROWS, (20,)),
    "moves": (lambda x: torch.cat([x.flip(1).roll(2, 0), x.tril(1), x.triu()]).repeat(2, 1).t(), ROWS),
    "views": (lambda x: torch.stack(x.chunk(2, 1))[1, 1:, ::2].unfold(1, 2, 1).expand(2, -1, -1, -1) * 2, ROWS),
    "pads": (lambda x: [F.pad(x, (2, 1, 1, -1), mode) for mode in ("constant", "reflect", "replicate")], IMAGE),
    "gathers": (lambda x: (x[PLACES], x[:, PLACES], x.gather(1, PLACES), x.index_select(0, PLACES[0])), ROWS),
    "embedding": (lambda table: F.embedding(PLACES, table, padding_idx=1), ROWS),
    "scatters": (lambda x, y: (x.scatter_add(1, PLACES, y), x.scatter(1, PLACES[1:], y[1:])), ROWS, (2, 3)),
    "index_add": (lambda x, y: x.index_add(0, PLACES[0], y, alpha=2), ROWS, (3, 20)),
    "in_place": (in_place, ROWS, ROWS),
    "masks": (masked, ROWS, ROWS),
    "branch": (lambda x: x * 2 if x[0, 0] > x[0, 1] else x + 1, ROWS),
    "item": (lambda x: x.detach().abs().max().item() * x, ROWS),
    "conv1d": (lambda x, w: F.conv1d(x, w, stride=2, dilation=2, padding=3), (2, 4, 19), (6, 4, 3)),
    "conv2d": (lambda x, w, b: F.conv2d(x, w, b, (2, 1), (1, 2), groups=2), IMAGE, (6, 2, 3, 2), (6,)),
    "conv3d": (lambda x, w: F.conv3d(x, w, padding="same"), VOLUME, (3, 4, 3, 1, 3)),
    "transposed1d": (lambda x, w: F.conv_transpose1d(x, w, None, 3, 1, 2, 1, 2), (2, 4, 9), (4, 3, 2)),
    "transposed2d": (lambda x, w, b: F.conv_transpose2d(x, w, b, 2, 1, 1, groups=2), IMAGE, (4, 3, 3, 4), (6,)),
    "transposed3d": (lambda x, w: F.conv_transpose3d(x, w, stride=(1, 2, 3)), VOLUME, (4, 2, 2, 3, 2)),
    "max_pool1d": (lambda x: F.max_pool1d(x, 3, 2, 1, 2), (2, 4, 19)),
    "max_pool2d": (lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True), IMAGE),
    "max_pool3d": (lambda x: F.max_pool3d(x, 2), VOLUME),
    "avg_pool2d": (lambda x: [F.avg_pool2d(x, (2, 3), 2, 1, True, counts) for counts in (True, False)], IMAGE),
    "avg_pool3d": (lambda x: F.avg_pool3d(x.to(torch.promote_types(x.dtype, torch.float32)), 2).to(x.dtype), VOLUME),
    "adaptive": (lambda x: (F.adaptive_avg_pool2d(x, (3, 4)), F.adaptive_max_pool2d(x, (2, 5))), IMAGE),
    "global_pool": (lambda x: F.adaptive_avg_pool2d(x, 1), IMAGE),
    "nearest": (lambda x: F.interpolate(x, scale_factor=2), IMAGE),
    "bilinear": (lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"), IMAGE),
    "shuffle": (lambda x: (F.pixel_shuffle(x, 2), F.unfold(x, 2)), IMAGE),
    "prelu": (F.prelu, IMAGE, (4,)),
    "layer_norm": (lambda x, w, b: F.layer_norm(x, (20,), w, b), ROWS, (20,), (20,)),
    "rms_norm": (lambda x, w: F.rms_norm(x, (20,), w, 1e-6), ROWS, (20,)),
    "llama_norm": (llama_norm, ROWS, (20,)),
    "group_norm": (lambda x, w, b: F.group_norm(x, 2, w, b), IMAGE, (4,), (4,)),
    "instance_norm": (F.instance_norm, IMAGE),
    "batch_norm": (running_statistics, IMAGE, (4,), (4,)),
    "batch_norm_eval": module(lambda: nn.BatchNorm2d(4).eval(), IMAGE),
    "cross_entropy": (lambda x: [F.cross_entropy(x, LABELS, reduction=each) for each in ("none", "mean")], ROWS),
    "smoothed": (lambda x, w: F.cross_entropy(x, LABELS, positive(w).detach(), label_smoothing=0.1), ROWS, (20,)),
    "kl_div": (lambda x, y: F.kl_div(x.log_softmax(1), y.softmax(1), reduction="batchmean"), ROWS, ROWS),
    "binary": (lambda x, y: F.binary_cross_entropy_with_logits(x, y.sigmoid(), reduction="none"), ROWS, ROWS),
    "attention": (F.scaled_dot_product_attention, *[(2, 2, 9, 8)] * 3),
    "grouped_attention": (
        lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True, enable_gqa=True),
        (2, 4, 9, 8),
        *[(2, 2, 9, 8)] * 2,
    ),
    "padded_attention": (
        lambda *qkv: F.scaled_dot_product_attention(*qkv, torch.arange(9) < torch.tensor([4, 9]).view(2, 1, 1, 1)),
        *[(2, 2, 9, 8)] * 3,
    ),
    "biased_attention": (
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v, -torch.arange(9, dtype=q.dtype)[None] / 4),
        *[(2, 2, 9, 8)] * 3,
    ),
    "heads": module(lambda: nn.MultiheadAttention(16, 2), *[(5, 2, 16)] * 3),
    "encoder": module(lambda: nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval(), (2, 5, 16)),
    "rnn": module(lambda: nn.RNN(6, 8), (5, 2, 6)),
    "lstm": module(lambda: nn.LSTM(6, 8, 2, bidirectional=True), (5, 2, 6)),
    "gru": module(lambda: nn.GRU(6, 8, batch_first=True), (2, 5, 6)),
    "complex": (complex_rotation, ROWS, (6, 10)),
    "fft": (lambda x: torch.fft.rfft(x.to(torch.promote_types(x.dtype, torch.float32))).abs().to(x.dtype), ROWS),
}


def as_function(program, backward=False):
    """Of tensors by name. The gradients are those of a fixed, uneven weighting of the outputs."""

    def function(tensors):
        inputs = [each.requires_grad_(backward) for each in tensors.values()]
        outputs = torch.utils._pytree.tree_leaves(program(*inputs))
        if backward:
            live = [each for each in outputs if each.requires_grad]
            flows = [((torch.arange(each.numel()) * 7 % 11 - 4) / 4).to(each.dtype).view(each.shape) for each in live]
            outputs += [
                each for each in torch.autograd.grad(live, inputs, flows, allow_unused=True) if each is not None
            ]
        return {f"out{at}": each.detach() for at, each in enumerate(outputs)}

    return function
