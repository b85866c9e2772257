"""Norms, and their gradients."""

from typing import Any

import numpy as np
import torch

from ops.bounds import either
from ops.dtypes import Tensor
from ops.layout import Shape
from ops.library.normalisation import affine, moments, standardised_grad
from ops.own.aten.rules.table import rewrite, rule

Tensors = tuple[Any, ...]


def _normalised(x: Tensor, mean: Tensor, spread: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return affine(x, mean, spread, 1 if weight is None else weight, 0 if bias is None else bias)


def _beside(values: Tensor, shape: Shape) -> Tensor:
    return None if values is None else values.reshape(shape)


def _gradients(dy: Tensor, unit: Tensor, scale: Tensor, weight: Tensor, over: Shape, shared: Shape) -> Tensors:
    """For the input, the weight and the bias. `scale` is 1 over the spread. `shared` are the axes without weights."""
    return (
        lambda: standardised_grad(unit, 1 / scale, dy if weight is None else dy * weight, over),
        lambda: (dy * unit).sum(shared),
        lambda: dy.sum(shared),
    )


def _unit(x: Tensor, mean: Tensor, scale: Tensor) -> Tensor:
    return either((x - mean) * scale, x * scale - mean * scale)


@rule("native_layer_norm")
def _layer_norm(x: Tensor, shape: Shape, weight: Tensor, bias: Tensor, epsilon: float) -> Tensors:
    _, mean, _, spread = moments(x, tuple(range(-len(shape), 0)), epsilon)
    return _normalised(x, mean, spread, weight, bias), mean, lambda: 1 / spread


@rule("native_layer_norm_backward")
def _layer_norm_backward(
    dy: Tensor, x: Tensor, shape: Shape, mean: Tensor, scale: Tensor, weight: Tensor, *_: Any
) -> Tensors:
    leading = x.ndim - len(shape)
    return _gradients(dy, _unit(x, mean, scale), scale, weight, tuple(range(leading, x.ndim)), tuple(range(leading)))


@rule("native_group_norm")
def _group_norm(
    x: Tensor, weight: Tensor, bias: Tensor, n: int, channels: int, cells: int, groups: int, epsilon: float
) -> Tensors:
    grouped = x.reshape(n, groups, channels // groups, cells)
    _, mean, _, spread = moments(grouped, (2, 3), epsilon)
    out = _normalised(grouped, mean, spread, *(_beside(each, (groups, -1, 1)) for each in (weight, bias)))
    return out.reshape(x.shape), mean.reshape(n, groups), lambda: 1 / spread.reshape(n, groups)


@rule("native_group_norm_backward")
def _group_norm_backward(dy: Tensor, x: Tensor, mean: Tensor, scale: Tensor, weight: Tensor, *sizes: Any) -> Tensors:
    n, channels, cells, groups, _ = sizes
    shape, mean, scale = (n, groups, channels // groups, cells), mean[..., None, None], scale[..., None, None]
    unit, weight = _unit(x.reshape(shape), mean, scale), _beside(weight, (groups, -1, 1))
    dx, dweight, dbias = _gradients(dy.reshape(shape), unit, scale, weight, (2, 3), (0, 3))
    return lambda: dx().reshape(x.shape), lambda: dweight().reshape(-1), lambda: dbias().reshape(-1)


def _by_channel(x: Tensor, *vectors: Tensor) -> Tensors:
    """The axes within a channel, then the vectors, ready to broadcast."""
    return (0, *range(2, x.ndim)), *(_beside(each, (-1,) + (1,) * (x.ndim - 2)) for each in vectors)


@rule("_native_batch_norm_legit_no_training")
def _batch_norm_inference(x: Tensor, *vectors: Any) -> Tensors:
    _, weight, bias, mean, variance = _by_channel(x, *vectors[:4])
    return _normalised(x, mean, np.sqrt(variance + vectors[-1]), weight, bias), 0, 0


@rule("_native_batch_norm_legit")
def _batch_norm_training(x: Tensor, weight: Tensor, bias: Tensor, _: bool, __: float, epsilon: float) -> Tensors:
    over, weight, bias = _by_channel(x, weight, bias)
    _, mean, _, spread = moments(x, over, epsilon)
    return _normalised(x, mean, spread, weight, bias), mean.reshape(-1), lambda: 1 / spread.reshape(-1)


@rewrite("native_batch_norm")
def _batch_norm(x: Any, weight: Any, bias: Any, mean: Any, variance: Any, training: bool, *rates: float) -> Tensors:
    aten, momentum = torch.ops.aten, rates[0]
    if not training:
        return tuple(aten._native_batch_norm_legit_no_training(x, weight, bias, mean, variance, *rates))
    results = aten._native_batch_norm_legit.no_stats(x, weight, bias, True, *rates)
    if mean is not None:
        mean.copy_((1 - momentum) * mean + momentum * results[1])
        variance.copy_((1 - momentum) * variance + momentum * x.var((0, *range(2, x.ndim))))
    return tuple(results)


@rule("native_batch_norm_backward")
def _batch_norm_backward(dy: Tensor, x: Tensor, *rest: Any) -> Tensors:
    over, weight, running_mean, running_variance, mean, scale = _by_channel(x, *rest[:5])
    training, epsilon = rest[5:7]
    if not training:
        mean, scale = running_mean, 1 / np.sqrt(running_variance + epsilon)
    dx, *others = _gradients(dy, _unit(x, mean, scale), scale, weight, over, over)
    return dx if training else lambda: dy * scale * (1 if weight is None else weight), *others
