"""Bounds for steps that choose and never round. Either choice is accepted only where the operands' bounds allow it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ops.bounds import compiled_rules, ordering
from ops.bounds.arithmetic import Step, record
from ops.bounds.array import Bounded, Choices, delivered, exact, first_bounded
from ops.bounds.rules import rule
from ops.dtypes import Array, Tensor

_LARGEST = ("maximum", "max", "amax", "argmax")


def _all_exact(*operands: Bounded) -> bool:
    return all(each.error is None for each in operands)


def _overshoot(function: Any, operand: Bounded, chosen: Array) -> Array:
    """How far past the chosen extreme an operand may be. Negative where it can't reach it."""
    return compiled_rules.overshoot((operand.value, operand.error), np.asarray(chosen), _direction(function))


def _direction(function: Any) -> float:
    return 1.0 if function.__name__ in _LARGEST else -1.0


@rule("negative", "positive", "absolute", "fabs")
def _sign_change(ufunc: np.ufunc, a: Bounded) -> Bounded:
    return Bounded(ufunc(a.value), a.error, a.arithmetic, a.result_error)


@rule("maximum", "minimum")
def _extreme_of_two(ufunc: np.ufunc, a: Bounded, b: Bounded) -> Bounded:
    is_float = a.is_float or b.is_float
    if not is_float and _all_exact(a, b):
        return Bounded(ufunc(a.value, b.value), None, a.arithmetic)
    value, error = compiled_rules.extreme((a.value, a.error), (b.value, b.error), _direction(ufunc))
    return Bounded(value if is_float else ufunc(a.value, b.value), error, a.arithmetic)


