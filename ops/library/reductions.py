"""Reductions, scans and orderings along the attr `axis`."""

from typing import Any

import numpy as np

from ops.answers import Answer, valid_places
from ops.attrs import Count, Integer
from ops.axes import axes, require, rowwise
from ops.blocks import cuts
from ops.bounds import composed, long_rows, root
from ops.bounds.direct import is_exact, known, true_values
from ops.bounds.long_rows import index_along
from ops.bounds.long_scans import running_sums
from ops.declare import Output, op, sample, typed
from ops.domains import without_overflow
from ops.dtypes import FLOATS, NUMBERS, UNSIGNED, Array, Tensor
from ops.layout import Layout, Shape, filled_rows, rows

_ADDENDS = without_overflow("x", terms=("x", "axis"))


def _sum_layout(x: Shape, *, axis: int) -> Layout:
    return dict(zip(["x", "out"], rows(x, axis), strict=True))


def _extreme_layout(x: Shape, *, axis: int) -> Layout:
    return dict(zip(["x", "out"], filled_rows(x, axis), strict=True))


@op(_ADDENDS, dtypes=(*FLOATS, "int32", "int64"), layout=_sum_layout, in_parts=True)
def reduce_sum(x: Tensor, *, axis: Integer = -1) -> Tensor:
    """The sum along an axis, which is dropped. An empty sum is 0."""
    return np.sum(x, axis)


@op(dtypes=NUMBERS, layout=_extreme_layout, in_parts=True)
def reduce_max(x: Tensor, *, axis: Integer = -1) -> Tensor:
    """The largest element along an axis, which is dropped. A NaN wins."""
    return np.max(x, axis)


@op(outputs=[Output(dtype=lambda _: "int64")], dtypes=NUMBERS, layout=_extreme_layout, in_parts=True)
def argmax(x: Tensor, *, axis: Integer = -1) -> Tensor:
    """The int64 index of the largest element along an axis, which is dropped. The first of equals wins, and the first
    NaN before all."""
    return np.argmax(x, axis)


_REDUCED, _ANY_LENGTH = rowwise("x", reduced=["out"]), rowwise("x", reduced=["out"], empty=True)
_SCAN = rowwise("x", "out")
_SHORT_ROWS = sample([65, 7])


@op(dtypes=NUMBERS + UNSIGNED, layout=_REDUCED, in_parts=True)
def reduce_min(x: Tensor, *, axis: Integer = -1) -> Tensor:
    """The smallest element along an axis, which is dropped. A NaN wins."""
    return np.min(x, axis)


@op(outputs=[typed("int64")], dtypes=NUMBERS + UNSIGNED, layout=_REDUCED, in_parts=True)
def argmin(x: Tensor, *, axis: Integer = -1) -> Tensor:
    """The index of the smallest element along an axis. The first of equals wins, and the first NaN before all."""
    return np.argmin(x, axis)


@op(layout=_REDUCED, also=["mean"], in_parts=True)
def reduce_mean(x: Tensor, *, axis: Integer = -1) -> Tensor:
    """The mean along an axis, which is dropped."""
    return x.mean(axis)


@op(layout=axes(x="< N >", out="< >", _factors="< N >"), example=_SHORT_ROWS)
def reduce_prod(x: Tensor, *, axis: Integer = -1) -> Tensor:
    """The product along an axis, which is dropped. An empty product is 1."""
    return x.prod(axis)


@op(layout=_REDUCED, in_parts=True)
def reduce_var(x: Tensor, *, axis: Integer = -1, unbiased: bool = False) -> Tensor:
    """The variance along an axis, which is dropped. It divides by n, or by n - 1 if unbiased."""
    return x.var(axis, ddof=int(unbiased))


@op(layout=_REDUCED, in_parts=True)
def reduce_std(x: Tensor, *, axis: Integer = -1, unbiased: bool = False) -> Tensor:
    """The square root of reduce_var."""
    return x.std(axis, ddof=int(unbiased))


