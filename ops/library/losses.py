"""Losses and their gradients, for each element or row. Averaging over a batch is left to reduce_mean."""

from typing import Annotated

import numpy as np
from pydantic import Field

from ops import special
from ops.attrs import Epsilon, Fraction, Positive
from ops.axes import axes, filled
from ops.bounds import composed, either
from ops.bounds.composed import logistic
from ops.declare import op, plain, sample
from ops.domains import Input, finite, indices, within
from ops.dtypes import Tensor
from ops.library.activations import softplus
from ops.stitching import places_along

Label = Annotated[int, Field(strict=True, ge=-(1 << 31), lt=1 << 31, description="an integer")]

_PAIR, _GRAD = ["x", "target"], finite("x", "target", "dy")
_PROBABILITY = within("target", 0, 1, finite=True)
_LABELLED = [*finite("logits"), indices("labels", ("logits", -1))]
_CLASSES = axes(check=filled("C"), logits="... C", labels="...", out="...")
_CLASS_GRADIENTS = axes(check=filled("C"), logits="... C", labels="...", dy="...", out="... C")
_IGNORABLE = [*finite("logits"), Input("labels", below=("logits", -1), also=("ignore_index",), dtype="int64")]
_SMOOTHED = sample(label_smoothing=0.1)

plain("l1_loss", lambda x, target: np.abs(x - target), "|x - target|.", _PAIR)
plain("l1_loss_grad", lambda x, target, dy: np.sign(x - target) * dy, "sign(x - target) dy.", _GRAD)
plain("mse_loss_grad", lambda x, target, dy: 2 * (x - target) * dy, "2 (x - target) dy.", _GRAD)


@op(_PAIR, layout=axes(check=filled("N"), x="... N", target="... N", out="..."), in_parts=True)
def mse_loss(x: Tensor, target: Tensor) -> Tensor:
    """The mean of (x - target)^2 over the last axis."""
    return np.square(x - target).mean(-1)


@op(layout=axes(x="... N", out="..."), in_parts=True)
def l2loss(x: Tensor) -> Tensor:
    """Half the sum of x^2 over the last axis."""
    return 0.5 * np.square(x).sum(-1)


@op(_PAIR, example=sample(beta=0.75))
def smooth_l1_loss(x: Tensor, target: Tensor, *, beta: Positive = 1.0) -> Tensor:
    """With d = |x - target|: d^2 / (2 beta) if d < beta, else d - beta / 2."""
    gap = np.abs(x - target)
    return np.where(gap < beta, 0.5 * gap * gap / beta, gap - 0.5 * beta)


@op(_GRAD, example=sample(beta=0.75))
def smooth_l1_loss_grad(x: Tensor, target: Tensor, dy: Tensor, *, beta: Positive = 1.0) -> Tensor:
    """clip((x - target) / beta, -1, 1) dy."""
    return np.clip((x - target) / beta, -1, 1) * dy


@op([*finite("x"), _PROBABILITY])
def kldiv_loss(x: Tensor, target: Tensor) -> Tensor:
    """target (log(target) - x), where x holds log-probabilities. It is 0 where target is 0."""
    return special.xlogy(target, target) - target * x


@op([*finite("x"), _PROBABILITY, *finite("dy")])
def kldiv_loss_grad(x: Tensor, target: Tensor, dy: Tensor) -> Tensor:
    """-target dy: the gradient of kldiv_loss for x."""
    return -target * dy


@op([within("x", 0, 1, finite=True), _PROBABILITY])
def binary_cross_entropy(x: Tensor, target: Tensor) -> Tensor:
    """-(target log(x) + (1 - target) log(1 - x)), with each logarithm at least -100."""
    return -(target * np.maximum(np.log(x), -100) + (1 - target) * np.maximum(np.log(1 - x), -100))


@op([*finite("logits"), _PROBABILITY])
def sigmoid_cross_entropy_with_logits(logits: Tensor, target: Tensor) -> Tensor:
    """softplus(logits) - logits target: binary_cross_entropy of sigmoid(logits), without overflow."""
    return either(softplus.reference(logits) - logits * target, (1 - target) * logits + softplus.reference(-logits))


@op([*finite("logits"), _PROBABILITY, *finite("dy")])
def sigmoid_cross_entropy_with_logits_grad(logits: Tensor, target: Tensor, dy: Tensor) -> Tensor:
    """(sigmoid(logits) - target) dy."""
    return (logistic(logits) - target) * dy


