"""The ops for which PyTorch has a CPU kernel of its own, directly or through autograd."""

import torch
import torch.nn.functional as F

from tests.ops.independent.adapters import gradient, in_any_format, like, nchw, padded

aten = torch.ops.aten

SAME_NAME = """abs neg sign square reciprocal sqrt rsqrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos
atan sinh cosh tanh asinh acosh atanh erf erfc erfinv floor ceil trunc round isnan isinf isfinite logical_not
bitwise_not add sub mul div xlogy pow atan2 hypot logaddexp copysign maximum minimum fmax fmin not_equal greater
greater_equal less less_equal logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor lerp relu sigmoid
matmul outer"""
FUNCTIONAL = "relu6 softsign hardsigmoid hardswish silu gelu softplus logsigmoid mish selu prelu"


def along(function):
    return lambda x, axis: function(x, axis)


def maxpool(x, kernel, stride, pad):
    return F.max_pool2d(padded(x, kernel, stride, pad, -torch.inf), kernel, stride)


def maxpool_with_argmax(x, kernel, stride, pad):
    cells = torch.arange(x[0, 0].numel()).reshape(1, 1, *x.shape[2:])
    out, places = F.max_pool2d(padded(x, kernel, stride, pad, -torch.inf), kernel, stride, return_indices=True)
    return out, padded(cells, kernel, stride, pad).flatten()[places]


def avgpool(x, kernel, stride, pad):
    return like(F.avg_pool2d(padded(nchw(x, "NC1HWC0"), kernel, stride, pad), kernel, stride), x, "NC1HWC0")


@in_any_format
def conv2d(x, w, stride, pad, dilation, groups):
    span = [(size - 1) * step + 1 for size, step in zip(w.shape[2:], dilation, strict=True)]
    return F.conv2d(padded(x, span, stride, pad), w, None, stride, 0, dilation, groups)


@in_any_format
def depthwise(x, w, **attrs):
    return conv2d(x, w.transpose(0, 1), groups=x.shape[1], data_format="NCHW", **attrs)


def im2col(x, kernel, stride, pad):
    x = padded(x, kernel, stride, pad)
    return F.unfold(x, kernel, stride=stride).reshape(
        *x.shape[:2], *kernel, (x.shape[2] - kernel[0]) // stride[0] + 1, -1
    )


def bilinear(x, size, align_corners):
    return F.interpolate(x, size, mode="bilinear", align_corners=align_corners)


def bilinear_grad(dy, size, align_corners):
    return gradient(bilinear)(dy.new_zeros(*dy.shape[:2], *size), dy, size=dy.shape[2:], align_corners=align_corners)


def batch_norm(x, gamma, beta, epsilon):
    return F.batch_norm(x, None, None, gamma, beta, True, eps=epsilon)


def batch_norm_training(x, gamma, beta, epsilon):
    return batch_norm(x, gamma, beta, epsilon), *torch.var_mean(x, (0, 2, 3), correction=0)[::-1]


def layer_norm(x, gamma, beta, epsilon):
    return F.layer_norm(x, x.shape[-1:], gamma, beta, epsilon)


def rms_norm(x, gamma, epsilon):
    return F.rms_norm(x, x.shape[-1:], gamma, epsilon)


def with_zero_beta(forward):
    return lambda x, gamma, dy, **attrs: gradient(forward)(x, gamma, torch.zeros_like(gamma), dy, **attrs)


def attention(q, k, v, mask=None, *, scale, causal=False):
    return F.scaled_dot_product_attention(q, k, v, mask, is_causal=causal, scale=scale, enable_gqa=True)


def window_attention(q, k, v, window, scale):
    return attention(q, k, v, torch.ones(q.shape[2], k.shape[2]).tril().triu(1 - window).bool(), scale=scale)


def cumsum(x, axis, exclusive, reverse):
    sums = (x.flip(axis) if reverse else x).cumsum(axis)
    sums = sums.roll(1, axis).index_fill(axis, torch.tensor(0), 0) if exclusive else sums
    return sums.flip(axis) if reverse else sums


def each(loss, **fixed):
    return lambda *tensors, **attrs: loss(*tensors, reduction="none", **fixed, **attrs)


def pad(x, before, after, mode, value):
    widths = [side for pair in zip(before[::-1], after[::-1], strict=True) for side in pair]
    if mode == "constant":
        return F.pad(x, widths, value=value)
    return F.pad(x[None], widths, {"edge": "replicate", "wrap": "circular"}.get(mode, mode))[0]


def rows_of(indices, updates):
    return indices.reshape(-1, *[1] * (updates.ndim - 1)).expand_as(updates)


def segment_max(x, segments, count):
    return x.new_full((count, *x.shape[1:]), -torch.inf).scatter_reduce(0, rows_of(segments, x), x, "amax")


def triangle(x, const_value, lower):
    kept = torch.ones_like(x, dtype=torch.bool)
    return torch.where(kept.tril() if lower else kept.triu(), x, const_value)


