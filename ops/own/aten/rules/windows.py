"""Windows over one to three axes, as a table of places in the flat plane. One place past its end stands for padding."""

import math
from collections.abc import Sequence

import numpy as np

from ops.dtypes import Array, Tensor
from ops.layout import Shape


def each_axis(rank: int, *settings: Sequence[int]) -> list[Shape]:
    return list(zip(*(tuple(each) * (rank // len(each)) for each in settings), strict=True))


def sliding(size: int, taps: int, stride: int, pad: int, dilation: int, *, ceil: bool = False) -> Array:
    """The cells that each tap of each window reads along an axis, as [taps, windows]."""
    count = (size + 2 * pad - dilation * (taps - 1) - 1 + (stride - 1) * ceil) // stride + 1
    count -= ceil and (count - 1) * stride >= size + pad
    return np.add.outer(np.arange(taps) * dilation, np.arange(count) * stride - pad)


def places_of(plane: Shape, axes: Sequence[Array]) -> Array:
    """For all axes together, as [taps, windows]."""
    padding, places = math.prod(plane), np.zeros((1, 1), np.int64)
    for at, cells in enumerate(axes):
        steps = np.where((cells >= 0) & (cells < plane[at]), cells * math.prod(plane[at + 1 :]), padding)
        shape = (len(places) * len(cells), places.shape[1] * cells.shape[1])
        places = (places[:, None, :, None] + steps[None, :, None, :]).reshape(shape)
    return np.minimum(places, padding)


def flat_plane(x: Tensor, rank: int, fill: float | None = None) -> Tensor:
    cells = x.reshape(*x.shape[:-rank], math.prod(x.shape[-rank:]))
    return cells if fill is None else np.pad(cells, [(0, 0)] * (cells.ndim - 1) + [(0, 1)], constant_values=fill)
