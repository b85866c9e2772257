"""The geometry of sliding windows, one axis at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from ops.dtypes import Array, flat_doubles
from ops.errors import SpecError
from ops.jit import compiled
from ops.layout import Shape

_Positive = Annotated[int, Field(strict=True, ge=1, le=1 << 30)]
_Cells = Annotated[int, Field(strict=True, ge=0, le=1 << 30)]

Pair = Annotated[tuple[_Positive, _Positive], Field(description="[height, width], each 1 or more")]
Pad = Annotated[
    Literal["VALID", "SAME"] | tuple[_Cells, _Cells, _Cells, _Cells],
    Field(description='"VALID", "SAME" or [top, bottom, left, right]'),
]


@dataclass(frozen=True)
class Windows:
    """`count` windows of `width` cells over an axis of `size`. The first starts `before` cells ahead of it."""

    size: int
    width: int
    stride: int
    before: int
    count: int

    @property
    def overlap(self) -> int:
        """The most windows that cover one cell."""
        return min(-(-self.width // self.stride), self.count)

    def ends(self, windows: slice) -> tuple[int, int]:
        """Where the first of these starts, and where the last stops. Either may lie outside the axis."""
        return windows.start * self.stride - self.before, (windows.stop - 1) * self.stride - self.before + self.width

    def around(self, cells: slice) -> slice:
        """The windows that cover these cells, and enough others to start no later and to keep the `overlap`."""
        first = (cells.start + self.before - max(self.width - self.stride, 0)) // self.stride
        first = min(max(first, 0), self.count - self.overlap)
        stop = (cells.stop - 1 + self.before) // self.stride + 1
        return slice(first, min(max(stop, first + self.overlap), self.count))

    def inside(self) -> Array:
        """How many cells of each window are not padding."""
        starts = np.arange(self.count) * self.stride - self.before
        return np.asarray(np.minimum(starts + self.width, self.size) - np.maximum(starts, 0))

    def covering(self) -> Iterator[tuple[int, slice, slice]]:
        """For each cell of a window that is not always padding: the windows in which it is not, and where it lies."""
        for cell in range(self.width):
            start = cell - self.before
            first = max(-(start // self.stride), 0)
            stop = min((self.size - 1 - start) // self.stride + 1, self.count)
            if first < stop:
                places = slice(start + first * self.stride, start + stop * self.stride, self.stride)
                yield cell, slice(first, stop), places

    def gather(self, cells: Array, axis: int) -> Array:
        """The sum of each window."""
        return self._summed(cells, axis, self.count, scatter=False)

    def scatter(self, values: Array, axis: int) -> Array:
        """For each cell, the sum of the values of the windows that cover it."""
        return self._summed(values, axis, self.size, scatter=True)

    def _summed(self, terms: Array, axis: int, length: int, *, scatter: bool) -> Array:
        total = np.empty((*terms.shape[:axis], length, *terms.shape[axis + 1 :]))
        lines = math.prod(terms.shape[:axis]), math.prod(terms.shape[axis + 1 :])
        geometry = self.size, self.width, self.stride, self.before, self.count
        _add_lines(flat_doubles(terms), total.reshape(-1), *lines, *geometry, scatter)
        return total


@compiled
def _add_lines(
    terms: Array,
    total: Array,
    outer: int,
    inner: int,
    size: int,
    width: int,
    stride: int,
    before: int,
    count: int,
    scatter: bool,
) -> None:
    """Both are flat [outer, windows or cells, inner]."""
    total[:] = 0
    for plane in range(outer):
        for window in range(count):
            start, window_at = window * stride - before, (plane * count + window) * inner
            for cell in range(max(start, 0), min(start + width, size)):
                cell_at = (plane * size + cell) * inner
                source, target = (window_at, cell_at) if scatter else (cell_at, window_at)
                for i in range(inner):
                    total[np.uint64(target + i)] += terms[np.uint64(source + i)]


@dataclass(frozen=True)
class Taps:
    """The cells that `count` windows read along an axis: `taps` each, `dilation` apart."""

    count: int
    taps: int
    stride: int
    dilation: int

    @property
    def span(self) -> int:
        return max((self.count - 1) * self.stride + (self.taps - 1) * self.dilation + 1, 0)

    @property
    def packed(self) -> "Taps":
        """The same windows side by side, if that takes fewer cells than they span."""
        return Taps(self.count, self.taps, self.taps, 1) if 0 < self.count * self.taps < self.span else self

    def places(self) -> Array:
        """Where each cell of `packed` lies, counted from the start of the first window."""
        if self.packed is self:
            return np.arange(self.span)
        return np.add.outer(np.arange(self.count) * self.stride, np.arange(self.taps) * self.dilation).ravel()


def trimmed(plane: Shape, kernel: Pair, stride: Pair, pad: Pad) -> tuple[Pair, Pair, Pad]:
    """The kernel, stride and pad of the same windows, without the cells that are padding in every one of them."""
    widths, margins = [], []
    for each in slide(plane, kernel, stride, pad):
        last_start = (each.count - 1) * each.stride
        before = min(each.before, last_start)
        width = min(each.width - (each.before - before), before + each.size)
        widths.append(width)
        margins += [before, max(last_start + width - before - each.size, 0)]
    top, bottom, left, right = margins
    return (widths[0], widths[1]), stride, (top, bottom, left, right)


def slide(plane: Shape, kernel: Pair, stride: Pair, pad: Pad) -> list[Windows]:
    """The windows down and across a plane."""
    found = []
    for axis, (size, width, step) in enumerate(zip(plane, kernel, stride, strict=True)):
        if pad == "SAME":
            missing = max((-(-size // step) - 1) * step + width - size, 0)
            before, after = missing // 2, missing - missing // 2
        else:
            before, after = (0, 0) if pad == "VALID" else pad[2 * axis : 2 * axis + 2]
        padded = before + size + after
        if width > padded:
            side = ("height", "width")[axis]
            raise SpecError("attrs.kernel", f"a window of {side} {width} does not fit the padded {side} of {padded}")
        found.append(Windows(size, width, step, before, (padded - width) // step + 1))
    return found
