import numpy as np

from ops.attrs import Integer
from ops.declare import Input, Output, op
from ops.dtypes import FLOATS, NUMBERS, Tensor
from ops.layout import Layout, Shape, filled_rows, rows


def _sum_layout(x: Shape, *, axis: int) -> Layout:
    return dict(zip(["x", "out"], rows(x, axis), strict=True))


def _extreme_layout(x: Shape, *, axis: int) -> Layout:
    return dict(zip(["x", "out"], filled_rows(x, axis), strict=True))


@op([Input("x", integer_limit=1000)], dtypes=(*FLOATS, "int32", "int64"), layout=_sum_layout)
def reduce_sum(x: Tensor, *, axis: Integer = -1) -> Tensor:
    """The sum along an axis, which is dropped. An empty sum is 0."""
    return np.sum(x, axis)


@op(dtypes=NUMBERS, layout=_extreme_layout)
def reduce_max(x: Tensor, *, axis: Integer = -1) -> Tensor:
    """The largest element along an axis, which is dropped. A NaN wins."""
    return np.max(x, axis)


@op(outputs=[Output(dtype=lambda _: "int64")], dtypes=NUMBERS, layout=_extreme_layout)
def argmax(x: Tensor, *, axis: Integer = -1) -> Tensor:
    """The int64 index of the largest element along an axis, which is dropped. The first of equals wins, and the first
    NaN before all."""
    return np.argmax(x, axis)
