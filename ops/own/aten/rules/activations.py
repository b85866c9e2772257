"""Activations and their gradients.

One with a corner is written without a comparison, so that an operand near the corner leaves no doubt about the result.
"""

from typing import Any

import numpy as np

from ops.bounds import Bounded
from ops.bounds.composed import logistic
from ops.dtypes import Tensor
from ops.library import activations, gradients
from ops.own.aten.faults import random_op
from ops.own.aten.rules.elementwise import scaled
from ops.own.aten.rules.table import is_special, rewrite, rule, unknown_where, values_of

rule("relu", exact=True)(activations.relu.reference)
rule("sigmoid")(logistic)
rule("silu")(activations.silu.reference)
rule("mish")(activations.mish.reference)
rule("hardsigmoid")(activations.hard_gate)
rule("hardswish")(lambda x: x * activations.hard_gate(x))
rule("hardtanh")(lambda x, low=-1, high=1: np.clip(x, low, high))
rule("softshrink")(lambda x, threshold=0.5: activations.softshrink.reference(x, threshold=threshold))
rule("log_sigmoid_forward")(lambda x: (activations.logsigmoid.reference(x), 0))

rule("sigmoid_backward")(lambda dy, y: dy * y * (1 - y))
rule("tanh_backward")(lambda dy, y: dy * (1 - y * y))
rule("silu_backward")(lambda dy, x: gradients.silu_grad.reference(x, dy))
rule("threshold_backward", exact=True)(lambda dy, x, threshold: np.where(x <= threshold, 0, dy))
rule("log_sigmoid_backward")(lambda dy, x, _: dy * logistic(-x))


@rule("gelu")
def _gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    out = (activations.gelu_tanh if approximate == "tanh" else activations.gelu).reference(x)
    return unknown_where(out, np.isinf(values_of(x)))  # PyTorch's own gives NaN there


@rule("gelu_backward")
def _gelu_backward(dy: Tensor, x: Tensor, *, approximate: str = "none") -> Tensor:
    return (gradients.gelu_tanh_grad if approximate == "tanh" else gradients.gelu_grad).reference(x, dy)


@rule("leaky_relu", "_prelu_kernel")
def _leaky(x: Tensor, slope: Tensor = 0.01) -> Tensor:
    if is_special(slope).any():
        return np.where(x > 0, x, slope * x)
    return np.maximum(x, 0) + slope * np.minimum(x, 0)


@rule("elu")
def _elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    return scaled(np.maximum(x, 0) + scaled(np.exp(scaled(np.minimum(x, 0), input_scale)) - 1, alpha), scale)


@rule("celu")
def _celu(x: Tensor, alpha: float = 1) -> Tensor:
    return _elu(x, alpha, 1, 1 / alpha)


@rule("softplus")
def _softplus(x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    smooth = scaled(activations.softplus.reference(steep := scaled(x, beta)), 1 / beta)
    # From the usual threshold on, the two differ by less than a rounding to float32.
    if threshold >= 20 and isinstance(x, Bounded) and x.arithmetic.precision != "float64":
        return smooth
    return np.where(steep > threshold, x, smooth)


@rule("glu")
def _glu(x: Tensor, dim: int = -1) -> Tensor:
    up, gate = np.split(x, 2, dim)
    return up * logistic(gate)


@rewrite("native_dropout")
def _dropout(x: Any, rate: float, train: bool | None) -> Any:
    if rate and train is not False:
        raise random_op("dropout")
    return x.clone(), x.new_ones(x.shape).bool()


@rewrite("rrelu_with_noise")
def _random_leaky(x: Any, _: Any, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, **__: Any) -> Any:
    if training:
        raise random_op("rrelu")
    return x.clamp_min(0) + (lower + upper) / 2 * x.clamp_max(0)
