import numpy as np

from ops.attrs import Epsilon, Integer
from ops.declare import op
from ops.dtypes import Tensor
from ops.layout import Layout, Shape, filled_rows


def _softmax_layout(x: Shape, *, axis: int) -> Layout:
    dims, _ = filled_rows(x, axis)
    return {"x": dims, "out": dims}


def _rms_layout(x: Shape) -> Layout:
    return _softmax_layout(x, axis=-1) | {"gamma": x[-1:]}


def _layer_layout(x: Shape) -> Layout:
    return _rms_layout(x) | {"beta": x[-1:]}


@op(layout=_softmax_layout)
def softmax(x: Tensor, *, axis: Integer = -1) -> Tensor:
    """exp(x) / sum(exp(x)) along an axis. -Inf masks an element. A row that is all -Inf, or holds +Inf, is NaN."""
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


@op(["x", "gamma", "beta"], layout=_layer_layout)
def layer_norm(x: Tensor, gamma: Tensor, beta: Tensor, *, epsilon: Epsilon = 1e-5) -> Tensor:
    """(x - mean) / sqrt(variance + epsilon) gamma + beta over the last axis. The variance divides by n."""
    centred = x - x.mean(-1, keepdims=True)
    variance = np.square(centred).mean(-1, keepdims=True)
    return centred / np.sqrt(variance + epsilon) * gamma + beta


@op(["x", "gamma"], layout=_rms_layout)
def rms_norm(x: Tensor, gamma: Tensor, *, epsilon: Epsilon = 1e-6) -> Tensor:
    """x / sqrt(mean(x^2) + epsilon) gamma over the last axis."""
    return x / np.sqrt(np.square(x).mean(-1, keepdims=True) + epsilon) * gamma
