"""Arithmetic, comparisons, conversions and constants."""

import operator
from typing import Any

import numpy as np
import torch

from ops import special
from ops.bounds import Bounded, either
from ops.dtypes import Tensor
from ops.own.aten.rules.table import rewrite, rule

_SAME_NAME = "exp exp2 expm1 log log2 log10 log1p sqrt sin cos tan sinh cosh tanh hypot logaddexp square fmod remainder"
_EXACT_SAME_NAME = (
    "abs maximum minimum fmax fmin signbit copysign isnan isinf gcd lcm "
    "logical_and logical_or logical_xor logical_not bitwise_and bitwise_or bitwise_xor"
)
for _name in _SAME_NAME.split():
    rule(_name)(getattr(np, _name))
for _name in _EXACT_SAME_NAME.split():
    rule(_name, exact=True)(getattr(np, _name))
for _name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh"):
    rule(f"a{_name}")(getattr(np, f"arc{_name}"))
for _name in ("eq", "ne", "lt", "le", "gt", "ge", "neg"):
    rule(_name, exact=True)(getattr(operator, _name))
for _name in ("erf", "erfc", "erfinv", "xlogy"):
    rule(_name)(getattr(special, _name))
for _name in ("floor", "ceil", "trunc"):
    rule(_name, exact=True)(getattr(np, _name))

rule("sign", "sgn", exact=True)(lambda x: np.sign(np.where(np.isnan(x), 0, x)) if x.dtype.kind != "b" else x)
rule("bitwise_not", exact=True)(np.invert)
rule("bitwise_left_shift", "__lshift__")(np.left_shift)
rule("bitwise_right_shift", "__rshift__")(np.right_shift)
rule("special_i0e")(special.i0e)
rule("special_i1e")(special.i1e)
rule("mul")(operator.mul)
rule("floor_divide")(operator.floordiv)
rule("reciprocal")(lambda x: 1 / x)
rule("rsqrt")(lambda x: 1 / np.sqrt(x))
rule("where", exact=True)(np.where)
rule("masked_fill")(lambda x, mask, value: np.where(mask, value, x))
rule("clamp_min")(np.maximum)
rule("clamp_max")(np.minimum)
rule("round")(lambda x, decimals=0: np.round(x, decimals))

rule("clone", "lift_fresh_copy", exact=True)(lambda x, **_: x)
rule("_to_copy")(lambda x, **_: x)
rule("copy")(lambda _, source, non_blocking=False: source)
rule("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", exact=True)(lambda *_, **__: 0)
rule("zeros", "zeros_like", "new_zeros", "zero", "_efficientzerotensor", exact=True)(lambda *_, **__: 0)
rule("ones", "ones_like", "new_ones", exact=True)(lambda *_, **__: 1)
rule("full", "full_like", "new_full", "fill", "scalar_tensor")(lambda *args, **_: args[-1])
rule("eye", exact=True)(lambda *sizes, **_: np.eye(*sizes))


def scaled(x: Tensor, factor: Any) -> Tensor:
    return x if factor == 1 else x * factor


@rule("arange")
def _arange(*limits: Any, **_: Any) -> Tensor:
    return np.arange(*limits)


@rule("add")
def _add(a: Tensor, b: Tensor, alpha: Any = 1) -> Tensor:
    return a + scaled(b, alpha)


@rule("sub")
def _subtract(a: Tensor, b: Tensor, alpha: Any = 1) -> Tensor:
    return a - scaled(b, alpha)


@rule("rsub")
def _subtract_from(a: Tensor, b: Tensor, alpha: Any = 1) -> Tensor:
    return b - scaled(a, alpha)


@rule("div")
def _divide(a: Tensor, b: Tensor, *, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode != "trunc":
        return a // b if rounding_mode else a / b
    whole = a.dtype.kind != "f" and (isinstance(b, int) or getattr(b, "dtype", None) == np.int64)
    return (a - np.fmod(a, b)) // b if whole else np.trunc(a / b)


@rule("pow")
def _power(base: Tensor, exponent: Tensor) -> Tensor:
    return base**exponent


@rule("clamp")
def _clamp(x: Tensor, min: Tensor = None, max: Tensor = None) -> Tensor:
    x = x if min is None else np.maximum(x, min)
    return x if max is None else np.minimum(x, max)


@rule("addcmul")
def _add_product(x: Tensor, a: Tensor, b: Tensor, *, value: Any = 1) -> Tensor:
    return x + scaled(a, value) * b


@rule("addcdiv")
def _add_quotient(x: Tensor, a: Tensor, b: Tensor, *, value: Any = 1) -> Tensor:
    return x + scaled(a, value) / b


@rule("lerp")
def _between(start: Tensor, end: Tensor, weight: Tensor) -> Tensor:
    weight = start.lift(weight) if isinstance(start, Bounded) else weight
    return either(start + weight * (end - start), end - (end - start) * (1 - weight))


@rewrite("_conj", "conj_physical", "_conj_physical")
def _conjugate(x: Any) -> Any:
    if not x.is_complex():
        return x
    real, imaginary = torch.view_as_real(x).unbind(-1)
    return torch.view_as_complex(torch.stack([real, -imaginary], -1))
