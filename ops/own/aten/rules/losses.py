"""The losses that are ops of their own. PyTorch writes the others in simpler ops."""

from typing import Any

import numpy as np

from ops.bounds import exact
from ops.dtypes import Tensor
from ops.library import activations, losses
from ops.own.aten.rules.table import rule

_NONE, _MEAN = 0, 1


def _reduced(each: Tensor, reduction: int) -> Tensor:
    return each if reduction == _NONE else each.mean() if reduction == _MEAN else each.sum()


def _weighted(each: Tensor, weight: Tensor) -> Tensor:
    return each if weight is None else each * weight


@rule("mse_loss")
def _squared(x: Tensor, target: Tensor, reduction: int = _MEAN) -> Tensor:
    return _reduced(np.square(x - target), reduction)


def _huber(x: Tensor, target: Tensor, delta: float) -> Tensor:
    gap = np.abs(x - target)
    inner = np.minimum(gap, delta)
    return inner * (gap - 0.5 * inner)


@rule("huber_loss")
def _huber_loss(x: Tensor, target: Tensor, reduction: int = _MEAN, delta: float = 1.0) -> Tensor:
    return _reduced(_huber(x, target, delta), reduction)


@rule("smooth_l1_loss")
def _smooth_l1(x: Tensor, target: Tensor, reduction: int = _MEAN, beta: float = 1.0) -> Tensor:
    return _reduced(_huber(x, target, beta) / beta if beta else np.abs(x - target), reduction)


@rule("binary_cross_entropy")
def _binary(x: Tensor, target: Tensor, weight: Tensor = None, reduction: int = _MEAN) -> Tensor:
    return _reduced(_weighted(losses.binary_cross_entropy.reference(x, target), weight), reduction)


@rule("binary_cross_entropy_with_logits")
def _binary_of_logits(
    x: Tensor, target: Tensor, weight: Tensor = None, positive: Tensor = None, reduction: int = _MEAN
) -> Tensor:
    each = losses.sigmoid_cross_entropy_with_logits.reference(x, target)
    if positive is not None:
        each = each + (positive - 1) * target * activations.softplus.reference(-x)
    return _reduced(_weighted(each, weight), reduction)


def _labelled(x: Tensor, target: Tensor, weight: Tensor, ignored: int) -> tuple[Any, Any, Tensor]:
    """The axis of the classes, the labels along it, and which of them count."""
    axis, labels = min(x.ndim - 1, 1), exact(target).reshape(target.shape if x.ndim > 1 else ())
    counts = labels != ignored
    if (outside := counts & ((labels < 0) | (labels >= x.shape[axis]))).any():
        raise IndexError(f"target {labels[outside].flat[0]} is out of range for {x.shape[axis]} classes")
    return axis, np.expand_dims(np.where(counts, labels, 0), axis), np.expand_dims(counts, axis)


@rule("nll_loss_forward", "nll_loss2d_forward")
def _likelihood(x: Tensor, target: Tensor, weight: Tensor, reduction: int, ignored: int) -> tuple[Tensor, Tensor]:
    axis, labels, counts = _labelled(x, target, weight, ignored)
    weights = None if weight is None else weight[labels]
    each = np.where(counts, -_weighted(np.take_along_axis(x, labels, axis), weights), 0).squeeze(axis)
    total = counts.sum() if weights is None else np.where(counts, weights, 0).sum()
    if reduction == _NONE:
        return each, 0 if x.ndim > 1 else total
    return each.sum() / total if reduction == _MEAN else each.sum(), total


@rule("nll_loss_backward", "nll_loss2d_backward")
def _likelihood_backward(
    dy: Tensor, x: Tensor, target: Tensor, weight: Tensor, reduction: int, ignored: int, total: Tensor
) -> Tensor:
    axis, labels, counts = _labelled(x, target, weight, ignored)
    share = dy / total if reduction == _MEAN else np.expand_dims(dy, axis) if dy.ndim else dy
    classes = np.indices(x.shape, sparse=True)[axis]
    return np.where(counts & (classes == labels), -_weighted(share, None if weight is None else weight[labels]), 0)
