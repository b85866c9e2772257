import math
from typing import Any

import numpy as np

from ops.attrs import Count
from ops.axes import Rule, axes, filled, require
from ops.bands import Band, Bands
from ops.bounds import summed
from ops.declare import op, sample, typed
from ops.domains import finite, indices
from ops.dtypes import FLOATS, Tensor
from ops.images import Format, counts, fold, from_nchw, image, plane_of, to_nchw, unfold
from ops.layout import Along, Free, Layout, Shape, require_rank
from ops.windows import Pad, Pair, slide, trimmed

_EXAMPLE = {"shape": [2, 2, 10, 12, 16], "attrs": {"kernel": [3, 3], "stride": [2, 2], "pad": "SAME"}}


def _summed_bands(x: Shape, kernel: Pair, stride: Pair, pad: Pad) -> Bands:
    return Bands(x[2:4], kernel, stride, pad, "NC1HWC0", unfolds=False)


def _pool_layout(x: Shape, *, kernel: Pair, stride: Pair, pad: Pad) -> Layout:
    require_rank(x, [5], "as in [N, C1, H, W, C0]")
    n, c1, c0 = Free(x[0]), Free(x[1]), Free(x[4])
    down, across = slide(x[2:4], kernel, stride, pad)
    return {
        "x": (n, c1, Along(x[2]), Along(x[3]), c0),
        "out": (n, c1, Along(down.count), Along(across.count), c0),
        "_column_sums": (n, c1, Along(down.count), Along(x[3]), c0),
        "_band": (n, c1, _summed_bands(x, kernel, stride, pad).least_held, c0),
    }


def _pool_grad_layout(x: Shape, *, kernel: Pair, stride: Pair, pad: Pad) -> Layout:
    forward = _pool_layout(x, kernel=kernel, stride=stride, pad=pad)
    return forward | {"dy": forward["out"], "out": forward["x"]}


@op(layout=_pool_layout, example=_EXAMPLE, in_parts=True)
def avgpool(x: Tensor, *, kernel: Pair, stride: Pair = (1, 1), pad: Pad = "VALID") -> Tensor:
    """The mean of each window of x [N, C1, H, W, C0]. Padding counts in the divisor. SAME gives ceil(size / stride)
    outputs, with the odd pad cell at the end."""
    area = kernel[0] * kernel[1]

    def pool(band: Band) -> list[Tensor]:
        cells = x[band.cells]
        down, across = slide(cells.shape[2:4], kernel, stride, band.pad)
        return [summed(cells, lambda terms: across.gather(down.gather(terms, 2), 3), area) / area]

    return _summed_bands(x.shape, kernel, stride, pad).pooled(x, pool)[0]


@op(["x", "dy"], layout=_pool_grad_layout, example=_EXAMPLE, in_parts=True)
def avgpool_grad(x: Tensor, dy: Tensor, *, kernel: Pair, stride: Pair = (1, 1), pad: Pad = "VALID") -> Tensor:
    """The gradient of avgpool: each dy spreads dy / (kh kw) over its window. Cells under no window are 0."""

    def spread(band: Band) -> Tensor:
        down, across = slide(x[band.cells].shape[2:4], kernel, stride, band.pad)
        shares, overlap = dy[band.windows] / (kernel[0] * kernel[1]), down.overlap * across.overlap
        return summed(shares, lambda terms: down.scatter(across.scatter(terms, 3), 2), overlap, scatter=True)

    return _summed_bands(x.shape, kernel, stride, pad).spread(x, spread)


_PLANES = image("n c H W", "c0")
_POOLED = image("n c P Q", "c0")
_WINDOWS = sample([2, 3, 10, 12], kernel=[3, 3], stride=[2, 2], pad="SAME")


def _check_cover(known: Any) -> None:
    for each in counts(known):
        covered = each.before < each.width and (each.count - 1) * each.stride - each.before < each.size
        require(covered and each.size, "attrs.pad", "expected every window to cover a cell of x")


def _window_cells(known: Any) -> int:
    kernel, _, _ = trimmed((known.H, known.W), known.kernel, known.stride, known.pad)
    return math.prod(each.count for each in counts(known)) * math.prod(kernel)


def _bands(plane: Shape, kernel: Pair, stride: Pair, pad: Pad, data_format: str) -> Bands:
    return Bands(plane, *trimmed(plane, kernel, stride, pad), data_format)


def _pooling(**tensors: Any) -> Rule:
    sizes: dict[str, Any] = {
        "P": lambda s: counts(s)[0].count,
        "Q": lambda s: counts(s)[1].count,
        "_held": lambda s: _bands((s.H, s.W), s.kernel, s.stride, s.pad, s.data_format).least_held,
        "CELLS": _window_cells,
    }
    temporaries: dict[str, Any] = {"_windows": image("n c CELLS 1", "c0"), "_band": image("n c _held 1", "c0")}
    return axes(check=_check_cover, x=_PLANES, **sizes, **tensors, **temporaries)


def _candidates(x: Tensor, kernel: Pair, stride: Pair, pad: Pad, data_format: str) -> Tensor:
    """[N, C, P, Q, kh kw], with padding that never wins."""
    lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(np.int64).min
    windows = unfold(to_nchw(x, data_format), kernel, stride, pad, fill=lowest)
    return windows.reshape(*windows.shape[:4], kernel[0] * kernel[1])