@op(layout=_REDUCED, in_parts=True)
def reduce_logsumexp(x: Tensor, *, axis: Integer = -1) -> Tensor:
    """log(sum(exp(x))) along an axis, without overflow. A row that is all -Inf gives -Inf."""
    return composed.logsumexp(x, axis)


@op(layout=_ANY_LENGTH, also=["abs_sum"], in_parts=True)
def reduce_l1(x: Tensor, *, axis: Integer = -1) -> Tensor:
    """The sum of |x| along an axis, which is dropped."""
    return np.abs(x).sum(axis)


@op(layout=_ANY_LENGTH, in_parts=True)
def reduce_l2(x: Tensor, *, axis: Integer = -1) -> Tensor:
    """sqrt(sum(x^2)) along an axis, which is dropped."""
    return root(np.square(x).sum(axis))


@op(layout=_ANY_LENGTH, in_parts=True)
def sum_square(x: Tensor, *, axis: Integer = -1) -> Tensor:
    """The sum of x^2 along an axis, which is dropped."""
    return np.square(x).sum(axis)


@op(layout=_REDUCED, in_parts=True)
def mean_square(x: Tensor, *, axis: Integer = -1) -> Tensor:
    """The mean of x^2 along an axis, which is dropped."""
    return np.square(x).mean(axis)


@op(dtypes=["bool"], layout=_ANY_LENGTH, in_parts=True)
def reduce_all(x: Tensor, *, axis: Integer = -1) -> Tensor:
    """Whether every element along an axis is true. True of an empty row."""
    return x.all(axis)


@op(dtypes=["bool"], layout=_ANY_LENGTH, also=["reduce_any_d"], in_parts=True)
def reduce_any(x: Tensor, *, axis: Integer = -1) -> Tensor:
    """Whether any element along an axis is true. False of an empty row."""
    return x.any(axis)


@op(["x", "y"], [typed("int32")], dtypes=NUMBERS, layout=rowwise("x", "y", reduced=["out"], empty=True), in_parts=True)
def equal_count(x: Tensor, y: Tensor, *, axis: Integer = -1) -> Tensor:
    """How many elements along an axis are equal in x and y."""
    return (x == y).sum(axis)


@op(_ADDENDS, dtypes=(*FLOATS, "int32", "int64"), layout=_SCAN, in_parts=True)
def cumsum(x: Tensor, *, axis: Integer = -1, exclusive: bool = False, reverse: bool = False) -> Tensor:
    """Running sums along an axis. exclusive leaves each element out of its own sum; reverse runs from the end."""
    if exclusive:
        rows = np.moveaxis(x, axis, 0)
        padded = np.pad(rows, [(1, 1), *[(0, 0)] * (x.ndim - 1)])
        x = np.moveaxis(padded[2:] if reverse else padded[:-2], 0, axis)
    return running_sums(x, axis, reverse=reverse)


@op(layout=_SCAN, example=_SHORT_ROWS)
def cumprod(x: Tensor, *, axis: Integer = -1) -> Tensor:
    """Running products along an axis."""
    return x.cumprod(axis)


@op(dtypes=NUMBERS, layout=_SCAN, in_parts=True)
def cummax(x: Tensor, *, axis: Integer = -1) -> Tensor:
    """The largest element so far along an axis. A NaN wins from there on."""
    return np.maximum.accumulate(x, axis)


@op(dtypes=NUMBERS, layout=_SCAN, in_parts=True)
def cummin(x: Tensor, *, axis: Integer = -1) -> Tensor:
    """The smallest element so far along an axis. A NaN wins from there on."""
    return np.minimum.accumulate(x, axis)


