"""The calls that add or multiply many terms."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ops.bounds.accumulation import (
    accumulated,
    additions,
    as_good_as_zero,
    at_random,
    simulated_sum,
    totals_along,
    whole_numbers,
)
from ops.bounds.arithmetic import Arithmetic, Step, record
from ops.bounds.array import Bounded, exact
from ops.bounds.rules import apply, rule
from ops.bounds.simulation import noise_digits
from ops.dtypes import Array, Tensor, is_float

# A scatter adds into the output buffer, so each addition rounds to the tensor's dtype. Past this many, that is a
# long sum in too narrow a type.
_ROUNDINGS_IN_MEMORY = 16


def summed(terms: Tensor, add_up: Callable[[Array], Array], count: int | Array, *, scatter: bool = False) -> Tensor:
    """`add_up(terms)`, for sums that NumPy has no call for, such as over sliding windows.

    Each element of the result must be a plain sum of `count` terms at most. An array gives each element's count.
    """
    return _sum(terms, add_up, count, scatter) if isinstance(terms, Bounded) else add_up(terms)


def banded_sum(terms: Tensor, count: int) -> Tensor:
    """The sums of rows of `count` terms, with their axis kept. `terms` leaves out some that are zero."""
    if not isinstance(terms, Bounded):
        return terms.sum(-1, keepdims=True)
    return totals_along(terms, -1, keepdims=True)._replace(terms=count).bounded(terms.arithmetic)


@rule("sum")
def _along_axes(_: object, a: Bounded, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Bounded:
    terms = _as_terms(a, dtype)
    if not terms.is_float:
        return _sum(terms, lambda array: array.sum(axis, keepdims=keepdims), _count(terms, axis), scatter=False)
    return totals_along(terms, axis, keepdims).bounded(terms.arithmetic)


@rule("mean")
def _mean(_: object, a: Bounded, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return _as_terms(a, dtype).sum(axis, keepdims=keepdims) / _count(a, axis)


@rule("var", "std")
def _spread(
    function: Any, a: Bounded, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False
) -> Any:
    squares = np.square(a - a.mean(axis, dtype, keepdims=True))
    variance = squares.sum(axis, keepdims=keepdims) / max(_count(a, axis) - ddof, 0)
    # No kernel's variance is negative, however wide the bound.
    return variance if function is np.var else root(variance)


def root(squares: Tensor) -> Tensor:
    """The square root of a sum of squares, which stays bounded where that sum's bound reaches below zero."""
    result = np.sqrt(squares)
    if not isinstance(squares, Bounded) or not (low := squares.margin > squares.value).any():
        return result
    # Past NumPy, so that the calls which `reuse` counts don't depend on the bounds.
    highest = apply("sqrt", np.sqrt, Bounded(squares.value + squares.margin, None, squares.arithmetic))
    reach = np.where(np.isinf(squares.margin), np.inf, highest.value + highest.margin)
    return Bounded(result.value, np.where(low, reach, result.margin), squares.arithmetic)


@rule("cumsum")
def _running_sum(_: object, a: Bounded, axis: int | None = None, dtype: Any = None) -> Bounded:
    terms, along = (_as_terms(a, dtype).reshape(-1), 0) if axis is None else (_as_terms(a, dtype), axis)
    counts = np.indices(terms.shape, sparse=True)[along] + 1
    return _sum(terms, lambda array: array.cumsum(along), counts, scatter=False)


@rule("add.at")
def _add_at(_: object, a: Bounded, index: Any, values: Any) -> None:
    places = np.arange(a.size).reshape(a.shape)[tuple(map(exact, index if isinstance(index, tuple) else (index,)))]
    terms = np.concatenate([a.ravel(), np.broadcast_to(a.lift(values), places.shape).ravel()])
    places = np.concatenate([np.arange(a.size), places.ravel()])

    def add_up(array: Array) -> Array:
        total = np.zeros(a.size, array.dtype)
        np.add.at(total, places, array)
        return total

    counts = np.bincount(places, minlength=a.size)
    total = np.where(counts > 1, summed(terms, add_up, counts, scatter=True), a.ravel())
    a[...] = total.reshape(a.shape)


