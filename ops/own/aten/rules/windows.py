"""Convolution and pooling over one to three axes, and their gradients.

Each gathers its windows through a table of places in the flat plane, where one place past the end stands for padding.
"""

import itertools
import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from ops.bounds import Bounded, summed
from ops.dtypes import Array, Tensor
from ops.layout import Shape
from ops.own.aten.rules.table import is_special, rule, unknown_where
from ops.stitching import stitched


def _each_axis(rank: int, *settings: Sequence[int]) -> list[Shape]:
    return list(zip(*(tuple(each) * (rank // len(each)) for each in settings), strict=True))


def _sliding(size: int, taps: int, stride: int, pad: int, dilation: int, *, ceil: bool = False) -> Array:
    """The cells that each tap of each window reads along an axis, as [taps, windows]."""
    count = (size + 2 * pad - dilation * (taps - 1) - 1 + (stride - 1) * ceil) // stride + 1
    count -= ceil and (count - 1) * stride >= size + pad
    return np.add.outer(np.arange(taps) * dilation, np.arange(count) * stride - pad)


def _adaptive(size: int, count: int) -> Array:
    starts, stops = np.arange(count) * size // count, -(-np.arange(1, count + 1) * size // count)
    cells = np.add.outer(np.arange((stops - starts).max(initial=0)), starts)
    return np.where(cells < stops, cells, -1)


def _places(plane: Shape, axes: Sequence[Array]) -> Array:
    """For all axes together, as [taps, windows]."""
    padding, places = math.prod(plane), np.zeros((1, 1), np.int64)
    for at, cells in enumerate(axes):
        steps = np.where((cells >= 0) & (cells < plane[at]), cells * math.prod(plane[at + 1 :]), padding)
        shape = (len(places) * len(cells), places.shape[1] * cells.shape[1])
        places = (places[:, None, :, None] + steps[None, :, None, :]).reshape(shape)
    return np.minimum(places, padding)


def _flat(x: Tensor, rank: int, fill: float | None = None) -> Tensor:
    cells = x.reshape(*x.shape[:-rank], math.prod(x.shape[-rank:]))
    return cells if fill is None else np.pad(cells, [(0, 0)] * (cells.ndim - 1) + [(0, 1)], constant_values=fill)


def _correlated(x: Tensor, filters: Tensor, axes: Sequence[Array]) -> Tensor:
    """x is [N, C, ...], and the filters are [groups, K / groups, C / groups x taps]."""
    places, (groups, each_group, terms) = _places(x.shape[2:], axes), filters.shape
    padded = (places == math.prod(x.shape[2:])).any(0)
    cells = _flat(x, len(axes), 0 if padded.any() else None)

    def windows(cut: slice) -> list[Tensor]:
        count = cut.stop - cut.start
        columns: Tensor = np.take(cells, places[:, cut], 2).reshape(len(x), groups, terms, count)
        columns = columns.transpose(1, 2, 0, 3).reshape(groups, terms, len(x) * count)
        return [(filters @ columns).reshape(groups * each_group, len(x), count).swapaxes(0, 1)]

    (out,) = stitched(windows, places.shape[1], axis=2, each=len(x) * groups * terms, least=4 * filters.size)
    if padded.any():  # a kernel may skip the padding or multiply by it, which differ at a weight that is not finite
        out = unknown_where(out, is_special(filters, 2).reshape(-1, 1) & padded)
    return out.reshape(*out.shape[:2], *(each.shape[1] for each in axes))


def _convolved(x: Tensor, w: Tensor, geometry: Sequence[Shape], groups: int) -> Tensor:
    return _correlated(x, w.reshape(groups, len(w) // groups, -1), _taps(x.shape, w.shape, geometry))


def _taps(x: Shape, w: Shape, geometry: Sequence[Shape]) -> list[Array]:
    return [_sliding(size, taps, *each) for size, taps, each in zip(x[2:], w[2:], geometry, strict=True)]


def _transposed(x: Tensor, w: Tensor, geometry: Sequence[Shape], groups: int, plane: Shape) -> Tensor:
    """Outputs that lie a stride apart meet the same taps. So each such phase is a correlation, with no zeros put in."""

    def phases(size: int, taps: int, stride: int, pad: int, dilation: int) -> list[tuple[Array, Array, Array]]:
        found = []
        for outputs in (np.arange(first, size, stride) for first in range(min(stride, size))):
            cells, between = np.divmod(np.add.outer(-np.arange(taps) * dilation, outputs + pad), stride)
            found.append((outputs, met := np.flatnonzero(between[:, 0] == 0), cells[met]))
        return found

    by_axis = [phases(size, taps, *each) for size, taps, each in zip(plane, w.shape[2:], geometry, strict=True)]
    filters = w.reshape(groups, len(w) // groups, w.shape[1], -1).swapaxes(1, 2)
    parts, order = [], []
    for phase in itertools.product(*by_axis):
        outputs, taps, cells = zip(*phase, strict=True)
        met = np.take(filters, np.ravel_multi_index(np.ix_(*taps), w.shape[2:]).ravel(), 3)
        parts.append(_flat(_correlated(x, met.reshape(*met.shape[:2], math.prod(met.shape[2:])), cells), len(plane)))
        order.append(np.ravel_multi_index(np.ix_(*outputs), plane).ravel())
    out = np.take(np.concatenate(parts, 2), np.argsort(np.concatenate(order)), 2)
    if isinstance(out, Bounded):
        out.summands = max(each.summands for each in parts)
    return out.reshape(*out.shape[:2], *plane)


@rule("convolution", "_convolution")
def _convolution(x: Tensor, w: Tensor, bias: Tensor, *settings: Any) -> Tensor:
    rank, (transposed, extra, groups) = x.ndim - 2, settings[3:6]
    geometry = _each_axis(rank, *settings[:3])
    if transposed:
        plane = tuple(
            (size - 1) * stride - 2 * pad + dilation * (taps - 1) + more + 1
            for size, taps, (stride, pad, dilation), (more,) in zip(
                x.shape[2:], w.shape[2:], geometry, _each_axis(rank, extra), strict=True
            )
        )
        out = _transposed(x, w, geometry, groups, plane)
    else:
        out = _convolved(x, w, geometry, groups)
    return out if bias is None else out + bias.reshape((-1,) + (1,) * rank)


def _filter_gradient(x: Tensor, dy: Tensor, shape: Shape, geometry: Sequence[Shape], groups: int) -> Tensor:
    places = _places(x.shape[2:], _taps(x.shape, shape, geometry))
    cells = _flat(x, len(geometry), 0).reshape(len(x), groups, shape[1], -1)
    # A transposed convolution's output padding may make room for windows that its input lacks.
    windows = np.ravel_multi_index(
        np.indices(dy.shape[2:]), [each.shape[1] for each in _taps(x.shape, shape, geometry)]
    )
    places, rows = places[:, windows.ravel()], dy.swapaxes(0, 1).reshape(groups, shape[0] // groups, -1)

    def channels(cut: slice) -> list[Tensor]:
        columns = np.take(cells[:, :, cut], places, 3).transpose(1, 0, 4, 2, 3).reshape(groups, rows.shape[2], -1)
        return [(rows @ columns).reshape(shape[0], -1, *shape[2:])]

    return stitched(channels, shape[1], axis=1, each=len(x) * groups * places.size, least=dy.size)[0]


@rule("convolution_backward")
def _convolution_backward(dy: Tensor, x: Tensor, w: Tensor, _: Any, *settings: Any) -> tuple[Any, ...]:
    geometry, transposed, groups = _each_axis(x.ndim - 2, *settings[:3]), settings[3], settings[5]

    def of_input() -> Tensor:
        if transposed:
            return _convolved(dy, w, geometry, groups)[tuple(map(slice, x.shape))]
        return _transposed(dy, w, geometry, groups, x.shape[2:])

    read, written = (dy, x) if transposed else (x, dy)
    of_filters = partial(_filter_gradient, read, written, w.shape, geometry, groups)
    return of_input, of_filters, lambda: dy.sum((0, *range(2, dy.ndim)))


class _Pool:
    """The windows over the last axes of x."""

    def __init__(self, x: Tensor, axes: Sequence[Array]) -> None:
        self._x, self._rank, self._plane = x, len(axes), x.shape[-len(axes) :]
        self._places, self._counts = _places(self._plane, axes), tuple(each.shape[1] for each in axes)
        self.inside = (self._places < math.prod(self._plane)).sum(0)

    def _windows(self, fill: float) -> Tensor:
        return np.take(_flat(self._x, self._rank, fill), self._places, -1)

    def _shaped(self, pooled: Tensor) -> Tensor:
        return pooled.reshape(*pooled.shape[:-1], *self._counts)

    def _spread(self, shares: Tensor) -> Tensor:
        """Adds [..., taps, windows] up at the places."""
        size = math.prod(self._plane)

        def add_up(terms: Array) -> Array:
            total = np.zeros((*terms.shape[:-2], size + 1))
            index: Any = (..., self._places)
            np.add.at(total, index, terms)
            return total[..., :size]

        overlap = int(np.bincount(self._places.ravel())[:size].max(initial=0))
        return summed(shares, add_up, overlap, scatter=True).reshape(self._x.shape)

    def _candidates(self) -> Tensor:
        return self._windows(-np.inf if self._x.dtype.kind == "f" else np.iinfo(np.int64).min)

    def largest(self) -> tuple[Tensor, Any]:
        windows = self._candidates()
        best = windows.max(-2)

        def places() -> Tensor:
            """Kernels differ in which of several NaNs they take, and in what they give for a window of -Inf."""
            cells = np.where(self._places < math.prod(self._plane), self._places, self._places.min(0))
            won = np.take_along_axis(np.broadcast_to(cells, windows.shape), windows.argmax(-2, keepdims=True), -2)
            return self._shaped(unknown_where(won[..., 0, :], is_special(best)))

        return self._shaped(best), places

    def largest_backward(self, dy: Tensor) -> Tensor:
        won = self._candidates().argmax(-2, keepdims=True) == np.arange(len(self._places))[:, None]
        return self._spread(np.where(won, _flat(dy, self._rank)[..., None, :], 0))

    def mean(self, divisor: Any) -> Tensor:
        return self._shaped(self._windows(0).sum(-2) / divisor)

    def mean_backward(self, dy: Tensor, divisor: Any) -> Tensor:
        shares = (_flat(dy, self._rank) / divisor)[..., None, :]
        return self._spread(np.broadcast_to(shares, (*shares.shape[:-2], *self._places.shape)))


def _max_pool(
    rank: int,
    x: Tensor,
    kernel: Shape,
    stride: Shape = (),
    pad: Shape = (0,),
    dilation: Shape = (1,),
    ceil: Any = False,
) -> _Pool:
    geometry = zip(x.shape[-rank:], _each_axis(rank, kernel, stride or kernel, pad, dilation), strict=True)
    return _Pool(x, [_sliding(size, *each, ceil=ceil) for size, each in geometry])


def _average_pool(
    rank: int,
    x: Tensor,
    kernel: Shape,
    stride: Shape = (),
    pad: Shape = (0,),
    ceil: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
) -> tuple[_Pool, Any]:
    """With each window's divisor."""
    geometry = list(zip(x.shape[-rank:], _each_axis(rank, kernel, stride or kernel, pad), strict=True))
    axes = [_sliding(size, taps, step, margin, 1, ceil=ceil) for size, (taps, step, margin) in geometry]
    padded = [(cells < size + each[2]).sum(0) for cells, (size, each) in zip(axes, geometry, strict=True)]
    pool = _Pool(x, axes)
    return pool, divisor or (reduce(np.multiply.outer, padded).ravel() if counts_padding else pool.inside)


def _adaptive_pool(x: Tensor, counts: Shape) -> _Pool:
    return _Pool(x, list(map(_adaptive, x.shape[-len(counts) :], counts)))


def _declare_pools(rank: int) -> None:
    @rule(f"max_pool{rank}d_with_indices", exact=True)
    def largest(*args: Any) -> Any:
        return _max_pool(rank, *args).largest()

    @rule(f"max_pool{rank}d_with_indices_backward")
    def largest_backward(dy: Tensor, *args: Any) -> Tensor:
        return _max_pool(rank, *args[:-1]).largest_backward(dy)

    @rule(f"avg_pool{rank}d")
    def mean(*args: Any) -> Tensor:
        pool, divisor = _average_pool(rank, *args)
        return pool.mean(divisor)

    @rule(f"avg_pool{rank}d_backward")
    def mean_backward(dy: Tensor, *args: Any) -> Tensor:
        pool, divisor = _average_pool(rank, *args)
        return pool.mean_backward(dy, divisor)

    @rule(f"adaptive_max_pool{rank}d", exact=True)
    def adaptive_largest(x: Tensor, counts: Shape) -> Any:
        return _adaptive_pool(x, counts).largest()

    @rule(f"adaptive_max_pool{rank}d_backward")
    def adaptive_largest_backward(dy: Tensor, x: Tensor, _: Tensor) -> Tensor:
        return _adaptive_pool(x, dy.shape[-rank:]).largest_backward(dy)

    @rule(f"_adaptive_avg_pool{rank}d")
    def adaptive_mean(x: Tensor, counts: Shape) -> Tensor:
        return (pool := _adaptive_pool(x, counts)).mean(pool.inside)

    @rule(f"_adaptive_avg_pool{rank}d_backward")
    def adaptive_mean_backward(dy: Tensor, x: Tensor) -> Tensor:
        return (pool := _adaptive_pool(x, dy.shape[-rank:])).mean_backward(dy, pool.inside)


_declare_pools(2)
_declare_pools(3)