KERNELS = {
    **{name: getattr(torch, name) for name in SAME_NAME.split()},
    **{name: getattr(F, name) for name in FUNCTIONAL.split()},
    "bessel_i0e": torch.special.i0e,
    "bessel_i1e": torch.special.i1e,
    "cast": lambda x: x.to(torch.float16 if x.dtype == torch.float32 else torch.float32 if x.itemsize < 8 else x.dtype),
    "cast_to_int": lambda x: x.to(torch.int32),
    "clip": torch.clamp,
    "equal": torch.eq,
    "mod": torch.remainder,
    "truncatemod": torch.fmod,
    "floordiv": torch.floor_divide,
    "truncate_div": lambda x, y: torch.div(x, y, rounding_mode="trunc"),
    "left_shift": torch.bitwise_left_shift,
    "right_shift": torch.bitwise_right_shift,
    "square_difference": lambda x, y: F.mse_loss(*torch.broadcast_tensors(x, y), reduction="none"),
    "where": lambda x, y, condition: torch.where(condition, x, y),
    "mul_add": lambda x, y, z: torch.addcmul(z, x, y),
    "bias_add": in_any_format(lambda x, bias: x + bias[:, None, None]),
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "leaky_relu": lambda x, alpha: F.leaky_relu(x, alpha),
    "elu": F.elu,
    "softshrink": lambda x, threshold: F.softshrink(x, threshold),
    "glu": lambda gate, up: F.glu(torch.cat([up, gate], -1)),
    # Gradients of elementwise ops
    "tanh_grad": lambda y, dy: aten.tanh_backward(dy, y),
    "sigmoid_grad": lambda y, dy: aten.sigmoid_backward(dy, y),
    "relu_grad": gradient(F.relu),
    "relu6_grad": gradient(F.relu6),
    "softplus_grad": gradient(F.softplus),
    "leaky_relu_grad": gradient(lambda x, alpha: F.leaky_relu(x, alpha)),
    "elu_grad": gradient(F.elu),
    "silu_grad": gradient(F.silu),
    "gelu_grad": gradient(F.gelu),
    "gelu_tanh_grad": gradient(lambda x: F.gelu(x, approximate="tanh")),
    "prelu_grad": gradient(F.prelu),
    # Reductions, scans and orderings
    "reduce_sum": along(torch.sum),
    "reduce_max": along(torch.amax),
    "reduce_min": along(torch.amin),
    "reduce_mean": along(torch.mean),
    "reduce_prod": along(torch.prod),
    "reduce_logsumexp": along(torch.logsumexp),
    "reduce_all": along(torch.all),
    "reduce_any": along(torch.any),
    "argmax": along(torch.argmax),
    "argmin": along(torch.argmin),
    "reduce_var": lambda x, axis, unbiased: x.var(axis, unbiased),
    "reduce_std": lambda x, axis, unbiased: x.std(axis, unbiased),
    "reduce_l1": lambda x, axis: torch.linalg.vector_norm(x, 1, axis),
    "reduce_l2": lambda x, axis: torch.linalg.vector_norm(x, 2, axis),
    "cumsum": cumsum,
    "cumprod": along(torch.cumprod),
    "cummax": lambda x, axis: x.cummax(axis).values,
    "cummin": lambda x, axis: x.cummin(axis).values,
    "topk": lambda x, k, axis, largest, sorted: x.topk(k, axis, largest, sorted),
    "sort": lambda x, axis, descending: x.sort(axis, descending),
    "stable_argsort": lambda x, axis: x.argsort(dim=axis, stable=True),
    # Normalisation
    "softmax": along(torch.softmax),
    "log_softmax": along(torch.log_softmax),
    "softmax_grad": lambda y, dy, axis: aten._softmax_backward_data(dy, y, axis, y.dtype),
    "log_softmax_grad": lambda y, dy, axis: aten._log_softmax_backward_data(dy, y, axis, y.dtype),
    "layer_norm": layer_norm,
    "rms_norm": rms_norm,
    "layer_norm_grad": with_zero_beta(layer_norm),
    "rms_norm_grad": gradient(rms_norm),
    "batch_norm": in_any_format(
        lambda x, gamma, beta, mean, var, epsilon: F.batch_norm(x, mean, var, gamma, beta, eps=epsilon)
    ),
    "batch_norm_training": in_any_format(batch_norm_training),
    "batch_norm_grad": in_any_format(with_zero_beta(batch_norm)),
    "instance_norm": in_any_format(
        lambda x, gamma, beta, epsilon: F.instance_norm(x, None, None, gamma, beta, eps=epsilon)
    ),
    "group_norm": in_any_format(lambda x, gamma, beta, groups, epsilon: F.group_norm(x, groups, gamma, beta, epsilon)),
    "bias_add_grad": in_any_format(lambda dy: dy.sum((0, 2, 3))),
    # Pooling, resizing and convolution
    "avgpool": avgpool,
    "avgpool_grad": gradient(avgpool),
    "maxpool": in_any_format(maxpool),
    "maxpool_with_argmax": in_any_format(maxpool_with_argmax),
    "maxpool_grad": in_any_format(gradient(maxpool)),
    "maxpool_grad_with_argmax": lambda dy, at, cells: dy.new_zeros(*dy.shape[:2], cells).scatter_add(
        2, at.flatten(2), dy.flatten(2)
    ),
    "globalavgpool": in_any_format(lambda x: F.adaptive_avg_pool2d(x, 1)),
    "globalmaxpool": in_any_format(lambda x: F.adaptive_max_pool2d(x, 1)),
    "resize_bilinear": in_any_format(bilinear),
    "resize_bilinear_grad": in_any_format(bilinear_grad),
    "resize_nearest": in_any_format(lambda x, size: F.interpolate(x, size)),
    "conv2d": conv2d,
    "conv_backprop_input": gradient(conv2d, [0]),
    "conv_backprop_filter": gradient(conv2d, [1]),
    "depthwise_conv2d": depthwise,
    "causal_conv1d": lambda x, w: F.conv1d(F.pad(x, (w.shape[1] - 1, 0)), w[:, None], groups=len(w)),
    "im2col": im2col,
    "col2im": gradient(im2col),
    # Products and attention
    "batch_matmul": torch.matmul,
    "dense": F.linear,
    "gemm": lambda a, b, c, alpha, beta: torch.addmm(c, a, b, alpha=alpha, beta=beta),
    "matvec": torch.mv,
    "cross": torch.linalg.cross,
    "matmul_grad": gradient(torch.mm),
    "attention": attention,
    "causal_attention": lambda q, k, v, scale: attention(q, k, v, scale=scale, causal=True),
    "masked_attention": attention,
    "sliding_window_attention": window_attention,
    "grouped_query_attention": attention,
    "attention_grad": gradient(attention),
    # Losses
    "l1_loss": each(F.l1_loss),
    "mse_loss_grad": gradient(each(F.mse_loss), [0]),
    "smooth_l1_loss": each(F.smooth_l1_loss),
    "smooth_l1_loss_grad": gradient(each(F.smooth_l1_loss), [0]),
    "kldiv_loss": each(F.kl_div),
    "binary_cross_entropy": each(F.binary_cross_entropy),
    "sigmoid_cross_entropy_with_logits": each(F.binary_cross_entropy_with_logits),
    "sigmoid_cross_entropy_with_logits_grad": gradient(each(F.binary_cross_entropy_with_logits), [0]),
    "cross_entropy": each(F.cross_entropy),
    "cross_entropy_grad": gradient(each(F.cross_entropy), [0]),
    "nll_loss": each(F.nll_loss),
    # Indexing and moves
    "gather": lambda x, indices, axis: x.index_select(axis, indices),
    "gather_elements": lambda x, indices: x.gather(-1, indices),
    "embedding": lambda table, ids: F.embedding(ids, table),
    "embedding_bag": lambda table, ids, mode: F.embedding_bag(ids, table, mode=mode),
    "unsorted_segment_sum": lambda x, segments, count: x.new_zeros(count, *x.shape[1:]).index_add(0, segments, x),
    "unsorted_segment_max": segment_max,
    "scatter_update": lambda x, indices, updates: x.index_copy(0, indices, updates),
    "scatter_add": lambda x, indices, updates: x.index_add(0, indices, updates),
    "scatter_max": lambda x, indices, updates: x.scatter_reduce(0, rows_of(indices, updates), updates, "amax"),
    "scatter_elements": lambda x, indices, updates: x.scatter(-1, indices, updates),
    "bincount": lambda x, bins: torch.bincount(x, minlength=bins),
    "masked_fill": torch.masked_fill,
    "triangle": triangle,
    "copy": torch.clone,
    "fill": lambda x, value: torch.full_like(x, value),
    "transpose": lambda x, perm: x.permute(perm),
    "broadcast_to": lambda x, to: x.expand(to),
    "tile": lambda x, multiples: x.tile(multiples),
    "repeat_interleave": lambda x, repeats, axis: x.repeat_interleave(repeats, axis),
    "reverse": lambda x, axis: x.flip(axis),
    "roll": lambda x, shift, axis: x.roll(shift, axis),
    "concat": lambda x, y, axis: torch.cat([x, y], axis),
    "split": lambda x, at, axis: x.tensor_split([at], axis),
    "interleave": lambda x, y: torch.stack([x, y], -1),
    "deinterleave": lambda x: x.unbind(-1),
    "pad": pad,
    "matrix_diag": torch.diag_embed,
    "matrix_diag_part": lambda x: x.diagonal(0, -2, -1),
    "matrix_set_diag": lambda x, diagonal: x.diagonal_scatter(diagonal, 0, -2, -1),
    "nchw_to_nhwc": lambda x: x.movedim(1, 3),
    "nhwc_to_nchw": lambda x: x.movedim(3, 1),
    "space_to_depth": lambda x, block: F.pixel_unshuffle(x, block),
    "depth_to_space": lambda x, block: F.pixel_shuffle(x, block),
    "channel_shuffle": F.channel_shuffle,
}
