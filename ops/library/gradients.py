"""Gradients of elementwise ops. dy is the gradient of the output; y is the forward op's output."""

import math

import numpy as np

from ops import special
from ops.attrs import Number
from ops.axes import axes
from ops.bounds.composed import logistic
from ops.declare import op, plain, sample
from ops.domains import finite, indices, positive, within
from ops.dtypes import Tensor
from ops.library.activations import GELU_CUBIC, GELU_SLOPE

_OF_X = ["x", "dy"]
_OF_UNIT = [within("x", -1, 1), "dy"]
# Selecting and multiplying by 0 are both honest, and differ only at NaN and Inf.
_MASKED = finite("x", "dy")
_OF_PAIR = (finite("x", "y", "dy"), ["dx", "dy_out"])

plain("asin_grad", lambda x, dy: dy / np.sqrt(1 - x * x), "dy / sqrt(1 - x^2).", _OF_UNIT)
plain("acos_grad", lambda x, dy: -dy / np.sqrt(1 - x * x), "-dy / sqrt(1 - x^2).", _OF_UNIT)
plain("atan_grad", lambda x, dy: dy / (1 + x * x), "dy / (1 + x^2).", _OF_X)
plain("asinh_grad", lambda y, dy: dy / np.cosh(y), "dy / cosh(y).", [within("y", -80, 80), "dy"])
plain("acosh_grad", lambda y, dy: dy / np.sinh(y), "dy / sinh(y).", [within("y", 0, 80), "dy"])
plain("tanh_grad", lambda y, dy: dy * (1 - y * y), "dy (1 - y^2).", [within("y", -1, 1), "dy"])
plain("sigmoid_grad", lambda y, dy: dy * y * (1 - y), "dy y (1 - y).", [within("y", 0, 1), "dy"])
plain("sqrt_grad", lambda y, dy: 0.5 * dy / y, "dy / (2 y).", [positive("y"), "dy"])
plain("rsqrt_grad", lambda y, dy: -0.5 * y**3 * dy, "-y^3 dy / 2.", [positive("y"), "dy"])
plain("abs_grad", lambda x, dy: np.sign(x) * dy, "sign(x) dy, which is 0 at 0.", _MASKED)
plain("relu_grad", lambda x, dy: np.where(x > 0, dy, 0), "dy if x > 0, else 0.", _MASKED)
plain("relu6_grad", lambda x, dy: np.where((x > 0) & (x < 6), dy, 0), "dy if 0 < x < 6, else 0.", _MASKED)
plain("softplus_grad", lambda x, dy: dy * logistic(x), "dy sigmoid(x).", _MASKED)


@op(_MASKED)
def leaky_relu_grad(x: Tensor, dy: Tensor, *, alpha: Number = 0.01) -> Tensor:
    """dy if x > 0, else alpha dy."""
    return np.where(x > 0, dy, alpha * dy)


@op(_MASKED)
def elu_grad(x: Tensor, dy: Tensor, *, alpha: Number = 1.0) -> Tensor:
    """dy if x > 0, else dy alpha exp(x)."""
    return np.where(x > 0, dy, dy * alpha * np.exp(x))


@op(_MASKED)
def silu_grad(x: Tensor, dy: Tensor) -> Tensor:
    """dy s (1 + x (1 - s)), where s = sigmoid(x)."""
    gate = logistic(x)
    return dy * gate * (1 + x * (1 - gate))


@op(finite("gate", "up", "dy"), ["dgate", "dup"])
def swiglu_grad(gate: Tensor, up: Tensor, dy: Tensor) -> tuple[Tensor, Tensor]:
    """The gradients of silu(gate) up."""
    return silu_grad.reference(gate, dy * up), dy * gate * logistic(gate)


@op(_MASKED)
def gelu_grad(x: Tensor, dy: Tensor) -> Tensor:
    """dy (cdf(x) + x pdf(x)) of the standard normal: the gradient of gelu's erf form."""
    return dy * (special.ndtr(x) + x * np.exp(-0.5 * x * x) / math.sqrt(2 * math.pi))


@op(_MASKED)
def gelu_tanh_grad(x: Tensor, dy: Tensor) -> Tensor:
    """The gradient of gelu_tanh."""
    bent = np.tanh(GELU_SLOPE * (x + GELU_CUBIC * x**3))
    return 0.5 * dy * (1 + bent + x * (1 - bent * bent) * GELU_SLOPE * (1 + 3 * GELU_CUBIC * x * x))


@op(*_OF_PAIR)
def maximum_grad(x: Tensor, y: Tensor, dy: Tensor) -> tuple[Tensor, Tensor]:
    """The gradients of maximum(x, y) for x and for y. A tie sends all of dy to x."""
    return np.where(x >= y, dy, 0), np.where(x >= y, 0, dy)


@op(*_OF_PAIR)
def minimum_grad(x: Tensor, y: Tensor, dy: Tensor) -> tuple[Tensor, Tensor]:
    """The gradients of minimum(x, y) for x and for y. A tie sends all of dy to x."""
    return np.where(x <= y, dy, 0), np.where(x <= y, 0, dy)


@op(*_OF_PAIR)
def xdivy_grad(x: Tensor, y: Tensor, dy: Tensor) -> tuple[Tensor, Tensor]:
    """dy / y for x, and -dy x / y^2 for y. Both are 0 where x is 0."""
    return np.where(x == 0, 0, dy / y), np.where(x == 0, 0, -(x / (y * y)) * dy)


@op([*finite("x"), positive("y", finite=True), *finite("dy")], _OF_PAIR[1])
def xlogy_grad(x: Tensor, y: Tensor, dy: Tensor) -> tuple[Tensor, Tensor]:
    """dy log(y) for x, and dy x / y for y. Both are 0 where x is 0."""
    return np.where(x == 0, 0, dy * np.log(y)), dy * x / y


@op(
    finite("x", "slope", "dy"),
    ["dx", "dslope"],
    layout=axes(x="N c H W", slope="c", dy="N c H W", dx="N c H W", dslope="c"),
    example=sample([3, 8, 5, 7]),
    in_parts=True,
)
def prelu_grad(x: Tensor, slope: Tensor, dy: Tensor) -> tuple[Tensor, Tensor]:
    """The gradients of prelu, for x [N, C, H, W]. At 0 the slope applies."""
    return np.where(x > 0, dy, slope[:, None, None] * dy), np.where(x > 0, 0, x * dy).sum((0, 2, 3))


@op(
    [*finite("dy", "in_deriv"), indices("nlist", ("dy", 1))],
    layout=axes(dy="f A 3", in_deriv="f A _j 4 3", nlist="f A _j", out="f A _j 4"),
    example=sample({"dy": [2, 12, 3], "in_deriv": [2, 12, 7, 4, 3]}),
)
def prod_force_se_a_grad(dy: Tensor, in_deriv: Tensor, nlist: Tensor) -> Tensor:
    """DeePMD's force gradient: out[f, i, j, a] = sum over d of (dy[f, nlist[f, i, j], d] - dy[f, i, d])
    in_deriv[f, i, j, a, d]. Every neighbour slot is in use."""
    neighbours = dy[np.arange(len(dy))[:, None, None], nlist]
    return np.concatenate([neighbours[:, :, :, None] * in_deriv, -dy[:, :, None, None] * in_deriv], -1).sum(-1)
