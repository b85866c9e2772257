"""Sums, products, extremes and orders along axes."""

from typing import Any

import numpy as np

from ops.bounds import Bounded, composed, either, root
from ops.dtypes import Tensor
from ops.own.aten.rules.elementwise import scaled
from ops.own.aten.rules.table import rule, values_of

Tensors = tuple[Tensor, ...]


def _axes(x: Tensor, dim: Any) -> Any:
    """To PyTorch, no axes are all axes, and a scalar has an axis 0."""
    return None if dim in (None, ()) or not x.ndim else dim


def _as_terms(x: Tensor, dtype: Any) -> Tensor:
    """Sums accumulate in the request's precision whatever the reference names, but an integer dtype truncates."""
    return x if dtype is None or dtype.is_floating_point else x.astype(np.int64)


def _reduction(function: Any) -> Any:
    def reduce(x: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
        return function(_as_terms(x, dtype), _axes(x, dim), keepdims=keepdim)

    return reduce


for _name in ("sum", "mean", "prod"):
    rule(_name)(_reduction(getattr(np, _name)))
for _name in ("amax", "amin", "any", "all", "argmax", "argmin"):
    rule(_name, exact=True)(_reduction(getattr(np, _name)))
rule("logsumexp")(_reduction(composed.logsumexp))


def _extreme(value: Any, place: Any) -> Any:
    def reduce(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
        best = value(x, _axes(x, dim), keepdims=keepdim)
        return best if dim is None else (best, lambda: place(x, _axes(x, dim), keepdims=keepdim))

    return reduce


rule("max", exact=True)(_extreme(np.max, np.argmax))
rule("min", exact=True)(_extreme(np.min, np.argmin))
rule("cumsum")(lambda x, dim, dtype=None: np.cumsum(_as_terms(x, dtype), dim) if x.ndim else x)
rule("cumprod")(lambda x, dim, dtype=None: np.cumprod(_as_terms(x, dtype), dim) if x.ndim else x)


@rule("var")
def _variance(x: Tensor, dim: Any = None, *, correction: float | None = None, keepdim: bool = False) -> Tensor:
    return np.var(x, _axes(x, dim), ddof=1 if correction is None else correction, keepdims=keepdim)


@rule("std")
def _deviation(x: Tensor, dim: Any = None, **options: Any) -> Tensor:
    return root(_variance(x, dim, **options))


def _with_mean(spread: Any) -> Any:
    def reduce(x: Tensor, dim: Any = None, *, keepdim: bool = False, **options: Any) -> Tensors:
        return spread(x, dim, keepdim=keepdim, **options), x.mean(_axes(x, dim), keepdims=keepdim)

    return reduce


rule("var_mean")(_with_mean(_variance))
rule("std_mean")(_with_mean(_deviation))


@rule("linalg_vector_norm")
def _norm(x: Tensor, order: float = 2, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    axes = _axes(x, dim)
    if abs(order) == np.inf:
        return (np.max if order > 0 else np.min)(np.abs(x), axes, keepdims=keepdim)
    if order in (0, 1):
        return (np.abs(x) if order else x != 0).sum(axes, keepdims=keepdim)
    total = (np.abs(x) ** order).sum(axes, keepdims=keepdim)
    return root(total) if order == 2 else total ** (1 / order)


@rule("sort", exact=True)
def _sort(x: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = False) -> Any:
    if not x.ndim:
        return x, 0
    if not descending:
        return np.sort(x, dim), lambda: np.argsort(x, dim, stable=stable or _is_plain(x))

    def order() -> Tensor:
        """Backwards twice, so that NaN comes first and equal elements keep their order."""
        from_end = np.flip(np.argsort(np.flip(x, dim), dim, stable=stable or _is_plain(x)), dim)
        places: Tensor = x.shape[dim] - 1 - from_end
        if isinstance(from_end, Bounded):
            places.choices = from_end.choices
        return places

    return np.flip(np.sort(x, dim), dim), order


def _is_plain(x: Tensor) -> bool:
    return isinstance(x, np.ndarray)


@rule("topk", exact=True)
def _top(x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    values, order = _sort(x, dim, largest)
    if not x.ndim:
        return values, order
    return np.take(values, np.arange(k), dim), lambda: np.take(order(), np.arange(k), dim)


rule("mm", "bmm", "mv", "dot", "vdot", "_int_mm")(lambda a, b, out_dtype=None: a @ b)


@rule("addmm", "baddbmm", "addmv")
def _add_product(start: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    product = scaled(a @ b, alpha)
    return product + scaled(start, beta) if beta else product


@rule("_softmax")
def _softmax(x: Tensor, dim: int, half_to_float: bool = False) -> Tensor:
    return composed.softmax(x, _axes(x, dim)) if x.size else x


@rule("_safe_softmax")
def safe_softmax(x: Tensor, dim: int, dtype: Any = None) -> Tensor:
    """A row that is all masked gives zeros."""
    masked = np.max(values_of(x), dim, keepdims=True) == -np.inf
    return np.where(masked, 0, _softmax(x, dim)) if masked.any() else _softmax(x, dim)


@rule("_log_softmax")
def _log_softmax(x: Tensor, dim: int, half_to_float: bool = False) -> Tensor:
    if not x.size:
        return x
    axes = _axes(x, dim)
    shifted = x - (peak := x.max(axes, keepdims=True))
    total = np.log(np.exp(shifted).sum(axes, keepdims=True))
    return either(shifted - total, x - (total + peak))


@rule("_softmax_backward_data")
def _softmax_backward(dy: Tensor, y: Tensor, dim: int, _: Any) -> Tensor:
    mean = (weighted := y * dy).sum(_axes(y, dim), keepdims=True)
    return either(y * (dy - mean), weighted - y * mean)


@rule("_log_softmax_backward_data")
def _log_softmax_backward(dy: Tensor, y: Tensor, dim: int, _: Any) -> Tensor:
    return dy - np.exp(y) * dy.sum(_axes(y, dim), keepdims=True)
