"""Gathers and scatters. Indices are int64 unless dtypes says otherwise, never negative, and always in range."""

import operator
from functools import partial, reduce
from typing import Literal

import numpy as np

from ops.attrs import Count, Integer
from ops.axes import axes, broadcast, filled
from ops.bounds import summed
from ops.bounds.long_scatters import Batches, by_rows, scattered
from ops.declare import op, sample, typed
from ops.domains import Input, indices, mask, without_overflow
from ops.dtypes import EVERY, FLOAT8, FLOATS, NUMBERS, Tensor
from ops.layout import Layout, Shape, free, rows

_ADDABLE = (*FLOATS, "int32", "int64")
_ROWS = sample({"x": [19, 33], "indices": [27]})
_FEW_ROWS = sample({"x": [19, 33], "indices": [11]})
_SCATTERED = axes(x="N ...", indices="_m", updates="_m ...", out="N ...")
_SEGMENTS = axes(x="M ...", segments="M", out="_n ...", _n=lambda s: s.count)
_ELEMENTS = sample({"x": [33, 65], "indices": [33, 20]})


def _gather_layout(x: Shape, indices: Shape, *, axis: int) -> Layout:
    dims, places = rows(x, axis)[0], free(indices)
    return {"x": dims, "indices": places, "out": (*dims[: axis % len(x)], *places, *dims[axis % len(x) + 1 :])}


def _segments_of(fill: float, x: Tensor, count: int) -> Tensor:
    return np.broadcast_to(np.full_like(x, fill, shape=()), (count, *x.shape[1:]))


@op(
    ["x", indices("indices", ("x", "axis"))],
    dtypes=EVERY,
    layout=_gather_layout,
    example=_ROWS,
    also=["gather_v2", "index_select"],
    in_parts=True,
)
def gather(x: Tensor, places: Tensor, *, axis: Integer = 0) -> Tensor:
    """The slices of x at the indices along an axis, which the shape of indices replaces."""
    return np.take(x, places, axis)


@op(
    ["x", indices("indices", ("x", -1))],
    dtypes=EVERY,
    layout=axes(x="... N", indices="... k", out="... k"),
    example=_ELEMENTS,
    in_parts=True,
)
def gather_elements(x: Tensor, places: Tensor) -> Tensor:
    """out[..., j] = x[..., indices[..., j]]."""
    return np.take_along_axis(x, places, -1)


@op(
    ["table", indices("ids", ("table", 0))],
    dtypes=FLOATS + FLOAT8,
    layout=axes(table="V d", ids="...", out="... d"),
    example=sample({"table": [50, 33], "ids": [3, 11]}),
    in_parts=True,
)
def embedding(table: Tensor, ids: Tensor) -> Tensor:
    """The rows of table [vocabulary, d] for ids of any shape."""
    return table[ids]


@op(
    ["table", indices("ids", ("table", 0))],
    layout=axes(check=filled("L"), table="V d", ids="b L", out="b d", _rows="b L d"),
    example=sample({"table": [50, 33], "ids": [9, 7]}),
)
def embedding_bag(table: Tensor, ids: Tensor, *, mode: Literal["sum", "mean"] = "sum") -> Tensor:
    """The sum or the mean of the rows of table for each bag in ids [bags, length]."""
    return table[ids].sum(1) if mode == "sum" else table[ids].mean(1)


@op(
    [*without_overflow("x", terms=("x", 0)), indices("segments", "count")],
    dtypes=_ADDABLE,
    layout=_SEGMENTS,
    example=sample(count=12),
    also=["unsortedsegmentsum", "embedding_grad"],
    in_parts=True,
)
def unsorted_segment_sum(x: Tensor, segments: Tensor, *, count: Count) -> Tensor:
    """out[s] is the sum of the rows of x whose segment is s, or 0 if there are none. This is embedding's gradient."""
    return scattered(np.add.at, _segments_of(0, x, count), segments, x)