@rule("clip")
def _clip(_: object, a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for limit, function in ((a_min, np.maximum), (min, np.maximum), (a_max, np.minimum), (max, np.minimum)):
        a = a if limit is None else function(a, limit)
    return a


@rule("max", "amax", "min", "amin")
def _extreme_along(function: Any, a: Bounded, axis: Any = None, *, keepdims: bool = False) -> Bounded:
    value = ordering.along(function, a.value, axis, _direction(function))
    error = None if a.error is None else _overshoot(function, a, value).max(axis, keepdims=keepdims, initial=0)
    return Bounded(value if keepdims else value.squeeze(axis), error, a.arithmetic)


@rule("argmax", "argmin")
def _index_of_extreme(function: Any, a: Bounded, axis: int | None = None, *, keepdims: bool = False) -> Bounded:
    if axis is None:
        return _index_of_extreme(function, a.reshape(-1), 0).reshape((1,) * a.ndim if keepdims else ())
    index = ordering.along(function, a.value, axis, _direction(function))
    value = index if keepdims else index.squeeze(axis)
    if a.error is None:
        return Bounded(value, None, a.arithmetic)
    best, its_error = (np.take_along_axis(each, index, axis) for each in (a.value, a.error))
    rival = (_overshoot(function, a, best) + its_error >= 0) & (a.error + its_error > 0)
    distance = np.abs(np.indices(a.shape, sparse=True)[axis] - index)
    return _places(value, np.where(rival, distance, 0.0).max(axis, keepdims=keepdims), a, axis, distinct=False)


def _places(places: Array, error: Array, a: Bounded, axis: int, *, distinct: bool) -> Bounded:
    record(Step.CHOICE)
    result = Bounded(places, error, a.arithmetic)
    result.choices = Choices(a.shape[axis], distinct)
    return result


@rule("greater", "greater_equal", "less", "less_equal", "equal", "not_equal")
def _comparison(ufunc: np.ufunc, a: Bounded, b: Bounded) -> Bounded:
    value = ufunc(a.value, b.value)
    if _all_exact(a, b):
        return Bounded(value, None, a.arithmetic)
    record(Step.CHOICE)
    reach = a.margin + b.margin
    close = (reach > 0) & (np.abs(np.subtract(a.value, b.value, dtype=np.float64)) <= reach) | np.isinf(reach)
    return Bounded(value, close.astype(np.float64), a.arithmetic)


@rule("floor", "ceil", "trunc", "rint", "sign")
def stepped(ufunc: Callable[[Array], Array], a: Bounded) -> Bounded:
    """For any function that never falls."""
    value = ufunc(a.value)
    if a.error is None:
        return Bounded(value, None, a.arithmetic)
    record(Step.CHOICE)
    moved = np.fmax(np.fmax(ufunc(a.value + a.error) - value, value - ufunc(a.value - a.error)), 0)
    return Bounded(value, np.where(np.isinf(a.error), np.inf, moved), a.arithmetic)


@rule("where")
def _where(_: object, condition: Any, if_true: Any, if_false: Any) -> Bounded:
    anchor = first_bounded(if_true, if_false, condition)
    condition, a, b = (anchor.lift(each) for each in (condition, if_true, if_false))
    condition = condition if condition.dtype.kind == "b" else condition != 0
    if a.is_float or b.is_float:
        value = compiled_rules.chosen(
            condition.value, a.value, b.value, np.broadcast(condition.value, a.value, b.value).shape
        )
    else:
        value = np.where(condition.value, a.value, b.value)
    if _all_exact(condition, a, b):
        return Bounded(value, None, a.arithmetic)
    error = compiled_rules.chosen(condition.value, a.error, b.error, value.shape)
    if condition.error is not None and condition.error.any():
        other = np.abs(np.subtract(a.value, b.value, dtype=np.float64)) + np.where(condition.value, b.margin, a.margin)
        error = np.where(condition.error > 0, np.maximum(error, np.where(np.isnan(other), np.inf, other)), error)
    return Bounded(value, error, a.arithmetic)


def _monotone(function: Callable[[Array], Array], a: Bounded, spoils: Callable[[Array], Array]) -> Bounded:
    """For a choice among elements that never falls when one of them rises. `spoils` spreads a mask as it does."""
    chosen = stepped(function, a)
    if a.error is None:
        return chosen
    moved = stepped(function, Bounded(a.value, np.where(np.isinf(a.error), 0, a.error), a.arithmetic)).margin
    return Bounded(chosen.value, np.where(spoils(np.isinf(a.error)), np.inf, moved), a.arithmetic)


@rule("maximum.accumulate", "minimum.accumulate")
def _running_extreme(ufunc: np.ufunc, a: Bounded, axis: int = 0) -> Bounded:
    return _monotone(lambda array: ufunc.accumulate(array, axis), a, lambda mask: np.logical_or.accumulate(mask, axis))


@rule("sort")
def _sort(_: object, a: Bounded, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Bounded:
    if axis is None:
        a, axis = a.reshape(-1), 0
    return _monotone(lambda array: np.sort(array, axis), a, lambda mask: np.asarray(mask.any(axis, keepdims=True)))


@rule("argsort")
def _order(_: object, a: Bounded, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Bounded:
    """Nothing is said of a place that a rounding may change, or a tie unless the sort is stable."""
    if axis is None:
        a, axis = a.reshape(-1), 0
    order = ordering.stable_order(a.value, axis)
    stable = stable or kind in ("stable", "mergesort")
    if stable and a.is_exact:
        return Bounded(order, None, a.arithmetic)
    value, error = (np.moveaxis(np.take_along_axis(each, order, axis), axis, -1) for each in (a.value, a.margin))
    value = np.where(np.isnan(value), np.inf, value)
    highest = np.maximum.accumulate(value + error, -1)
    lowest = np.minimum.accumulate((value - error)[..., ::-1], -1)[..., ::-1]
    touching, doubtful = ~(highest[..., :-1] < lowest[..., 1:]), np.zeros(value.shape, bool)
    doubtful[..., 1:] |= touching
    doubtful[..., :-1] |= touching
    return _places(order, np.where(np.moveaxis(doubtful, -1, axis), np.inf, 0), a, axis, distinct=True)


@rule("maximum.at", "minimum.at")
def _extreme_at(ufunc: np.ufunc, a: Bounded, index: Any, values: Any) -> None:
    index, terms = tuple(map(exact, index if isinstance(index, tuple) else (index,))), a.lift(values)
    value, error = a.value.copy(), a.margin.copy()
    ufunc.at(value, index, terms.value)
    if terms.error is not None:
        np.maximum.at(error, index, terms.error)
    a[...] = Bounded(value, error, a.arithmetic)


def either(first: Tensor, second: Tensor) -> Tensor:
    """One quantity, computed in two ways that are both in common use. A kernel may take either."""
    if not isinstance(first, Bounded):
        return first
    if simulation := first.arithmetic.simulation:
        return second if simulation.takes_other_form else first
    return delivered(first.elementwise(_wider, second), None, ())


def _wider(first: Bounded, second: Bounded) -> Bounded:
    return Bounded(first.value, np.maximum(first.margin, second.margin), first.arithmetic)
