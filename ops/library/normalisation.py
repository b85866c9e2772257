from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from ops.attrs import Count, Epsilon, Integer, Number
from ops.axes import Rule, axes, filled, quotient, rowwise
from ops.bounds import composed, either
from ops.declare import op, sample
from ops.domains import finite, mask, positive, within
from ops.dtypes import Tensor
from ops.images import Format, channels, from_nchw, image, to_nchw
from ops.layout import Layout, Shape, filled_rows


def _softmax_layout(x: Shape, *, axis: int) -> Layout:
    dims, _ = filled_rows(x, axis)
    return {"x": dims, "out": dims}


def _rms_layout(x: Shape) -> Layout:
    return _softmax_layout(x, axis=-1) | {"gamma": x[-1:]}


def _layer_layout(x: Shape) -> Layout:
    return _rms_layout(x) | {"beta": x[-1:]}


@op(layout=_softmax_layout, in_parts=True)
def softmax(x: Tensor, *, axis: Integer = -1) -> Tensor:
    """exp(x) / sum(exp(x)) along an axis. -Inf masks an element. A row that is all -Inf, or holds +Inf, is NaN."""
    return composed.softmax(x, axis)


@op(["x", "gamma", "beta"], layout=_layer_layout, in_parts=True)
def layer_norm(x: Tensor, gamma: Tensor, beta: Tensor, *, epsilon: Epsilon = 1e-5) -> Tensor:
    """(x - mean) / sqrt(variance + epsilon) gamma + beta over the last axis. The variance divides by n."""
    centred, _, _, spread = moments(x, -1, epsilon)
    return centred / spread * gamma + beta


@op(["x", "gamma"], layout=_rms_layout, in_parts=True)
def rms_norm(x: Tensor, gamma: Tensor, *, epsilon: Epsilon = 1e-6) -> Tensor:
    """x / sqrt(mean(x^2) + epsilon) gamma over the last axis."""
    return x / _root_mean_square(x, epsilon) * gamma


Tensors = tuple[Tensor, ...]

_IMAGE = sample([3, 8, 5, 7])
_BY_CHANNEL, _CHANNEL = image("N c H W"), channels("c")


def moments(x: Tensor, over: Any, epsilon: float) -> Tensors:
    """x less its mean, then the mean, the variance and the divisor."""
    mean = x.mean(over, keepdims=True)
    centred = x - mean
    variance = np.square(centred).mean(over, keepdims=True)
    spread = np.sqrt(variance + epsilon)
    return centred, mean, variance, spread


def _root_mean_square(x: Tensor, epsilon: float) -> Tensor:
    return np.sqrt(np.square(x).mean(-1, keepdims=True) + epsilon)


def standardised_grad(unit: Tensor, spread: Tensor, dy: Tensor, over: Any) -> Tensor:
    return (dy - dy.mean(over, keepdims=True) - unit * (dy * unit).mean(over, keepdims=True)) / spread


