"""Bounds for steps that choose and never round. Either choice is accepted only where the operands' bounds allow it."""

from typing import Any

import numpy as np

from ops.bounds.array import Bounded, rule
from ops.dtypes import Array

_LARGEST = ("maximum", "max", "amax", "argmax")


def _all_exact(*operands: Bounded) -> bool:
    return all(each.error is None for each in operands)


def _overshoot(function: Any, operand: Bounded, chosen: Array) -> Array:
    """How far past the chosen extreme an operand may be. Negative where it can't reach it."""
    lead = operand.value - chosen if function.__name__ in _LARGEST else chosen - operand.value
    lead = np.where(operand.value == chosen, 0, lead)
    return np.where(np.isinf(operand.margin), np.inf, np.where(np.isnan(lead), -np.inf, lead) + operand.margin)


@rule("negative", "positive", "absolute")
def _sign_change(ufunc: np.ufunc, a: Bounded) -> Bounded:
    return Bounded(ufunc(a.value), a.error, a.arithmetic, a.result_error)


@rule("maximum", "minimum")
def _extreme_of_two(ufunc: np.ufunc, a: Bounded, b: Bounded) -> Bounded:
    value = ufunc(a.value, b.value)
    if _all_exact(a, b):
        return Bounded(value, None, a.arithmetic)
    error = np.maximum(np.maximum(_overshoot(ufunc, a, value), _overshoot(ufunc, b, value)), 0)
    return Bounded(value, error, a.arithmetic)


@rule("clip")
def _clip(_: object, a: Any, low: Any, high: Any) -> Any:
    return np.minimum(np.maximum(a, low), high)


@rule("max", "amax", "min", "amin")
def _extreme_along(function: Any, a: Bounded, axis: Any = None, *, keepdims: bool = False) -> Bounded:
    value = function(a.value, axis, keepdims=keepdims)
    if a.error is None:
        return Bounded(value, None, a.arithmetic)
    overshoot = _overshoot(function, a, function(a.value, axis, keepdims=True))
    return Bounded(value, overshoot.max(axis, keepdims=keepdims, initial=0), a.arithmetic)


@rule("argmax", "argmin")
def _index_of_extreme(function: Any, a: Bounded, axis: int) -> Bounded:
    index = function(a.value, axis, keepdims=True)
    if a.error is None:
        return Bounded(index.squeeze(axis), None, a.arithmetic)
    best, its_error = (np.take_along_axis(each, index, axis) for each in (a.value, a.error))
    rival = (_overshoot(function, a, best) + its_error >= 0) & (a.error + its_error > 0)
    distance = np.abs(np.indices(a.shape, sparse=True)[axis] - index)
    return Bounded(index.squeeze(axis), np.where(rival, distance, 0.0).max(axis), a.arithmetic)


@rule("greater", "greater_equal", "less", "less_equal", "equal", "not_equal")
def _comparison(ufunc: np.ufunc, a: Bounded, b: Bounded) -> Bounded:
    value = ufunc(a.value, b.value)
    if _all_exact(a, b):
        return Bounded(value, None, a.arithmetic)
    reach = a.margin + b.margin
    close = (reach > 0) & (np.abs(a.value - b.value) <= reach) | np.isinf(reach)
    return Bounded(value, close.astype(np.float64), a.arithmetic)


@rule("floor", "ceil", "trunc", "rint", "sign")
def _staircase(ufunc: np.ufunc, a: Bounded) -> Bounded:
    value = ufunc(a.value)
    if a.error is None:
        return Bounded(value, None, a.arithmetic)
    moved = np.fmax(np.fmax(ufunc(a.value + a.error) - value, value - ufunc(a.value - a.error)), 0)
    return Bounded(value, np.where(np.isinf(a.error), np.inf, moved), a.arithmetic)


@rule("where")
def _where(_: object, condition: Any, if_true: Any, if_false: Any) -> Bounded:
    anchor = next(each for each in (if_true, if_false, condition) if isinstance(each, Bounded))
    condition, a, b = (anchor.lift(each) for each in (condition, if_true, if_false))
    value = np.where(condition.value, a.value, b.value)
    if _all_exact(condition, a, b):
        return Bounded(value, None, a.arithmetic)
    error = np.where(condition.value, a.margin, b.margin)
    if condition.error is not None:
        other = np.abs(a.value - b.value) + np.where(condition.value, b.margin, a.margin)
        error = np.where(condition.error > 0, np.maximum(error, np.where(np.isnan(other), np.inf, other)), error)
    return Bounded(value, error, a.arithmetic)
