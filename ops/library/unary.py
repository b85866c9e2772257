"""Functions of one element."""

import numpy as np

from ops import special
from ops.declare import Output, op, plain, sample, typed
from ops.domains import positive, within, without_overflow
from ops.dtypes import EVERY, FLOAT8, FLOATS, NUMBERS, WHOLE, Tensor

_UNIT = [within("x", -1, 1)]
_SIGNED = {"inputs": without_overflow("x"), "dtypes": NUMBERS}

plain("abs", np.abs, "|x|. The lowest int8 or int16 wraps to itself.", **_SIGNED)
plain("neg", np.negative, "-x. The lowest int8 or int16 wraps to itself.", **_SIGNED)
plain("sign", np.sign, "-1, 0 or 1. NaN stays NaN.", dtypes=NUMBERS)
plain("square", np.square, "x^2. Integers wrap.", without_overflow("x", factors=2), dtypes=NUMBERS)
plain("reciprocal", lambda x: 1 / x, "1 / x.")
plain("sqrt", np.sqrt, "The square root. NaN below 0.")
plain("rsqrt", lambda x: 1 / np.sqrt(x), "1 / sqrt(x).", [positive("x")])
plain("cbrt", np.cbrt, "The cube root, with the sign of x.")
plain("exp", np.exp, "e^x.")
plain("exp2", np.exp2, "2^x.")
plain("expm1", np.expm1, "e^x - 1, accurate near 0.")
plain("log", np.log, "The natural logarithm. -Inf at 0, and NaN below.")
plain("log2", np.log2, "The logarithm to base 2. -Inf at 0, and NaN below.")
plain("log10", np.log10, "The logarithm to base 10. -Inf at 0, and NaN below.")
plain("log1p", np.log1p, "log(1 + x), accurate near 0.", [within("x", -1)])
plain("sin", np.sin, "The sine, of radians.")
plain("cos", np.cos, "The cosine, of radians.")
plain("tan", np.tan, "The tangent, of radians.")
plain("asin", np.arcsin, "The inverse sine.", _UNIT)
plain("acos", np.arccos, "The inverse cosine.", _UNIT)
plain("atan", np.arctan, "The inverse tangent.")
plain("sinh", np.sinh, "The hyperbolic sine.")
plain("cosh", np.cosh, "The hyperbolic cosine.")
plain("tanh", np.tanh, "The hyperbolic tangent.")
plain("asinh", np.arcsinh, "The inverse hyperbolic sine.")
plain("acosh", np.arccosh, "The inverse hyperbolic cosine.", [within("x", 1)])
plain("atanh", np.arctanh, "The inverse hyperbolic tangent. Infinite at -1 and 1.", _UNIT)
plain("erf", special.erf, "The error function.")
plain("erfc", special.erfc, "1 - erf(x), accurate for large x.")
plain("erfinv", special.erfinv, "The inverse of erf. Infinite at -1 and 1.", _UNIT)
plain("bessel_i0e", special.i0e, "exp(-|x|) I0(x), the scaled modified Bessel function of order 0.")
plain("bessel_i1e", special.i1e, "exp(-|x|) I1(x), the scaled modified Bessel function of order 1.")
plain("floor", np.floor, "Rounds down.")
plain("ceil", np.ceil, "Rounds up.")
plain("trunc", np.trunc, "Rounds toward zero.")
plain("round", np.rint, "Rounds to the nearest integer, and ties to the even one.", also=["rint"])
plain("isnan", np.isnan, "Whether x is NaN.", outputs=[typed("bool")], dtypes=FLOATS + FLOAT8)
plain("isinf", np.isinf, "Whether x is +Inf or -Inf.", outputs=[typed("bool")])
plain("isfinite", np.isfinite, "Whether x is neither NaN nor Inf.", outputs=[typed("bool")], dtypes=FLOATS + FLOAT8)
plain("logical_not", np.logical_not, "Not x.", dtypes=["bool"])
plain("bitwise_not", np.invert, "Flips every bit.", dtypes=WHOLE, also=["invert"])


@op(outputs=[Output(dtype=lambda dtype: "float16" if dtype == "float32" else "float32")], dtypes=EVERY)
def cast(x: Tensor) -> Tensor:
    """x in the floating-point dtype of out, rounded to nearest. Set it with dtypes.out; it is float32, or float16
    from float32. Overflow gives Inf, or NaN in float8_e4m3fn."""
    return x


@op([within("x", -2e9, 2e9, finite=True)], [typed("int32")])
def cast_to_int(x: Tensor) -> Tensor:
    """x as an integer, rounded toward zero. Values that the dtype of out can't hold are not judged."""
    return np.trunc(x)


@op(example=sample(min=-0.5, max=1.25), also=["clip_by_value", "clamp"])
def clip(x: Tensor, *, min: float = -1.0, max: float = 1.0) -> Tensor:
    """minimum(maximum(x, min), max), so max wins if it is the lower. NaN stays NaN."""
    return np.clip(x, min, max)
