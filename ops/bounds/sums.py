"""Bounds for sums and matrix products. They hold for any order of addition."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ops.bounds.arithmetic import Arithmetic, Step, conversion_error, record
from ops.bounds.array import Bounded, UnboundedCallError, rule
from ops.bounds.elementwise import rounding_error
from ops.dtypes import Array, Tensor

# A scatter adds into the output buffer, so each addition rounds to the tensor's dtype. Past this many, that is a
# long sum in too narrow a type.
_ROUNDINGS_IN_MEMORY = 16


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
    magnitude = add_up(np.abs(terms.value))
    if scatter and terms.arithmetic.step.digits < terms.arithmetic.accumulator.digits:
        step = terms.arithmetic.step
        stored = min(count - 1, _ROUNDINGS_IN_MEMORY) * (magnitude * step.roundoff + step.underflow)
        carried = stored if carried is None else carried + stored
    return _accumulated(total, magnitude, carried, count, _whole_numbers(terms), terms.arithmetic)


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
        carried = a.margin @ size_b + (size_a + a.margin) @ b.margin
    whole = _whole_numbers(a) and _whole_numbers(b)
    return _accumulated(np.asarray(a.value @ b.value), size_a @ size_b, carried, a.shape[-1], whole, a.arithmetic)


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
    total: Array, magnitude: Array, carried: Array | None, count: int, whole: bool, arithmetic: Arithmetic
) -> Bounded:
    """The bound on a sum of `count` terms, whose absolute values add up to `magnitude`."""
    record(Step.ROUNDING)
    accumulator, step = arithmetic.accumulator, arithmetic.step
    inherited = 0.0 if carried is None else carried
    magnitude = magnitude + inherited
    # Terms of mixed sign err at random, and grow with the root of their number. Terms of one sign may all err one way.
    growth = np.minimum(count * magnitude, count * (np.abs(total) + inherited) + 4 * math.sqrt(count) * magnitude)
    adding = growth * accumulator.roundoff + count * accumulator.underflow + inherited
    error, _ = rounding_error(total, np.asarray(adding), step.roundoff, step.underflow, accumulator.largest)

    if not (magnitude <= accumulator.largest).all():
        special = ~np.isfinite(total)
        # A partial sum may overflow although the total fits.
        error = np.where(special, np.where(np.isinf(inherited), np.inf, 0), error)
        error = np.where(~special & ~(magnitude <= accumulator.largest), np.inf, error)
    if not whole:
        return Bounded(total, error, arithmetic)
    exact = (magnitude <= 2.0**accumulator.digits) & (inherited == 0)
    return Bounded(total, error, arithmetic, np.where(exact, conversion_error(total, step), error))