@rule("prod")
def _whole_product(_: object, a: Bounded, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Bounded:
    return _multiplied(_as_terms(a, dtype), lambda array: array.prod(axis, keepdims=keepdims), _count(a, axis))


@rule("cumprod")
def _running_product(_: object, a: Bounded, axis: int | None = None, dtype: Any = None) -> Bounded:
    return _multiplied(_as_terms(a, dtype), lambda array: array.cumprod(axis), _count(a, axis))


def _multiplied(factors: Bounded, multiply: Callable[[Array], Array], count: int) -> Bounded:
    value, sizes = np.asarray(multiply(factors.value)), np.abs(factors.value).astype(np.float64)
    carried = 0.0 if factors.error is None else multiply(sizes + factors.error) - multiply(sizes)
    if not factors.is_float:
        return Bounded(value, None if factors.error is None else np.asarray(carried), factors.arithmetic)
    record(Step.ROUNDING)
    record(Step.SUM)
    accumulator, step = factors.arithmetic.accumulator, factors.arithmetic.step
    # In some order the large factors come first and overflow, or come last and magnify an underflow.
    growth = multiply(np.where(np.isfinite(sizes), np.maximum(sizes + factors.margin, 1), 1))
    underflows = multiply(np.where(sizes > 0, np.minimum(sizes, 1), 1)) < 2 * accumulator.smallest_normal
    if simulation := factors.arithmetic.simulation:
        value = simulation.disturbed(value, np.abs(value) * math.sqrt(count) * 2.0 ** -noise_digits(accumulator))
        value = np.where(
            (growth <= accumulator.largest) & ~(underflows & (growth > 1 / accumulator.roundoff)), value, np.nan
        )
        return Bounded(simulation.rounded(value, step), None, factors.arithmetic)
    relative = math.expm1(min(count * accumulator.roundoff, 700)) + step.roundoff
    error = carried + (np.abs(value) + carried) * relative + step.underflow
    error = error + np.where(underflows, count * accumulator.underflow * growth, 0)
    error = np.where(np.isfinite(value), error, np.where(underflows, np.inf, 0))
    return Bounded(
        value, np.where((growth <= accumulator.largest) & ~np.isnan(error), error, np.inf), factors.arithmetic
    )


def _as_terms(a: Bounded, dtype: Any) -> Bounded:
    """Sums accumulate in the request's precision whatever the reference names, so only the kind of `dtype` counts."""
    return a if dtype is None or is_float(np.dtype(dtype)) == a.is_float else a.astype(dtype)


def _count(terms: Bounded, axis: Any) -> int:
    return terms.size if axis is None else math.prod(terms.shape[i] for i in normalize_axis_tuple(axis, terms.ndim))


def _sum(terms: Bounded, add_up: Callable[[Array], Array], count: int | Array, scatter: bool) -> Bounded:
    record(Step.SUM)
    total = np.asarray(add_up(terms.value))
    carried = None if terms.error is None else add_up(terms.error)
    if not terms.is_float:
        return Bounded(total, carried, terms.arithmetic)
    if terms.arithmetic.simulation:
        squares, arithmetic = add_up(np.square(terms.value)), terms.arithmetic
        total = _simulated_stores(total, squares, count, arithmetic) if scatter else total
        return simulated_sum(total, squares, count, arithmetic.accumulator, arithmetic)
    sizes = np.abs(terms.value)
    magnitude = add_up(sizes)
    carried = _with_stores(carried, magnitude, count, terms.arithmetic) if scatter else carried
    live: Array | int = count
    if isinstance(count, np.ndarray):
        live, count = np.broadcast_to(count, total.shape), int(count.max(initial=0))
    elif count > at_random(count) and (sizes <= (zero := as_good_as_zero(terms.arithmetic))).any():
        live = additions(add_up((~(sizes + terms.margin <= zero)).astype(np.float64)), count)
    return accumulated(total, magnitude, carried, count, live, whole_numbers(terms), terms.arithmetic)


def scattered_sum(sums: Array, counts: Array, most: int, arithmetic: Arithmetic) -> Bounded:
    """A scatter's sums of `counts` terms, and of `most` at most, from what their `long_scans.summands` add up to."""
    record(Step.SUM)
    total, magnitude, third = sums
    if arithmetic.simulation:
        total = _simulated_stores(total, third, counts, arithmetic)
        return simulated_sum(total, third, counts, arithmetic.accumulator, arithmetic)
    carried = _with_stores(third, magnitude, counts, arithmetic)
    return accumulated(total, magnitude, carried, most, counts, False, arithmetic)


def _with_stores(carried: Array | None, magnitude: Array, count: int | Array, arithmetic: Arithmetic) -> Array | None:
    """The terms' errors, and those of the partial sums that a scatter stores."""
    if (step := arithmetic.step).digits >= arithmetic.accumulator.digits:
        return carried
    finite = np.where(np.isfinite(magnitude), magnitude, 0)
    stored = np.minimum(count - 1, _ROUNDINGS_IN_MEMORY) * (finite * step.roundoff + step.underflow)
    return np.asarray(stored if carried is None else carried + stored)


def _simulated_stores(total: Array, squares: Array, count: int | Array, arithmetic: Arithmetic) -> Array:
    assert arithmetic.simulation is not None
    stores = np.minimum(count, _ROUNDINGS_IN_MEMORY + 1)
    return arithmetic.simulation.accumulated(total, squares, stores, arithmetic.step)
