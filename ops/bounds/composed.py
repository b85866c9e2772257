"""Calls that are written in terms of others, and so take their bounds."""

import math
from typing import Any

import numpy as np

from ops.bounds.arithmetic import recording
from ops.bounds.array import Bounded
from ops.bounds.rules import UnboundedCallError, rule
from ops.bounds.sums import root
from ops.dtypes import Tensor

_LOGISTIC_ULPS = 2
_REDUCTIONS: dict[str, Any] = {
    "add.reduce": np.sum,
    "multiply.reduce": np.prod,
    "maximum.reduce": np.max,
    "minimum.reduce": np.min,
    "logical_and.reduce": np.all,
    "logical_or.reduce": np.any,
}


@rule(*_REDUCTIONS)
def _reduce(ufunc: np.ufunc, a: Tensor, axis: Any = 0, *, keepdims: bool = False) -> Tensor:
    return _REDUCTIONS[f"{ufunc.__name__}.reduce"](a, axis, keepdims=keepdims)


@rule("add.accumulate", "multiply.accumulate")
def _accumulate(ufunc: np.ufunc, a: Tensor, axis: int = 0) -> Tensor:
    return np.cumsum(a, axis) if ufunc is np.add else np.cumprod(a, axis)


@rule("add.outer", "subtract.outer", "multiply.outer")
def _every_pair(ufunc: np.ufunc, a: Tensor, b: Tensor) -> Tensor:
    return ufunc(np.reshape(a, np.shape(a) + (1,) * np.ndim(b)), b)


def logistic(x: Tensor) -> Tensor:
    """1 / (1 + exp(-x)), in a form that never overflows. Kernels that take (1 + tanh(x / 2)) / 2 err by ULPs of 1."""
    decay = np.exp(-np.abs(x))
    with recording():  # the two sides meet, so this is no choice that a trial has to reckon with
        rising = x >= 0
    result = np.where(rising, 1, decay) / (1 + decay)
    if not isinstance(result, Bounded):
        return result
    return result.off_by(_LOGISTIC_ULPS * 2 * result.arithmetic.library.roundoff)


def softmax(x: Tensor, axis: Any = None) -> Tensor:
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def log_softmax(x: Tensor, axis: Any = None) -> Tensor:
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def logsumexp(a: Tensor, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    peak = a.max(axis, keepdims=True)
    peak = np.where(np.isfinite(peak), peak, 0)
    total = np.log(np.exp(a - peak).sum(axis, keepdims=True)) + peak
    return total if keepdims else total.squeeze(axis)


@rule("expit")
def _expit(_: object, x: Tensor) -> Tensor:
    return logistic(x)


@rule("ndtr")
def _normal_cdf(_: object, x: Tensor) -> Tensor:
    from scipy.special import erf

    return 0.5 * (1 + erf(x / math.sqrt(2)))


@rule("xlogy")
def _xlogy(_: object, x: Tensor, y: Tensor) -> Tensor:
    return np.where((x == 0) & ~np.isnan(y), 0, x * np.log(y))


@rule("logaddexp")
def _logaddexp(_: object, a: Tensor, b: Tensor) -> Tensor:
    gap = np.where(np.isinf(a) & np.isinf(b), 0, np.abs(a - b))
    return np.maximum(a, b) + np.log(1 + np.exp(-gap))


@rule("fmax", "fmin")
def _extreme_number(ufunc: np.ufunc, a: Tensor, b: Tensor) -> Tensor:
    extreme = np.maximum if ufunc is np.fmax else np.minimum
    return np.where(np.isnan(a), b, np.where(np.isnan(b), a, extreme(a, b)))


@rule("copysign")
def _copysign(_: object, a: Tensor, b: Tensor) -> Tensor:
    return np.where(np.signbit(b), -np.abs(a), np.abs(a))


@rule("round", "around")
def _round(_: object, a: Tensor, decimals: int = 0) -> Tensor:
    return np.rint(a * 10.0**decimals) / 10.0**decimals if decimals else np.rint(a) if a.is_float else +a


@rule("nan_to_num")
def _nan_to_num(_: object, x: Tensor, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Tensor:
    largest = x.arithmetic.step.largest
    x = np.where(x == np.inf, largest if posinf is None else posinf, x)
    return np.where(np.isnan(x), nan, np.where(x == -np.inf, -largest if neginf is None else neginf, x))


@rule("count_nonzero")
def _count(_: object, a: Tensor, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    return (a != 0).sum(axis, keepdims=keepdims)


@rule("trace")
def _trace(_: object, a: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return np.diagonal(a, offset, axis1, axis2).sum(-1)


@rule("diff")
def _diff(_: object, a: Tensor, n: int = 1, axis: int = -1) -> Tensor:
    a = np.moveaxis(a, axis, 0)
    for _ in range(n):
        a = a[1:] - a[:-1]
    return np.moveaxis(a, 0, axis)


@rule("linalg.norm")
def _norm(_: object, x: Tensor, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    of_vectors = isinstance(axis, int) or x.ndim == 1
    if ord in (None, "fro") or (ord == 2 and of_vectors):
        return root(np.square(x).sum(axis, keepdims=keepdims))
    if of_vectors and ord in (1, np.inf):
        return (np.sum if ord == 1 else np.max)(np.abs(x), axis, keepdims=keepdims)
    raise UnboundedCallError(f"no error bound is known for linalg.norm with ord={ord!r} over these axes")