def _at_labels(rows: Tensor, labels: Tensor) -> Tensor:
    return np.take_along_axis(rows, labels[..., None], -1)[..., 0]


def _chances(logits: Tensor) -> Tensor:
    return either(composed.softmax(logits, -1), np.exp(composed.log_softmax(logits, -1)))


def _surprise(logits: Tensor, labels: Tensor) -> Tensor:
    shifted = -_at_labels(composed.log_softmax(logits, -1), labels)
    return either(shifted, composed.logsumexp(logits, -1) - _at_labels(logits, labels))


@op(_LABELLED, layout=_CLASSES, also=["sparse_softmax_cross_entropy_with_logits"], in_parts=True)
def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """logsumexp(logits) - logits[label] for each row, with classes on the last axis. No label is ignored."""
    return _surprise(logits, labels)


@op([*_LABELLED, *finite("dy")], layout=_CLASS_GRADIENTS, in_parts=True)
def cross_entropy_grad(logits: Tensor, labels: Tensor, dy: Tensor) -> Tensor:
    """(softmax(logits) - one_hot(label)) dy."""
    chances = _chances(logits)
    chosen, dy = labels[..., None] == places_along(logits), dy[..., None]
    return either((chances - chosen) * dy, chances * dy - chosen * dy)


@op(_IGNORABLE, layout=_CLASSES, example=_SMOOTHED, in_parts=True)
def smoothed_cross_entropy(
    logits: Tensor, labels: Tensor, *, ignore_index: Label = -100, label_smoothing: Fraction = 0.0
) -> Tensor:
    """PyTorch's cross_entropy for each row: (1 - s) cross_entropy - s mean(log_softmax(logits)), where s is
    label_smoothing. It is 0 where the label is ignore_index."""
    counts = labels != ignore_index
    loss = _surprise(logits, np.where(counts, labels, 0))
    if label_smoothing:
        spread = either(-composed.log_softmax(logits, -1).mean(-1), composed.logsumexp(logits, -1) - logits.mean(-1))
        loss = (1 - label_smoothing) * loss + label_smoothing * spread
    return np.where(counts, loss, 0)


@op([*_IGNORABLE, *finite("dy")], layout=_CLASS_GRADIENTS, example=_SMOOTHED)
def smoothed_cross_entropy_grad(
    logits: Tensor, labels: Tensor, dy: Tensor, *, ignore_index: Label = -100, label_smoothing: Fraction = 0.0
) -> Tensor:
    """(softmax(logits) - (1 - s) one_hot(label) - s / classes) dy, and 0 in a row whose label is ignore_index."""
    chances, classes = _chances(logits), logits.shape[-1]
    chosen, dy = (labels[..., None] == places_along(logits)) * (1 - label_smoothing), dy[..., None]
    chances = chances - label_smoothing / classes
    gradient = either((chances - chosen) * dy, chances * dy - chosen * dy)
    return np.where(labels[..., None] != ignore_index, gradient, 0)


@op(_LABELLED, layout=_CLASSES, in_parts=True)
def nll_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """-logits[label] for each row, where logits are already log-probabilities."""
    return -_at_labels(logits, labels)


@op(_LABELLED, layout=_CLASSES, in_parts=True)
def focal_loss(logits: Tensor, labels: Tensor, *, gamma: Epsilon = 2.0) -> Tensor:
    """-(1 - p)^gamma log(p) for each row, where p is softmax(logits)[label]."""
    loss = _surprise(logits, labels)
    return np.maximum(1 - np.exp(-loss), 0) ** gamma * loss


@op(
    [*finite("logits"), _PROBABILITY],
    layout=axes(check=filled("C"), logits="... C", target="... C", out="..."),
    also=["softmaxcrossentropywithlogits"],
    in_parts=True,
)
def softmax_cross_entropy_with_logits(logits: Tensor, target: Tensor) -> Tensor:
    """-sum(target log_softmax(logits)) over the last axis. target need not add up to 1."""
    return -(target * composed.log_softmax(logits, -1)).sum(-1)


@op(finite("anchor", "near", "far"), layout=axes(anchor="... N", near="... N", far="... N", out="..."), in_parts=True)
def triplet_loss(anchor: Tensor, near: Tensor, far: Tensor, *, margin: Epsilon = 1.0) -> Tensor:
    """max(sum((anchor - near)^2) - sum((anchor - far)^2) + margin, 0) over the last axis."""
    return np.maximum(np.square(anchor - near).sum(-1) - np.square(anchor - far).sum(-1) + margin, 0)
