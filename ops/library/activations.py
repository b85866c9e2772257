import math

import numpy as np

from ops import special
from ops.attrs import Epsilon, Fraction, Number, Positive
from ops.axes import axes, quotient
from ops.bounds.composed import logistic
from ops.bounds.selection import either
from ops.declare import op, plain, sample
from ops.domains import finite, mask
from ops.dtypes import NUMBERS, Tensor


def hard_gate(x: Tensor) -> Tensor:
    return either(np.clip(x + 3, 0, 6) / 6, np.clip(x * (1 / 6) + 0.5, 0, 1))


@op(dtypes=NUMBERS)
def relu(x: Tensor) -> Tensor:
    """max(x, 0). NaN stays NaN."""
    return np.maximum(x, 0)


@op()
def sigmoid(x: Tensor) -> Tensor:
    """1 / (1 + exp(-x))."""
    return logistic(x)


@op()
def gelu(x: Tensor) -> Tensor:
    """x (1 + erf(x / sqrt(2))) / 2: the exact form, not the tanh approximation."""
    return 0.5 * x * (1 + special.erf(x / math.sqrt(2)))


_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805
GELU_SLOPE, GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715
_GATED = ["gate", "up"]

plain("relu6", lambda x: np.clip(x, 0, 6), "min(max(x, 0), 6). NaN stays NaN.")
plain("softsign", lambda x: x / (1 + np.abs(x)), "x / (1 + |x|).")
plain("hardsigmoid", hard_gate, "min(max(x + 3, 0), 6) / 6.")
plain("hardswish", lambda x: x * hard_gate(x), "x min(max(x + 3, 0), 6) / 6.")
plain("relu_squared", lambda x: np.square(np.maximum(x, 0)), "max(x, 0)^2.")


@op(also=["swish"])
def silu(x: Tensor) -> Tensor:
    """x sigmoid(x)."""
    return x * logistic(x)


@op()
def quick_gelu(x: Tensor) -> Tensor:
    """x sigmoid(1.702 x)."""
    return x * logistic(1.702 * x)


@op()
def gelu_tanh(x: Tensor) -> Tensor:
    """x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2."""
    near = np.clip(x, -100, 100)
    return 0.5 * x * (1 + np.tanh(GELU_SLOPE * (near + GELU_CUBIC * near**3)))


@op()
def softplus(x: Tensor) -> Tensor:
    """log(1 + exp(x)), without overflow."""
    return np.maximum(x, 0) + np.log(1 + np.exp(-np.abs(x)))


@op(also=["log_sigmoid"])
def logsigmoid(x: Tensor) -> Tensor:
    """log(sigmoid(x)), without overflow."""
    return -softplus.reference(-x)


@op()
def mish(x: Tensor) -> Tensor:
    """x tanh(softplus(x))."""
    return x * np.tanh(softplus.reference(x))


@op()
def leaky_relu(x: Tensor, *, alpha: Number = 0.01) -> Tensor:
    """x if x > 0, else alpha x."""
    return np.where(x > 0, x, alpha * x)


@op()
def elu(x: Tensor, *, alpha: Number = 1.0) -> Tensor:
    """x if x > 0, else alpha (exp(x) - 1)."""
    return np.where(x > 0, x, alpha * (np.exp(x) - 1))


@op()
def selu(x: Tensor) -> Tensor:
    """1.0507009873554805 elu(x), with alpha 1.6732632423543772."""
    return _SELU_SCALE * elu.reference(x, alpha=_SELU_ALPHA)


@op()
def softshrink(x: Tensor, *, threshold: Epsilon = 0.5) -> Tensor:
    """x moved toward 0 by the threshold, and no further than 0."""
    return x - np.clip(x, -threshold, threshold)


@op(example=sample(cap=3))
def softcap(x: Tensor, *, cap: Positive = 30.0) -> Tensor:
    """cap tanh(x / cap)."""
    return cap * np.tanh(x / cap)


@op(["x", "slope"], layout=axes(x="n c ...", slope="c", out="n c ..."), example=sample([3, 8, 7, 9]))
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    """x if x > 0, else slope x, with one slope for each channel on axis 1."""
    return np.where(x > 0, x, slope.reshape(slope.shape + (1,) * (x.ndim - 2)) * x)


plain("glu", lambda gate, up: logistic(gate) * up, "sigmoid(gate) up.", _GATED)
swiglu = plain("swiglu", lambda gate, up: silu.reference(gate) * up, "silu(gate) up.", _GATED)
plain("geglu", lambda gate, up: gelu.reference(gate) * up, "gelu(gate) up, with the erf form of gelu.", _GATED)


@op(layout=axes(x="... _n", out="... _h", _h=lambda s: quotient(s._n, 2, "the last axis")), example=sample([33, 66]))
def silu_and_mul(x: Tensor) -> Tensor:
    """SwiGLU on one tensor: silu of the first half of the last axis, times the second half."""
    return swiglu.reference(*np.split(x, 2, -1))


@op([*finite("x"), mask("keep")])
def dropout(x: Tensor, keep: Tensor, *, rate: Fraction = 0.1) -> Tensor:
    """x keep / (1 - rate), for a mask that is given."""
    return x * keep / (1 - rate)
