"""Each elementwise function: how it carries its operands' errors, and what it may add itself."""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ops.bounds import compiled_rules, tiled_loops
from ops.bounds.arithmetic import Step, record
from ops.bounds.array import Bounded
from ops.bounds.compiled_rules import NO_ROUNDING, Rounded, Rounding, mapped
from ops.bounds.tiled_loops import Operation
from ops.dtypes import Array
from ops.jit import compiled

Carry = Callable[..., Array | None]
"""How far the operands' errors can move a step's value. Takes the ufunc, the value and the operands."""


class Function(NamedTuple):
    carry: Carry | Operation
    ulps: int = 0
    """Allowed on top of the rounding, relative to the result."""
    absolute: bool = False
    """Count those ULPs at 1, not at the result: common approximations only promise that much near a zero."""
    fast: "Function | None" = None
    """What takes its place under fast math."""
    floor_ulps: int = 0
    """Allowed as well, counted at 1."""
    steps: int = 1
    """How many roundings it takes where libraries build it from simpler functions, as XLA does in 16 bits."""
    factor: float = 1.0
    """A constant among those steps."""
    values: Callable[[Array], Array] | None = None
    """What stands in for a slow ufunc."""
    one_pass: Callable[[Bounded, Rounding], Rounded] | None = None
    """The whole step, where that is quicker than the ufunc and then `carry`."""


class Difference(Bounded):
    """A difference that remembers its terms, for `exp`."""

    terms: tuple[Array, Array]


def _sum_of(first: Array | None, second: Array | None) -> Array | None:
    return second if first is None else first if second is None else first + second


def _added(_: np.ufunc, value: Array, a: Bounded, b: Bounded) -> Array | None:
    return _sum_of(a.error, b.error)


def _exp(a: Bounded, rounding: Rounding, *, scale: float = 1.0, error: Array | None = None) -> Rounded:
    # GPUs and vector libraries compute exp2(x * log2(e)), which rounds the constant and the product.
    # exp2(x * log2(e) - max * log2(e)) and exp(x - logsumexp) also round the terms before they cancel.
    record(Step.EXPONENTIAL)
    argument, terms = (a.value, a.error if error is None else error), a.terms if isinstance(a, Difference) else None
    return compiled_rules.exponential(argument, terms, a.arithmetic.library.roundoff, rounding, scale)


def _exponential(_: np.ufunc, value: Array, a: Bounded) -> Array:
    return _exp(a, NO_ROUNDING).error


def _power_of_two(_: np.ufunc, value: Array, a: Bounded) -> Array:
    """It may be exp(x ln 2), whose constant and product round as any step does."""
    return _exp(a, NO_ROUNDING, scale=math.log(2), error=_rounded_argument(a, 2 * a.arithmetic.step.roundoff)).error


def _rounded_argument(a: Bounded, relative: float) -> Array:
    return np.asarray(a.margin + np.where(np.isfinite(a.value), np.abs(a.value), 0) * relative)


def _monotone(ufunc: np.ufunc, value: Array, a: Bounded) -> Array | None:
    if a.error is None:
        return None
    lows, highs = np.asarray(a.value - a.error), np.asarray(a.value + a.error)
    return mapped(_furthest, value, ufunc(lows, out=lows), ufunc(highs, out=highs), a.error)


def _concave(ufunc: np.ufunc, value: Array, a: Bounded) -> Array | None:
    """It rises ever more slowly, so the lower end moves it most."""
    if a.error is None:
        return None
    lows = np.asarray(a.value - a.error)
    return mapped(_furthest, value, ufunc(lows, out=lows), value, a.error)


@compiled
def _furthest(values: Array, lows: Array, highs: Array, errors: Array, moved: Array) -> None:
    for i in range(values.size):
        down, up = abs(lows[i] - values[i]), abs(highs[i] - values[i])
        moved[i] = np.inf if errors[i] == np.inf else down if (down > up) | (down != down) else up


def _saturating(_: np.ufunc, value: Array, a: Bounded) -> Array | None:
    return None if a.error is None else mapped(tiled_loops.carry_through_tanh, a.value, a.error, value)


def _error_function(_: np.ufunc, value: Array, a: Bounded) -> Array | None:
    return None if a.error is None else mapped(tiled_loops.carry_through_erf, a.value, a.error)


def _unit_slope(_: np.ufunc, value: Array, a: Bounded) -> Array | None:
    return a.error


def _steep(ufunc: np.ufunc, value: Array, a: Bounded) -> Array | None:
    """For functions that are computed from a rounded argument: that of an exponential, or the square in 1 - x^2."""
    reach = _rounded_argument(a, 2 * a.arithmetic.library.roundoff)
    return _monotone(ufunc, value, Bounded(a.value, reach, a.arithmetic))


