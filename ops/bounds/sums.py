"""Bounds for sums and matrix products. They hold for any order of addition."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ops.bounds.arithmetic import Arithmetic, Step, conversion_error, record
from ops.bounds.array import Bounded, UnboundedCallError, rule
from ops.dtypes import Array, Tensor
from ops.jit import compiled

# A scatter adds into the output buffer, so each addition rounds to the tensor's dtype. Past this many, that is a
# long sum in too narrow a type.
_ROUNDINGS_IN_MEMORY = 16
_UNDERFLOWS_AS_ZERO = 16


def summed(terms: Tensor, add_up: Callable[[Array], Array], count: int, *, scatter: bool = False) -> Tensor:
    """`add_up(terms)`, for sums that NumPy has no call for, such as over sliding windows.

    Each element of the result must be a plain sum of `count` terms at most.
    """
    return _sum(terms, add_up, count, scatter) if isinstance(terms, Bounded) else add_up(terms)


@rule("sum")
def _along_axes(_: object, terms: Bounded, axis: Any = None, *, keepdims: bool = False) -> Bounded:
    return _sum(terms, lambda array: array.sum(axis, keepdims=keepdims), _count(terms, axis), scatter=False)


@rule("mean")
def _mean(_: object, terms: Bounded, axis: Any = None, *, keepdims: bool = False) -> Any:
    return terms.sum(axis, keepdims=keepdims) / _count(terms, axis)


def _count(terms: Bounded, axis: Any) -> int:
    return terms.size if axis is None else math.prod(terms.shape[i] for i in normalize_axis_tuple(axis, terms.ndim))


def _sum(terms: Bounded, add_up: Callable[[Array], Array], count: int, scatter: bool) -> Bounded:
    record(Step.SUM)
    total = np.asarray(add_up(terms.value))
    carried = None if terms.error is None else add_up(terms.error)
    if not terms.is_float:
        return Bounded(total, carried, terms.arithmetic)
    sizes = np.abs(terms.value)
    magnitude = add_up(sizes)
    if scatter and terms.arithmetic.step.digits < terms.arithmetic.accumulator.digits:
        step = terms.arithmetic.step
        finite = np.where(np.isfinite(magnitude), magnitude, 0)
        stored = min(count - 1, _ROUNDINGS_IN_MEMORY) * (finite * step.roundoff + step.underflow)
        carried = stored if carried is None else carried + stored
    additions = _additions(terms, sizes, add_up, count)
    return _accumulated(total, magnitude, carried, count, additions, _whole_numbers(terms), terms.arithmetic)


def _additions(terms: Bounded, sizes: Array, add_up: Callable[[Array], Array], count: int) -> Array | int:
    """How many additions can round. Adding a zero doesn't, though a running mean still errs at random there."""
    zero = _UNDERFLOWS_AS_ZERO * terms.arithmetic.accumulator.underflow
    at_random = 4 * math.sqrt(count)
    if count <= at_random or not (sizes <= zero).any():
        return count
    live = add_up((~(sizes + terms.margin <= zero)).astype(np.float64))
    return np.asarray(np.minimum(live + at_random, count))


@rule("matmul")
def _product(_: object, a: Bounded, b: Bounded) -> Bounded:
    record(Step.SUM)
    record(Step.PRODUCT)
    if not (a.is_float or b.is_float):
        if a.error is not None or b.error is not None:
            raise UnboundedCallError("no error bound is known for matmul of integers that depend on a rounding")
        return Bounded(_integer_product(a.value, b.value), None, a.arithmetic)
    a, b = _as_factor(a), _as_factor(b)
    size_a, size_b = np.abs(a.value), np.abs(b.value)
    carried = None
    if a.error is not None or b.error is not None:
        # An infinite factor makes the product special, whatever the other factor's error.
        finite_a, finite_b = (np.where(np.isfinite(each), each, 0) for each in (size_a, size_b))
        carried = np.asarray(a.margin @ finite_b + (finite_a + a.margin) @ b.margin)
        carried = np.where(np.isnan(carried), np.inf, carried)
    whole = _whole_numbers(a) and _whole_numbers(b)
    total, count = np.asarray(a.value @ b.value), a.shape[-1]
    return _accumulated(total, size_a @ size_b, carried, count, count, whole, a.arithmetic)


def _integer_product(a: Array, b: Array) -> Array:
    # NumPy has no BLAS for integers, and float64 is exact while no sum can reach 2**53.
    if float(np.abs(a).max(initial=0)) * float(np.abs(b).max(initial=0)) * a.shape[-1] < 2.0**53:
        return np.asarray(a.astype(np.float64) @ b.astype(np.float64)).astype(np.int64)
    return np.asarray(a @ b)


def _as_factor(operand: Bounded) -> Bounded:
    narrow = operand.arithmetic.factor
    if narrow is None:
        return operand
    rounding = (np.abs(operand.value) + operand.margin) * narrow.roundoff
    error = np.where(operand.margin == 0, conversion_error(operand.value, narrow), operand.margin + rounding)
    return Bounded(operand.value, error, operand.arithmetic)


def _whole_numbers(terms: Bounded) -> bool:
    value = terms.value
    if value.size and not float(value.flat[0]).is_integer():
        return False
    return bool((value == np.rint(value)).all()) and not (terms.error is not None and terms.error.any())


def _accumulated(
    total: Array,
    magnitude: Array,
    carried: Array | None,
    count: int,
    additions: Array | int,
    whole: bool,
    arithmetic: Arithmetic,
) -> Bounded:
    """The bound on a sum of `count` terms, whose absolute values add up to `magnitude`."""
    record(Step.ROUNDING)
    accumulator, step = arithmetic.accumulator, arithmetic.step
    inherited = np.zeros(total.shape) if carried is None else np.asarray(carried)
    error = np.empty(total.shape)
    roundings = (accumulator.roundoff, count * accumulator.underflow + step.underflow, step.roundoff)
    _sum_error(
        total.ravel(),
        np.ravel(magnitude),
        inherited.ravel(),
        np.ravel(np.float64(additions)),
        *roundings,
        accumulator.largest,
        error.reshape(-1),
    )
    if not whole:
        return Bounded(total, error, arithmetic)
    # No partial sum, in any order, is larger than the sum of the terms of one sign.
    exact = (magnitude + np.abs(total) <= 2 * 2.0**accumulator.digits) & (inherited == 0)
    stored = 0.0 if (np.abs(total) <= 2.0**step.digits).all() else conversion_error(total, step)
    return Bounded(total, error, arithmetic, np.where(exact, stored, error))


@compiled
def _sum_error(
    total: Array,
    magnitude: Array,
    inherited: Array,
    additions: Array,
    adding: float,
    floor: float,
    storing: float,
    largest: float,
    error: Array,
) -> None:
    """`adding` and `storing` are the unit roundoffs of each addition and of the result."""
    for i in range(total.size):
        count = additions[i if additions.size > 1 else 0]
        spread = 4 * math.sqrt(count)
        size, terms = abs(total[i]) + inherited[i], magnitude[i] + inherited[i]
        # Terms of mixed sign err at random, which grows with the root of their number. Others may all err one way.
        summing = adding * min(count * terms, count * size + spread * terms)
        bound = inherited[i] + summing + (size + summing) * storing + floor
        # A partial sum may overflow although the total fits.
        bound = bound if terms <= largest else np.inf
        beside_special = np.inf if inherited[i] == np.inf else 0.0
        error[i] = bound if abs(total[i]) < np.inf else beside_special
