"""Functions of two or three elements. Their inputs broadcast as in NumPy; a shape left out is the first input's."""

from typing import Any

import numpy as np

from ops import special
from ops.attrs import Epsilon, Number
from ops.axes import broadcast
from ops.bounds import either
from ops.declare import op, plain, sample, typed
from ops.domains import Input, finite, mask, positive, within, without_overflow
from ops.dtypes import EVERY, FLOAT8, NUMBERS, UNSIGNED, WHOLE, Tensor

_SAMPLE = sample({"x": [5, 9, 33], "y": [9, 1]})
_ORDERED = NUMBERS + UNSIGNED
_HALF_RANGE = without_overflow("x", "y", terms=2)
_DIVISION = [*without_overflow("x"), Input("y", divisor=True)]
_SHIFT: list[str | Input] = ["x", Input("y", shifts="x")]
_PAIR: dict[str, Any] = {"layout": broadcast("x", "y"), "example": _SAMPLE}
_XY = ["x", "y"]
_TEST = {"inputs": _XY, "outputs": [typed("bool")], "dtypes": _ORDERED + FLOAT8, **_PAIR}

plain("add", np.add, "x + y. Integers wrap.", _HALF_RANGE, dtypes=_ORDERED, **_PAIR)
plain("sub", np.subtract, "x - y. Integers wrap.", _HALF_RANGE, dtypes=_ORDERED, **_PAIR)
plain("mul", np.multiply, "x y. Integers wrap.", without_overflow("x", "y", factors=2), dtypes=_ORDERED, **_PAIR)
plain("div", np.divide, "x / y.", _XY, also=["realdiv"], **_PAIR)
plain("div_no_nan", lambda x, y: np.where(y == 0, 0, x / y), "x / y, or 0 where y is 0.", _XY, **_PAIR)
plain("xdivy", lambda x, y: np.where(x == 0, 0, x / y), "x / y, or 0 where x is 0.", _XY, **_PAIR)
plain("xlogy", special.xlogy, "x log(y), or 0 where x is 0 and y is not NaN.", ["x", positive("y")], **_PAIR)
plain("pow", np.power, "x^y.", [positive("x"), "y"], **_PAIR)
plain("atan2", np.arctan2, "The angle whose tangent is x / y, from -pi to pi.", _XY, **_PAIR)
plain("hypot", np.hypot, "sqrt(x^2 + y^2).", _XY, **_PAIR)
plain("logaddexp", np.logaddexp, "log(exp(x) + exp(y)), without overflow.", _XY, **_PAIR)
plain("copysign", np.copysign, "|x| with the sign bit of y.", _XY, **_PAIR)
plain("square_difference", lambda x, y: np.square(x - y), "(x - y)^2.", _XY, **_PAIR)
plain("maximum", np.maximum, "The larger of x and y. A NaN wins.", _XY, dtypes=_ORDERED, **_PAIR)
plain("minimum", np.minimum, "The smaller of x and y. A NaN wins.", _XY, dtypes=_ORDERED, **_PAIR)
plain("fmax", np.fmax, "The larger of x and y. A NaN loses.", _XY, **_PAIR)
plain("fmin", np.fmin, "The smaller of x and y. A NaN loses.", _XY, **_PAIR)
plain("mod", np.remainder, "The remainder of x / y, with the sign of y.", _DIVISION, dtypes=NUMBERS, **_PAIR)
plain("truncatemod", np.fmod, "The remainder of x / y, with the sign of x.", _DIVISION, dtypes=NUMBERS, **_PAIR)
plain("equal", np.equal, "x == y. NaN equals nothing.", **_TEST)
plain("not_equal", np.not_equal, "x != y. True beside a NaN.", **_TEST)
plain("greater", np.greater, "x > y. False beside a NaN.", **_TEST)
plain("greater_equal", np.greater_equal, "x >= y. False beside a NaN.", **_TEST)
plain("less", np.less, "x < y. False beside a NaN.", **_TEST)
plain("less_equal", np.less_equal, "x <= y. False beside a NaN.", **_TEST)
plain("logical_and", np.logical_and, "x and y.", _XY, dtypes=["bool"], **_PAIR)
plain("logical_or", np.logical_or, "x or y.", _XY, dtypes=["bool"], **_PAIR)
plain("logical_xor", np.logical_xor, "x or y, but not both.", _XY, dtypes=["bool"], **_PAIR)
plain("bitwise_and", np.bitwise_and, "x & y.", _XY, dtypes=WHOLE, **_PAIR)
plain("bitwise_or", np.bitwise_or, "x | y.", _XY, dtypes=WHOLE, **_PAIR)
plain("bitwise_xor", np.bitwise_xor, "x ^ y.", _XY, dtypes=WHOLE, **_PAIR)
plain("left_shift", np.left_shift, "x << y, wrapping.", _SHIFT, dtypes=UNSIGNED, **_PAIR)
plain("right_shift", np.right_shift, "x >> y, keeping the sign.", _SHIFT, dtypes=WHOLE, **_PAIR)


@op(_DIVISION, dtypes=NUMBERS, **_PAIR)
def floordiv(x: Tensor, y: Tensor) -> Tensor:
    """floor(x / y). For floats the quotient is rounded first, so either neighbour passes where it is nearly whole."""
    return np.floor(x / y) + 0 if x.dtype.kind == "f" else x // y


@op(_DIVISION, dtypes=NUMBERS, **_PAIR)
def truncate_div(x: Tensor, y: Tensor) -> Tensor:
    """x / y rounded toward zero, as C divides integers."""
    return np.trunc(x / y) if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y


@op(_XY, [typed("bool")], layout=_PAIR["layout"], example=_SAMPLE | {"attrs": {"tolerance": 0.5}})
def approximate_equal(x: Tensor, y: Tensor, *, tolerance: Epsilon = 1e-5) -> Tensor:
    """|x - y| < tolerance."""
    return np.abs(x - y) < tolerance


@op(_XY, layout=_PAIR["layout"], example=_SAMPLE | {"attrs": {"alpha": 1.5, "beta": -0.3}}, also=["axpy", "blas_axby"])
def axpby(x: Tensor, y: Tensor, *, alpha: Number = 1.0, beta: Number = 1.0) -> Tensor:
    """alpha x + beta y."""
    return alpha * x + beta * y


@op(["x", "y", mask("condition")], dtypes=EVERY, layout=broadcast("x", "y", "condition"), also=["select"])
def where(x: Tensor, y: Tensor, condition: Tensor) -> Tensor:
    """x where the condition holds, else y."""
    return np.where(condition, x, y)


@op(["x", "y", "z"], layout=broadcast("x", "y", "z"), also=["scale", "fma"])
def mul_add(x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    """x y + z, fused or not."""
    return x * y + z


@op([*finite("x", "y"), within("weight", 0, 1)], layout=broadcast("x", "y", "weight"))
def lerp(x: Tensor, y: Tensor, weight: Tensor) -> Tensor:
    """x + weight (y - x), computed from either end."""
    return either(x + weight * (y - x), y - (y - x) * (1 - weight))
