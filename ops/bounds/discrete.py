"""Conversions, and steps on integers and truth values."""

from typing import Any

import numpy as np

from ops.bounds.array import Bounded
from ops.bounds.rules import UnboundedCallError, rule
from ops.bounds.selection import stepped
from ops.dtypes import Array, Format, as_operand, format_of, integer_range, is_float, widened


@rule("astype")
def _convert(_: object, a: Bounded, dtype: Any, *, copy: bool = True) -> Any:
    dtype = np.dtype(dtype)
    if dtype.kind in "cOUS":
        raise UnboundedCallError(f"no error bound is known for astype({dtype})")
    if dtype.kind == "b":
        return _truth(a)
    if not is_float(dtype):
        return _to_integer(a, dtype)
    target, step = format_of(dtype), a.arithmetic.step
    if _is_coarser(target, step) and _is_coarser(target, a.arithmetic.tensors):
        # Coarser than the tensors, so the rounding is the point and a kernel may not skip it.
        return stepped(lambda values: widened(np.asarray(values).astype(np.float64).astype(dtype)), a)
    if _is_coarser(target, step):  # the reference names a rounding that a strict kernel may make, or skip
        return (a if a.is_float else as_float(a)).narrowed(target)
    if not a.is_float:
        return as_float(a)
    same = Bounded(a.value, a.error, a.arithmetic, a.result_error)
    same.call = a.call
    return same


def _is_coarser(form: Format, other: Format) -> bool:
    return form.digits < other.digits or form.largest < other.largest / 2


def as_float(a: Bounded) -> Bounded:
    """Integers in float arithmetic, where the large ones are rounded."""
    value, step = a.value.astype(np.float64), a.arithmetic.step
    if np.abs(value).max(initial=0) <= 2.0**step.digits:
        return Bounded(value, a.error, a.arithmetic)
    return Bounded(value, a.error, a.arithmetic).narrowed(step)


def _to_integer(a: Bounded, dtype: Any) -> Bounded:
    if not a.is_float:
        wrapped = as_operand(a.value.astype(dtype))
        error = a.error if a.is_exact else np.where(wrapped == a.value, a.margin, np.inf)
        converted = Bounded(wrapped, error, a.arithmetic)
        converted.choices = a.choices if a.choices and a.choices.limit <= integer_range(dtype)[1] + 1 else None
        return converted
    whole, (low, high) = stepped(np.trunc, a), integer_range(dtype)
    # C leaves the conversion of NaN, and of anything out of range, undefined.
    fits = (whole.value >= low) & (whole.value < min(high, 2**63 - 1) + 1.0)
    return Bounded(np.where(fits, whole.value, 0).astype(np.int64), np.where(fits, whole.margin, np.inf), a.arithmetic)


def _truth(a: Bounded) -> Any:
    return Bounded(a.value, a.error, a.arithmetic) if a.dtype.kind == "b" else a != 0


def _doubt(where: Array) -> Array | None:
    return where.astype(np.float64) if where.any() else None


@rule("logical_and", "logical_or", "logical_xor", "logical_not")
def _logical(ufunc: np.ufunc, *operands: Bounded) -> Bounded:
    truths = [_truth(each) for each in operands]
    value = ufunc(*(each.value for each in truths))
    if all(each.error is None for each in truths):
        return Bounded(value, None, operands[0].arithmetic)
    first, last = (each.value ^ (each.margin > 0) for each in (truths[0], truths[-1]))
    others = [(first,)] if len(truths) == 1 else [(first, last), (first, truths[1].value), (truths[0].value, last)]
    return Bounded(value, _doubt(np.any([ufunc(*each) != value for each in others], 0)), operands[0].arithmetic)


_ON_MASKS: dict[str, np.ufunc] = {
    "bitwise_and": np.logical_and,
    "bitwise_or": np.logical_or,
    "bitwise_xor": np.logical_xor,
    "invert": np.logical_not,
}


@rule(*_ON_MASKS, "left_shift", "right_shift", "gcd", "lcm")
def on_integers(ufunc: np.ufunc, *operands: Bounded) -> Bounded:
    if ufunc.__name__ in _ON_MASKS and all(each.dtype.kind == "b" for each in operands):
        return _logical(_ON_MASKS[ufunc.__name__], *operands)
    value = ufunc(*(each.value for each in operands))
    if all(each.is_exact for each in operands):
        return Bounded(value, None, operands[0].arithmetic)
    return Bounded(value, np.where(sum(each.margin for each in operands) > 0, np.inf, 0), operands[0].arithmetic)


@rule("floor_divide", "remainder", "fmod")
def _whole_division(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    if not (a.is_float or b.is_float):
        result = on_integers(ufunc, a, b)
        return (
            result if b.value.all() else Bounded(result.value, np.where(b.value, result.margin, np.inf), a.arithmetic)
        )
    if ufunc is np.floor_divide:
        # Past the integers that the format holds, the quotient itself is rounded.
        return np.floor(a / b) + 0
    value = ufunc(a.value, b.value)
    if a.is_exact and b.is_exact:
        # fmod is exact; a remainder of the other sign is one addition more.
        return Bounded(value, None, a.arithmetic) + 0 if ufunc is np.remainder else Bounded(value, None, a.arithmetic)
    reach = a.margin + (np.abs(a.value / b.value) + 1) * b.margin
    wraps = ~(np.minimum(np.abs(value), np.abs(b.value) - np.abs(value)) >= reach)
    return Bounded(value, np.where(wraps & (reach != 0), np.inf, reach), a.arithmetic) + 0


@rule("isnan", "isinf", "isfinite")
def _classify(ufunc: np.ufunc, a: Bounded) -> Bounded:
    return Bounded(ufunc(a.value), None if a.error is None else _doubt(np.isinf(a.error)), a.arithmetic)


@rule("signbit")
def _sign_bit(_: object, a: Bounded) -> Bounded:
    doubtful = (a.margin > 0) & (a.margin >= np.abs(a.value)) | np.isnan(a.value)
    return Bounded(np.signbit(a.value), _doubt(doubtful), a.arithmetic)


@rule("any", "all")
def _quantifier(function: Any, a: Bounded, axis: Any = None, *, keepdims: bool = False) -> Bounded:
    truth = _truth(a)
    value = function(truth.value, axis, keepdims=keepdims)
    if truth.error is None:
        return Bounded(value, None, a.arithmetic)
    doubtful = truth.error > 0
    least, most = (
        function(each, axis, keepdims=keepdims) for each in (truth.value & ~doubtful, truth.value | doubtful)
    )
    return Bounded(value, _doubt(np.asarray(least != most)), a.arithmetic)