def _tangent(ufunc: np.ufunc, value: Array, a: Bounded) -> Array | None:
    moved = _monotone(ufunc, value, a)
    return None if moved is None else np.where(a.margin >= np.abs(np.cos(a.value)), np.inf, moved)


def _turned(_: np.ufunc, value: Array, a: Bounded) -> Array:
    """The hardware's sine takes its angle in turns, as a rounded product."""
    return _rounded_argument(a, 4 * a.arithmetic.library.roundoff)


def _turned_tangent(ufunc: np.ufunc, value: Array, a: Bounded) -> Array | None:
    """A quotient of the hardware's sine and cosine, whose own errors count as those of the angle."""
    reach = _turned(ufunc, value, a) + 12 * a.arithmetic.library.roundoff
    return _tangent(ufunc, value, Bounded(a.value, reach, a.arithmetic))


def _angle(_: np.ufunc, value: Array, y: Bounded, x: Bounded) -> Array | None:
    if (reach := _sum_of(y.error, x.error)) is None:
        return None
    across_cut = (y.margin > 0) & (y.margin >= np.abs(y.value)) & (x.value < 0)
    moved = np.where(reach > 0, reach / np.maximum(np.hypot(y.value, x.value) - reach, 0), 0)
    return np.where(across_cut, np.inf, moved)


def _raised(ufunc: np.ufunc, value: Array, base: Bounded, exponent: Bounded) -> Array:
    # GPUs and vector libraries compute exp2(y * log2(x)), whose argument is rounded.
    moved = np.abs(value * np.log(np.where(value == 0, 1, np.abs(value)))) * (4 * base.arithmetic.library.roundoff)
    if base.is_exact and exponent.is_exact:
        return np.asarray(moved)
    ends = ((each.value - each.margin, each.value + each.margin) for each in (base, exponent))
    moved = moved + np.max([np.abs(ufunc(*corner) - value) for corner in itertools.product(*ends)], 0)
    return np.where((base.margin > 0) & (base.margin >= np.abs(base.value)), np.inf, moved)


def _raised_roughly(ufunc: np.ufunc, value: Array, base: Bounded, exponent: Bounded) -> Array:
    """The hardware's logarithm errs by ULPs of 1, which the exponent multiplies. It has none for a negative base."""
    moved = np.abs(value) * np.expm1(np.abs(exponent.value) * (8 * base.arithmetic.library.roundoff))
    return np.asarray(_raised(ufunc, value, base, exponent) + moved)


def _logarithm(steps: int = 1, factor: float = 1.0) -> Function:
    accurate = Function(_concave, 4, steps=steps, factor=factor)
    return accurate._replace(fast=accurate._replace(floor_ulps=4))


FUNCTIONS = {
    "add": Function(Operation.ADD),
    "subtract": Function(Operation.SUBTRACT),
    "multiply": Function(Operation.MULTIPLY),
    "divide": Function(Operation.DIVIDE, 2, steps=2),  # a product with the reciprocal
    "sqrt": Function(_concave, 2),
    "exp": Function(_exponential, 4, one_pass=_exp),
    "exp2": Function(_power_of_two, 4),
    "expm1": Function(_exponential, 4, steps=4),
    "log1p": Function(_concave, 4),
    "arctan": Function(_monotone, 4),
    # The fast forms are NVIDIA's instructions, with the errors that CUDA's programming guide gives for them.
    "log": _logarithm(),
    "log2": _logarithm(steps=3, factor=math.log(2)),
    "log10": _logarithm(steps=3, factor=math.log(10)),
    # 2 sigmoid(2x) - 1 is the idiom where there is no tanh.
    "tanh": Function(_saturating, 4, absolute=True, fast=Function(_saturating, 4096, floor_ulps=4)),
    **dict.fromkeys(["sin", "cos"], Function(_unit_slope, 4, absolute=True, fast=Function(_turned, 4, absolute=True))),
    **dict.fromkeys(["cbrt", "arcsin", "arccos", "arcsinh", "arccosh", "arctanh"], Function(_monotone, 4, steps=3)),
    **dict.fromkeys(["sinh", "cosh", "erfc"], Function(_steep, 4)),
    # These are long polynomials, or quotients of two functions.
    **dict.fromkeys(["i0e", "i1e"], Function(_unit_slope, 8)),
    "erfinv": Function(_steep, 8),
    "tan": Function(_tangent, 4, fast=Function(_turned_tangent, 4)),
    "arctan2": Function(_angle, 4),
    "hypot": Function(_added, 4, steps=3),
    "power": Function(_raised, 4, fast=Function(_raised_roughly, 4)),
    # OpenCL allows its own erf 16 ULP, which just below 1 are 8 of these.
    "erf": Function(_error_function, 8, absolute=True, values=partial(mapped, tiled_loops.erf)),
}