def _ranked(x: Tensor, axis: int, descending: bool, count: int | None = None) -> tuple[Tensor, Tensor]:
    order = np.argsort(x, axis, stable=True)
    first = (slice(None),) * (axis % x.ndim) + (slice(count),)
    values, order = (np.flip(each, axis) if descending else each for each in (np.sort(x, axis), order))
    return values[first], order[first]


def _first_ranked(x: Tensor, axis: int, descending: bool, count: int) -> tuple[Tensor, Tensor]:
    """As `_ranked`. In a long row, only the first of each piece can be among them."""
    length = x.shape[axis]
    if length <= long_rows.LONGEST_WHOLE or count > long_rows.PIECE // 4 or not is_exact(x):
        return _ranked(x, axis, descending, count)
    row, axis = true_values(x), axis % x.ndim - x.ndim
    firsts = [
        _ranked(known(row[index_along(axis, cut)], x), axis, descending, count)[1] + cut.start
        for cut in cuts(length, long_rows.PIECE)
    ]
    places = np.sort(true_values(np.concatenate(firsts, axis)), axis)
    values, order = _ranked(np.take_along_axis(x, places, axis), axis, descending, count)
    return values, np.take_along_axis(places, order, axis)


def _nearest_indices(answer: Answer) -> Array:
    """Equal elements may stand in for each other. Where the order is free, the kernel's is followed."""
    x, axis, usual = true_values(answer.inputs["x"]), answer.attrs["axis"], answer.usual
    valid, places = valid_places(answer.outputs["indices"], x.shape[axis], axis)
    taken = np.take_along_axis(x, places, axis)
    if not answer.attrs.get("sorted", True):
        ranks = np.argsort(np.argsort(taken, axis), axis)
        usual = np.take_along_axis(np.flip(usual, axis) if answer.attrs["largest"] else usual, ranks, axis)
    wanted = np.take_along_axis(x, usual, axis)
    return np.where(valid & ((taken == wanted) | np.isnan(taken) & np.isnan(wanted)), places, usual)


def _nearest_values(answer: Answer) -> Tensor:
    if answer.attrs["sorted"]:
        return answer.usual
    x, attrs = answer.inputs["x"], answer.attrs
    usual = _first_ranked(true_values(x), attrs["axis"], attrs["largest"], attrs["k"])[1]
    return np.take_along_axis(x, _nearest_indices(answer._replace(usual=usual)), attrs["axis"])


_INDICES = typed("int64", "indices", nearest=_nearest_indices)


def _k(known: Any) -> int:
    require(known.k <= known.N, "attrs.k", f"expected at most the row's {known.N} elements, got {known.k}")
    return int(known.k)


@op(
    outputs=[Output("values", nearest=_nearest_values), _INDICES],
    dtypes=NUMBERS + UNSIGNED,
    layout=axes(x="< N >", values="< K >", indices="< K >", K=_k),
    example=sample(k=5),
)
def topk(
    x: Tensor, *, k: Count, axis: Integer = -1, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, Tensor]:
    """The k largest (or smallest) elements along an axis, the most extreme first, and their indices. NaN is the
    largest. Any of several equal elements may be taken, in any order, but none twice. If sorted is false, the k may
    come in any order, as long as values and indices have the same."""
    return _first_ranked(x, axis, largest, k)


@op(outputs=["values", _INDICES], dtypes=NUMBERS + UNSIGNED, layout=rowwise("x", "values", "indices"))
def sort(x: Tensor, *, axis: Integer = -1, descending: bool = False) -> tuple[Tensor, Tensor]:
    """The elements along an axis in order, and their indices. NaN is the largest. Equal ones come in any order."""
    return _ranked(x, axis, descending)


@op(outputs=[typed("int64")], dtypes=NUMBERS + UNSIGNED, layout=_SCAN, in_parts=True)
def stable_argsort(x: Tensor, *, axis: Integer = -1) -> Tensor:
    """The indices that sort along an axis, smallest first and NaN last. Equal elements keep their order."""
    return np.argsort(x, axis, stable=True)