@op(["x", indices("segments", "count")], layout=_SEGMENTS, example=sample(count=12), in_parts=True)
def unsorted_segment_max(x: Tensor, segments: Tensor, *, count: Count) -> Tensor:
    """out[s] is the largest of the rows of x whose segment is s, or -Inf if there are none. A NaN wins."""
    return scattered(np.maximum.at, _segments_of(-np.inf, x, count), segments, x)


@op(
    ["x", indices("indices", ("x", 0), distinct=True), "updates"],
    dtypes=EVERY,
    layout=_SCATTERED,
    example=_FEW_ROWS,
    in_parts=True,
)
def scatter_update(x: Tensor, places: Tensor, updates: Tensor) -> Tensor:
    """x with row indices[i] replaced by updates[i]. No index occurs twice."""
    return scattered(operator.setitem, x, places, updates)


@op(
    [Input("x", terms=("updates", 0)), indices("indices", ("x", 0)), Input("updates", terms=("updates", 0))],
    dtypes=_ADDABLE,
    layout=_SCATTERED,
    example=_ROWS,
    also=["index_add"],
    in_parts=True,
)
def scatter_add(x: Tensor, places: Tensor, updates: Tensor) -> Tensor:
    """x with updates[i] added to row indices[i]. Repeated indices add up, in any order."""
    return scattered(np.add.at, x, places, updates)


@op(["x", indices("indices", ("x", 0)), "updates"], dtypes=NUMBERS, layout=_SCATTERED, example=_ROWS, in_parts=True)
def scatter_max(x: Tensor, places: Tensor, updates: Tensor) -> Tensor:
    """x with row indices[i] raised to at least updates[i]. A NaN wins."""
    return scattered(np.maximum.at, x, places, updates)


@op(
    ["x", indices("indices", ("x", -1), distinct=True), "updates"],
    dtypes=EVERY,
    layout=axes(x="... N", indices="... _k", updates="... _k", out="... N"),
    example=_ELEMENTS,
)
def scatter_elements(x: Tensor, places: Tensor, updates: Tensor) -> Tensor:
    """x with out[..., indices[..., j]] = updates[..., j]. No index occurs twice in a row."""
    out = x.copy()
    np.put_along_axis(out, places, updates, -1)
    return out


@op(
    [Input("indices", below="depth")],
    [typed("float32")],
    dtypes=("int32", "int64"),
    layout=axes(indices="...", out="... _d", _d=lambda s: s.depth),
    example=sample([5, 13], depth=17),
)
def one_hot(places: Tensor, *, depth: Count, on_value: float = 1.0, off_value: float = 0.0) -> Tensor:
    """A new last axis of `depth`, with on_value at the index and off_value elsewhere."""
    return np.where(places[..., None] == np.arange(depth), on_value, off_value)


@op(
    [Input("x", below=("x", -1), distinct=True)],
    dtypes=("int32", "int64"),
    layout=axes(x="... N", out="... N"),
    in_parts=True,
)
def invert_permutation(x: Tensor) -> Tensor:
    """out[..., x[..., i]] = i, for permutations along the last axis."""
    return np.argsort(x, -1, stable=True)


@op(
    [Input("x", below="bins")],
    dtypes=("int32", "int64"),
    layout=axes(x="N", out="_b", _b=lambda s: s.bins),
    example=sample([999], bins=37),
    in_parts=True,
)
def bincount(x: Tensor, *, bins: Count) -> Tensor:
    """How often each number below `bins` occurs in x."""

    def counts(cut: slice, batches: Batches) -> Tensor:
        count = partial(np.bincount, minlength=cut.stop - cut.start)
        return reduce(np.add, (summed(numbers, count, len(x)) for numbers, _ in batches))

    return by_rows(counts, x, (bins,))


@op(["x", mask("mask")], layout=broadcast("x", "mask"), example=sample({"x": [5, 9, 33], "mask": [9, 33]}, value=-7))
def masked_fill(x: Tensor, mask: Tensor, *, value: float = 0.0) -> Tensor:
    """`value` where the mask is true, else x. The two broadcast."""
    return np.where(mask, value, x)