def affine(x: Tensor, mean: Tensor, spread: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    """Kernels for images commonly fold the four into one scale and one shift for each channel."""
    scale = gamma / spread
    return either((x - mean) / spread * gamma + beta, x * scale + (beta - mean * scale))


def _beside(values: Tensor, data_format: str) -> Tensor:
    """One value for each channel, ready to broadcast against an image."""
    return values[:, None, None] if data_format == "NCHW" else values


def _within_channel(data_format: str) -> tuple[int, ...]:
    return (0, 1, 2) if data_format == "NHWC" else (0, 2, 3)


@op(layout=_softmax_layout, also=["logsoftmax"], in_parts=True)
def log_softmax(x: Tensor, *, axis: Integer = -1) -> Tensor:
    """x - logsumexp(x) along an axis. A row that is all -Inf, or holds +Inf, is NaN."""
    return composed.log_softmax(x, axis)


@op([*finite("x"), mask("mask")], layout=rowwise("x", "mask", "out"), example=sample(scale=0.5), in_parts=True)
def masked_softmax(x: Tensor, mask: Tensor, *, axis: Integer = -1, scale: Number = 1.0) -> Tensor:
    """softmax(scale x) over the elements where mask is true; the others are 0. A fully masked row is all 0."""
    return np.where(mask, composed.softmax(np.where(mask, x * scale, -np.inf), axis), 0)


@op([within("y", 0, 1, finite=True), "dy"], layout=rowwise("y", "dy", "out"), in_parts=True)
def softmax_grad(y: Tensor, dy: Tensor, *, axis: Integer = -1) -> Tensor:
    """y (dy - sum(y dy)) along an axis, where y is softmax's output."""
    return y * (dy - (y * dy).sum(axis, keepdims=True))


@op([within("y", high=0), "dy"], layout=rowwise("y", "dy", "out"), also=["logsoftmax_grad"], in_parts=True)
def log_softmax_grad(y: Tensor, dy: Tensor, *, axis: Integer = -1) -> Tensor:
    """dy - exp(y) sum(dy) along an axis, where y is log_softmax's output."""
    return dy - np.exp(y) * dy.sum(axis, keepdims=True)


@op(layout=_softmax_layout, in_parts=True)
def l2normalize(x: Tensor, *, axis: Integer = -1, epsilon: Epsilon = 1e-12) -> Tensor:
    """x / sqrt(max(sum(x^2), epsilon)) along an axis."""
    return x / np.sqrt(np.maximum(np.square(x).sum(axis, keepdims=True), epsilon))


_ADDED: dict[str, Any] = {"x": "... N", "residual": "... N", "out": "... N", "residual_out": "... N", "gamma": "N"}


@op(["x", "residual", "gamma"], ["out", "residual_out"], layout=axes(check=filled("N"), **_ADDED), in_parts=True)
def fused_add_rms_norm(x: Tensor, residual: Tensor, gamma: Tensor, *, epsilon: Epsilon = 1e-6) -> Tensors:
    """residual_out = x + residual, and out = rms_norm(residual_out, gamma). The sum may be rounded first or not."""
    total = x + residual
    return rms_norm.reference(total, gamma, epsilon=epsilon), total


@op(
    ["x", "residual", "gamma", "beta"],
    ["out", "residual_out"],
    layout=axes(check=filled("N"), **_ADDED, beta="N"),
    in_parts=True,
)
def fused_add_layer_norm(
    x: Tensor, residual: Tensor, gamma: Tensor, beta: Tensor, *, epsilon: Epsilon = 1e-5
) -> Tensors:
    """residual_out = x + residual, and out = layer_norm(residual_out, gamma, beta)."""
    total = x + residual
    return layer_norm.reference(total, gamma, beta, epsilon=epsilon), total


_ROW_GRADS: dict[str, Any] = {"x": "_m N", "gamma": "N", "dy": "_m N", "dx": "_m N", "dgamma": "N"}


@op(
    finite("x", "gamma", "dy"),
    ["dx", "dgamma", "dbeta"],
    layout=axes(check=filled("N"), **_ROW_GRADS, dbeta="N"),
    also=["fused_layer_norm_grad"],
    in_parts=True,
)
def layer_norm_grad(x: Tensor, gamma: Tensor, dy: Tensor, *, epsilon: Epsilon = 1e-5) -> Tensors:
    """The gradients of layer_norm for x [rows, n], with the mean and the variance computed from x."""
    centred, _, _, spread = moments(x, -1, epsilon)
    unit = centred / spread
    return standardised_grad(unit, spread, dy * gamma, -1), (dy * unit).sum(0), dy.sum(0)


@op(finite("x", "gamma", "dy"), ["dx", "dgamma"], layout=axes(check=filled("N"), **_ROW_GRADS), in_parts=True)
def rms_norm_grad(x: Tensor, gamma: Tensor, dy: Tensor, *, epsilon: Epsilon = 1e-6) -> Tensors:
    """The gradients of rms_norm for x [rows, n]."""
    spread = _root_mean_square(x, epsilon)
    unit, scaled = x / spread, dy * gamma
    return (scaled - unit * (scaled * unit).mean(-1, keepdims=True)) / spread, (dy * unit).sum(0)


def _per_channel(images: Sequence[str], vectors: Sequence[str]) -> Rule:
    patterns: dict[str, Any] = dict.fromkeys(images, _BY_CHANNEL) | dict.fromkeys(vectors, _CHANNEL)
    return axes(check=filled("N", "H", "W"), **patterns)


@op(
    [*finite("x", "gamma", "beta", "mean"), positive("variance", finite=True)],
    layout=_per_channel(["x", "out"], ["gamma", "beta", "mean", "variance"]),
    example=_IMAGE,
    in_parts=True,
)
def batch_norm(x: Tensor, *vectors: Tensor, epsilon: Epsilon = 1e-5, data_format: Format = "NCHW") -> Tensor:
    """Inference: (x - mean) / sqrt(variance + epsilon) gamma + beta, for each channel."""
    gamma, beta, mean, variance = (_beside(each, data_format) for each in vectors)
    return affine(x, mean, np.sqrt(variance + epsilon), gamma, beta)


@op(
    ["x", *finite("gamma", "beta")],
    ["out", "mean", "variance"],
    layout=_per_channel(["x", "out"], ["gamma", "beta", "mean", "variance"]),
    example=_IMAGE,
    also=["fused_batch_norm"],
    in_parts=True,
)
def batch_norm_training(
    x: Tensor, gamma: Tensor, beta: Tensor, *, epsilon: Epsilon = 1e-5, data_format: Format = "NCHW"
) -> Tensors:
    """batch_norm with each channel's own mean and variance, which are outputs too. The variance divides by n."""
    _, mean, variance, spread = moments(x, _within_channel(data_format), epsilon)
    out = affine(x, mean, spread, _beside(gamma, data_format), _beside(beta, data_format))
    return out, mean.reshape(gamma.shape), variance.reshape(gamma.shape)


@op(
    finite("x", "gamma", "dy"),
    ["dx", "dgamma", "dbeta"],
    layout=_per_channel(["x", "dy", "dx"], ["gamma", "dgamma", "dbeta"]),
    example=_IMAGE,
    also=["fused_batch_norm_grad"],
    in_parts=True,
)
def batch_norm_grad(
    x: Tensor, gamma: Tensor, dy: Tensor, *, epsilon: Epsilon = 1e-5, data_format: Format = "NCHW"
) -> Tensors:
    """The gradients of batch_norm_training's out, with the mean and the variance computed from x."""
    over = _within_channel(data_format)
    centred, _, _, spread = moments(x, over, epsilon)
    unit = centred / spread
    dx = standardised_grad(unit, spread, dy, over) * _beside(gamma, data_format)
    return dx, (dy * unit).sum(over).reshape(gamma.shape), dy.sum(over).reshape(gamma.shape)


@op(
    ["x", *finite("gamma", "beta")],
    layout=axes(check=filled("H", "W"), x=image("n c H W"), gamma=_CHANNEL, beta=_CHANNEL, out=image("n c H W")),
    example=_IMAGE,
    in_parts=True,
)
def instance_norm(
    x: Tensor, gamma: Tensor, beta: Tensor, *, epsilon: Epsilon = 1e-5, data_format: Format = "NCHW"
) -> Tensor:
    """(x - mean) / sqrt(variance + epsilon) gamma + beta over each plane. The variance divides by n."""
    _, mean, _, spread = moments(x, _within_channel(data_format)[1:], epsilon)
    return affine(x, mean, spread, _beside(gamma, data_format), _beside(beta, data_format))


def _check_groups(known: Any) -> None:
    filled("C", "H", "W")(known)
    quotient(known.C, known.groups, "the channels", "attrs.groups")


@op(
    ["x", *finite("gamma", "beta")],
    layout=axes(check=_check_groups, x=image("n C H W"), gamma="C", beta="C", out=image("n C H W")),
    example=sample([3, 8, 5, 7], groups=2),
    in_parts=True,
)
def group_norm(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    *,
    groups: Count,
    epsilon: Epsilon = 1e-5,
    data_format: Literal["NCHW", "NHWC"] = "NCHW",
) -> Tensor:
    """As instance_norm, with one mean and variance for each of `groups` runs of channels."""
    planes = to_nchw(x, data_format)
    n, c, h, w = planes.shape
    _, mean, _, spread = moments(planes.reshape(n, groups, c // groups * h * w, 1), (2, 3), epsilon)
    mean, spread = (from_nchw(each.repeat(c // groups, 1), data_format, 0) for each in (mean, spread))
    return affine(x, mean, spread, _beside(gamma, data_format), _beside(beta, data_format))


@op(["dy"], layout=_per_channel(["dy"], ["out"]), example=_IMAGE, in_parts=True)
def bias_add_grad(dy: Tensor, *, data_format: Format = "NCHW") -> Tensor:
    """The sum of dy for each channel."""
    return dy.sum(_within_channel(data_format), keepdims=data_format == "NC1HWC0")
