"""Bounds for elementwise steps that round: the operands' errors carried through, plus one rounding."""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ops.bounds.arithmetic import Step, record
from ops.bounds.array import Bounded, rule
from ops.dtypes import Array
from ops.jit import compiled

Carry = Callable[..., Array | None]
"""How far the operands' errors can move a step's value. Takes the ufunc, the value and the operands."""

_NOTHING = np.empty(0)
# Fast library functions clamp their argument a little short of where the result underflows.
_LIBRARY_UNDERFLOWS = 4


class _Function(NamedTuple):
    carry: Carry
    ulps: int = 0
    """Allowed on top of the rounding, relative to the result."""
    absolute: bool = False
    """Count those ULPs at 1, not at the result: common approximations only promise that much near a zero."""


def _sum_of(first: Array | None, second: Array | None) -> Array | None:
    return second if first is None else first if second is None else first + second


def _scaled(error: Array | None, factor: Array) -> Array | None:
    return None if error is None else error * np.abs(factor)


def _added(_: np.ufunc, value: Array, a: Bounded, b: Bounded) -> Array | None:
    return _sum_of(a.error, b.error)


def _multiplied(_: np.ufunc, value: Array, a: Bounded, b: Bounded) -> Array | None:
    if a.error is None or b.error is None:
        return _sum_of(_scaled(a.error, b.value), _scaled(b.error, a.value))
    return np.asarray(a.error * (np.abs(b.value) + b.error) + b.error * np.abs(a.value))


def _squared(ufunc: np.ufunc, value: Array, a: Bounded) -> Array | None:
    return _multiplied(ufunc, value, a, a)


def _divided(_: np.ufunc, value: Array, a: Bounded, b: Bounded) -> Array | None:
    moved = _sum_of(a.error, _scaled(b.error, value))
    return None if moved is None else moved / np.maximum(np.abs(b.value) - b.margin, 0)


def _inverted(ufunc: np.ufunc, value: Array, a: Bounded) -> Array | None:
    return _divided(ufunc, value, a.lift(1), a)


def _exponential(ufunc: np.ufunc, value: Array, a: Bounded) -> Array:
    # GPUs and vector libraries compute exp2(x * log2(e)), which rounds the constant and the product.
    reach = np.abs(a.value) * (2 * a.arithmetic.library.roundoff)
    if a.error is not None:
        reach += a.error
    return np.asarray(np.abs(ufunc(a.value + reach) - value))


def _monotone(ufunc: np.ufunc, value: Array, a: Bounded) -> Array | None:
    if a.error is None:
        return None
    moved = np.maximum(np.abs(ufunc(a.value + a.error) - value), np.abs(ufunc(a.value - a.error) - value))
    return np.where(np.isinf(a.error), np.inf, moved)


def _error_function(_: np.ufunc, value: Array, a: Bounded) -> Array | None:
    if a.error is None:
        return None
    nearest_zero = np.maximum(np.abs(a.value) - a.error, 0)
    return np.asarray(a.error * np.exp(-nearest_zero * nearest_zero) * (2 / math.sqrt(math.pi)))


def _unit_slope(_: np.ufunc, value: Array, a: Bounded) -> Array | None:
    return a.error


_FUNCTIONS = {
    "add": _Function(_added),
    "subtract": _Function(_added),
    "multiply": _Function(_multiplied),
    "square": _Function(_squared),
    "divide": _Function(_divided, 2),
    "reciprocal": _Function(_inverted, 2),
    "sqrt": _Function(_monotone, 2),
    **dict.fromkeys(["exp", "exp2", "expm1"], _Function(_exponential, 4)),
    **dict.fromkeys(["log", "log2", "log10", "log1p", "tanh", "arctan"], _Function(_monotone, 4)),
    **dict.fromkeys(["sin", "cos"], _Function(_unit_slope, 4, absolute=True)),
    "erf": _Function(_error_function, 4, absolute=True),
}


@rule(*_FUNCTIONS)
def _step(ufunc: np.ufunc, *operands: Bounded) -> Bounded:
    function = _FUNCTIONS[ufunc.__name__]
    value = np.asarray(ufunc(*(each.value for each in operands)), order="C")
    carried = function.carry(ufunc, value, *operands)
    arithmetic = operands[0].arithmetic
    if value.dtype.kind != "f":
        return Bounded(value, carried, arithmetic)

    record(Step.ROUNDING)
    ulps = 2 * function.ulps * arithmetic.library.roundoff
    relative = arithmetic.step.roundoff + (0 if function.absolute else ulps)
    floor = arithmetic.step.underflow + (ulps if function.absolute else 0)
    if function.ulps:
        floor += _LIBRARY_UNDERFLOWS * arithmetic.library.underflow
    error, ordinary = rounding_error(value, carried, relative, floor, arithmetic.accumulator.largest)
    if ordinary:
        return Bounded(value, error, arithmetic)
    _settle_special_values(ufunc, operands, value, error, relative, floor)
    return Bounded(value, error, arithmetic).within_range()


def rounding_error(
    value: Array, carried: Array | None, relative: float, floor: float, largest: float
) -> tuple[Array, bool]:
    """The carried error plus one rounding, and whether every element stays below `largest`."""
    error = np.empty(value.shape)
    if carried is None:
        carried = _NOTHING
    elif carried.shape != value.shape:
        error[...] = carried
        carried = error
    return error, _round(value.ravel(), carried.ravel(), relative, floor, largest, error.reshape(-1))


@compiled
def _round(value: Array, carried: Array, relative: float, floor: float, largest: float, error: Array) -> bool:
    ordinary = 0
    for i in range(value.size):
        before = carried[i] if carried.size else 0.0
        reach = abs(value[i]) + before
        error[i] = before + reach * relative + floor
        ordinary += reach <= largest
    return ordinary == value.size


def _settle_special_values(
    ufunc: np.ufunc, operands: tuple[Bounded, ...], value: Array, error: Array, relative: float, floor: float
) -> None:
    """Mend the errors that a NaN or an infinity spoiled, by trying the ends of each operand's interval."""
    spoiled = ~np.isfinite(error)
    if not spoiled.any():
        return

    def there(array: Any) -> Array:
        return np.broadcast_to(array, value.shape)[spoiled]

    centre = value[spoiled]
    intervals = [(there(each.value), there(0.0 if each.error is None else each.error)) for each in operands]
    moved = np.zeros(centre.shape)
    for corner in itertools.product(*((at - reach, at + reach) for at, reach in intervals)):
        other = ufunc(*corner)
        same = (other == centre) | (np.isnan(other) & np.isnan(centre))
        moved = np.maximum(moved, np.where(same, 0, np.abs(other - centre)))

    finite = np.isfinite(centre)
    # With all of them finite, the error was spoiled by a pole or a domain's edge inside an interval.
    singular = finite & np.all([np.isfinite(at) for at, _ in intervals], axis=0)
    unknown = singular | ~np.isfinite(moved) | np.any([np.isinf(reach) for _, reach in intervals], axis=0)
    error[spoiled] = np.where(unknown, np.inf, np.where(finite, moved + (abs(centre) + moved) * relative + floor, 0))
