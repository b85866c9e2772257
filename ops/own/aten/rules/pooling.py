"""Pooling, and its gradients."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from ops.bounds import summed
from ops.dtypes import Array, Tensor
from ops.layout import Shape
from ops.own.aten.rules.table import is_special, rule, unknown_where
from ops.own.aten.rules.windows import each_axis, flat_plane, places_of, sliding


def _adaptive(size: int, count: int) -> Array:
    starts, stops = np.arange(count) * size // count, -(-np.arange(1, count + 1) * size // count)
    cells = np.add.outer(np.arange((stops - starts).max(initial=0)), starts)
    return np.where(cells < stops, cells, -1)


class _Pool:
    """The windows over the last axes of x."""

    def __init__(self, x: Tensor, axes: Sequence[Array]) -> None:
        self._x, self._rank, self._plane = x, len(axes), x.shape[-len(axes) :]
        self._places, self._counts = places_of(self._plane, axes), tuple(each.shape[1] for each in axes)
        self.inside = (self._places < math.prod(self._plane)).sum(0)

    def _windows(self, fill: float) -> Tensor:
        return np.take(flat_plane(self._x, self._rank, fill), self._places, -1)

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
        return self._spread(np.where(won, flat_plane(dy, self._rank)[..., None, :], 0))

    def mean(self, divisor: Any) -> Tensor:
        return self._shaped(self._windows(0).sum(-2) / divisor)

    def mean_backward(self, dy: Tensor, divisor: Any) -> Tensor:
        shares = (flat_plane(dy, self._rank) / divisor)[..., None, :]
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
    geometry = zip(x.shape[-rank:], each_axis(rank, kernel, stride or kernel, pad, dilation), strict=True)
    return _Pool(x, [sliding(size, *each, ceil=ceil) for size, each in geometry])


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
    geometry = list(zip(x.shape[-rank:], each_axis(rank, kernel, stride or kernel, pad), strict=True))
    axes = [sliding(size, taps, step, margin, 1, ceil=ceil) for size, (taps, step, margin) in geometry]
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