@op(
    dtypes=(*FLOATS, "int8", "uint8"),
    layout=_pooling(out=_POOLED),
    example=_WINDOWS,
    also=["quantized_max_pool"],
    in_parts=True,
)
def maxpool(
    x: Tensor, *, kernel: Pair, stride: Pair = (1, 1), pad: Pad = "VALID", data_format: Format = "NCHW"
) -> Tensor:
    """The largest element of each window. Padding never wins, and a NaN does. SAME is as in avgpool."""
    bands = _bands(plane_of(x, data_format), kernel, stride, pad, data_format)

    def pool(band: Band) -> list[Tensor]:
        windows = _candidates(x[band.cells], bands.kernel, stride, band.pad, data_format)
        return [from_nchw(windows.max(-1), data_format, x.shape[-1])]

    return bands.pooled(x, pool)[0]


@op(
    finite("x"),
    ["out", typed("int64", "indices")],
    layout=_pooling(out=_POOLED, indices=_POOLED),
    example=_WINDOWS,
    in_parts=True,
)
def maxpool_with_argmax(
    x: Tensor, *, kernel: Pair, stride: Pair = (1, 1), pad: Pad = "VALID", data_format: Format = "NCHW"
) -> tuple[Tensor, ...]:
    """maxpool, and each winner's place h W + w in its plane. The first of equals in row order wins."""
    plane = plane_of(x, data_format)
    bands = _bands(plane, kernel, stride, pad, data_format)

    def pool(band: Band) -> list[Tensor]:
        cells, (top, left) = x[band.cells], band.corner
        rows, columns = np.indices(plane_of(cells, data_format), sparse=True)
        numbers = (top + rows) * plane[1] + left + columns
        windows = _candidates(cells, bands.kernel, stride, band.pad, data_format)
        places = _candidates(numbers[None, None], bands.kernel, stride, band.pad, "NCHW")
        winners = np.take_along_axis(places, windows.argmax(-1, keepdims=True), -1)[..., 0]
        return [from_nchw(each, data_format, x.shape[-1]) for each in (windows.max(-1), winners)]

    return bands.pooled(x, pool)


@op(finite("x", "dy"), layout=_pooling(dy=_POOLED, out=_PLANES), example=_WINDOWS, in_parts=True)
def maxpool_grad(
    x: Tensor, dy: Tensor, *, kernel: Pair, stride: Pair = (1, 1), pad: Pad = "VALID", data_format: Format = "NCHW"
) -> Tensor:
    """The gradient of maxpool: each dy goes to its window's largest element, the first of equals in row order."""
    bands = _bands(plane_of(x, data_format), kernel, stride, pad, data_format)
    taps = np.arange(math.prod(bands.kernel)).reshape(bands.kernel)

    def spread(band: Band) -> Tensor:
        cells = x[band.cells]
        winners = _candidates(cells, bands.kernel, stride, band.pad, data_format).argmax(-1)[..., None, None]
        shares = np.where(winners == taps, to_nchw(dy[band.windows], data_format)[..., None, None], 0)
        return from_nchw(fold(shares, plane_of(cells, data_format), stride, band.pad), data_format, x.shape[-1])

    return bands.spread(x, spread)


@op(
    ["dy", indices("indices", "cells")],
    layout=axes(dy="n c P Q", indices="n c P Q", out="n c _cells", _cells=lambda s: s.cells),
    example=sample([2, 3, 5, 6], cells=120),
)
def maxpool_grad_with_argmax(dy: Tensor, places: Tensor, *, cells: Count) -> Tensor:
    """Adds each dy [N, C, P, Q] at its index in a flat plane of cells = H W, as maxpool_with_argmax gives them."""
    out, (n, c, _, _) = np.zeros_like(dy, shape=(*dy.shape[:2], cells)), np.indices(dy.shape, sparse=True)
    np.add.at(out, (n, c, places), dy)
    return out


@op(layout=_pooling(out=_POOLED), example=_WINDOWS, in_parts=True)
def avgpool2d(
    x: Tensor,
    *,
    kernel: Pair,
    stride: Pair = (1, 1),
    pad: Pad = "VALID",
    count_include_pad: bool = False,
    data_format: Format = "NCHW",
) -> Tensor:
    """The mean of each window. Unlike avgpool, it divides by the cells inside x, unless count_include_pad."""
    bands = _bands(plane_of(x, data_format), kernel, stride, pad, data_format)

    def pool(band: Band) -> list[Tensor]:
        planes = to_nchw(x[band.cells], data_format)
        inside = np.outer(*(each.inside() for each in slide(planes.shape[2:], bands.kernel, stride, band.pad)))
        cells = np.full(inside.shape, kernel[0] * kernel[1] if count_include_pad else inside, np.float64)
        return [from_nchw(unfold(planes, bands.kernel, stride, band.pad).sum((4, 5)) / cells, data_format, x.shape[-1])]

    return bands.pooled(x, pool)[0]


_GLOBAL = axes(check=filled("H", "W"), x=_PLANES, out=image("n c 1 1", "c0"))


@op(layout=_GLOBAL, example=sample([3, 16, 7, 7]), in_parts=True)
def globalavgpool(x: Tensor, *, data_format: Format = "NCHW") -> Tensor:
    """The mean of each plane, which becomes 1 x 1."""
    return x.mean((1, 2) if data_format == "NHWC" else (2, 3), keepdims=True)


@op(layout=_GLOBAL, example=sample([3, 16, 7, 7]), in_parts=True)
def globalmaxpool(x: Tensor, *, data_format: Format = "NCHW") -> Tensor:
    """The largest element of each plane, which becomes 1 x 1. A NaN wins."""
    return x.max((1, 2) if data_format == "NHWC" else (2, 3), keepdims=True)
