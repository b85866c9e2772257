"""Convolution, plain or transposed, and its gradients."""

import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ops.bounds import Bounded
from ops.dtypes import Array, Tensor
from ops.layout import Shape
from ops.own.aten.rules.table import is_special, rule, unknown_where
from ops.own.aten.rules.windows import each_axis, flat_plane, places_of, sliding
from ops.stitching import stitched

# Of the largest products in a plane: several times what Winograd's F(6, 3) errs by at its worst element.
_TRANSFORM_ROUNDINGS = 256


def _correlated(x: Tensor, filters: Tensor, axes: Sequence[Array]) -> Tensor:
    """x is [N, C, ...], and the filters are [groups, K / groups, C / groups x taps]."""
    places, (groups, each_group, terms) = places_of(x.shape[2:], axes), filters.shape
    padded = (places == math.prod(x.shape[2:])).any(0)
    cells = flat_plane(x, len(axes), 0 if padded.any() else None)

    def windows(cut: slice) -> list[Tensor]:
        count = cut.stop - cut.start
        columns: Tensor = np.take(cells, places[:, cut], 2).reshape(len(x), groups, terms, count)
        columns = columns.transpose(1, 2, 0, 3).reshape(groups, terms, len(x) * count)
        return [(filters @ columns).reshape(groups * each_group, len(x), count).swapaxes(0, 1)]

    (out,) = stitched(windows, places.shape[1], axis=2, each=len(x) * groups * terms, least=4 * filters.size)
    if padded.any():  # a kernel may skip the padding or multiply by it, which differ at a weight that is not finite
        out = unknown_where(out, is_special(filters, 2).reshape(-1, 1) & padded)
    return out.reshape(*out.shape[:2], *(each.shape[1] for each in axes))


def _in_any_basis(out: Tensor, x: Tensor, filters: Tensor, geometry: Sequence[Shape]) -> Tensor:
    """Libraries may take Winograd's way, or an FFT. Then a plane's elements share their errors, and any NaN.

    The filters are [groups, K / groups, C / groups, taps].
    """
    groups, _, channels, taps = filters.shape
    is_dense = all(stride == dilation == 1 for stride, _, dilation in geometry)
    if not (isinstance(out, Bounded) and is_dense and len(geometry) > 1 and min(channels, taps) > 1 and x.size):
        return out
    peaks = np.square(np.abs(x.value).reshape(len(x), groups, channels, -1).max(-1))
    weights = np.einsum("gkct,gkct->gkc", filters.value, filters.value)
    largest = np.sqrt(np.einsum("ngc,gkc->ngk", peaks, weights)).reshape(out.shape[:2] + (1,) * len(geometry))
    unknown = ~(largest * _TRANSFORM_ROUNDINGS <= out.arithmetic.accumulator.largest)
    if out.arithmetic.simulation:  # its float32 steps are coarse enough as they are
        return out.unknown_where(unknown)
    shared = np.where(unknown, np.inf, largest * _TRANSFORM_ROUNDINGS * out.arithmetic.accumulator.roundoff)
    result_error = None if out.result_error is None else out.result_error + shared
    widened = Bounded(out.value, out.margin + shared, out.arithmetic, result_error)
    widened.summands = out.summands
    return widened


def _convolved(x: Tensor, w: Tensor, geometry: Sequence[Shape], groups: int) -> Tensor:
    out = _correlated(x, w.reshape(groups, len(w) // groups, -1), _taps(x.shape, w.shape, geometry))
    return _in_any_basis(out, x, w.reshape(groups, len(w) // groups, w.shape[1], -1), geometry)


def _taps(x: Shape, w: Shape, geometry: Sequence[Shape]) -> list[Array]:
    return [sliding(size, taps, *each) for size, taps, each in zip(x[2:], w[2:], geometry, strict=True)]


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
        parts.append(
            flat_plane(_correlated(x, met.reshape(*met.shape[:2], math.prod(met.shape[2:])), cells), len(plane))
        )
        order.append(np.ravel_multi_index(np.ix_(*outputs), plane).ravel())
    out = np.take(np.concatenate(parts, 2), np.argsort(np.concatenate(order)), 2)
    if isinstance(out, Bounded):
        out.summands = max(each.summands for each in parts)
    return _in_any_basis(out.reshape(*out.shape[:2], *plane), x, filters, geometry)


@rule("convolution", "_convolution")
def _convolution(x: Tensor, w: Tensor, bias: Tensor, *settings: Any) -> Tensor:
    rank, (transposed, extra, groups) = x.ndim - 2, settings[3:6]
    geometry = each_axis(rank, *settings[:3])
    if transposed:
        plane = tuple(
            (size - 1) * stride - 2 * pad + dilation * (taps - 1) + more + 1
            for size, taps, (stride, pad, dilation), (more,) in zip(
                x.shape[2:], w.shape[2:], geometry, each_axis(rank, extra), strict=True
            )
        )
        out = _transposed(x, w, geometry, groups, plane)
    else:
        out = _convolved(x, w, geometry, groups)
    return out if bias is None else out + bias.reshape((-1,) + (1,) * rank)


def _filter_gradient(x: Tensor, dy: Tensor, shape: Shape, geometry: Sequence[Shape], groups: int) -> Tensor:
    places = places_of(x.shape[2:], _taps(x.shape, shape, geometry))
    cells = flat_plane(x, len(geometry), 0).reshape(len(x), groups, shape[1], -1)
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
    geometry, transposed, groups = each_axis(x.ndim - 2, *settings[:3]), settings[3], settings[5]

    def of_input() -> Tensor:
        if transposed:
            return _convolved(dy, w, geometry, groups)[tuple(map(slice, x.shape))]
        return _transposed(dy, w, geometry, groups, x.shape[2:])

    read, written = (dy, x) if transposed else (x, dy)
    of_filters = partial(_filter_gradient, read, written, w.shape, geometry, groups)
    return of_input, of_filters, lambda: dy.sum((0, *range(2, dy.ndim)))
