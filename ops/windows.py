"""The geometry of sliding windows, one axis at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from ops.dtypes import Array
from ops.errors import SpecError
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

    def gather(self, cells: Array, axis: int) -> Array:
        """The sum of each window."""
        total = _zeros(cells, axis, self.count)
        source, target = cells.swapaxes(0, axis), total.swapaxes(0, axis)
        for windows, covered in self._pairs():
            target[windows] += source[covered].sum(0) if isinstance(windows, int) else source[covered]
        return total

    def scatter(self, values: Array, axis: int) -> Array:
        """For each cell, the sum of the values of the windows that cover it."""
        total = _zeros(values, axis, self.size)
        source, target = values.swapaxes(0, axis), total.swapaxes(0, axis)
        for windows, covered in self._pairs():
            target[covered] += source[windows]
        return total

    def _pairs(self) -> Iterator[tuple[int | slice, slice]]:
        """Windows and the cells under them: window by window or offset by offset, whichever is the shorter loop."""
        if self.count < self.width:
            for window in range(self.count):
                start = window * self.stride - self.before
                yield window, slice(max(start, 0), max(start + self.width, 0))
            return
        for offset in range(-self.before, self.width - self.before):
            first = max(0, -(offset // self.stride))
            stop = min(self.count, -((offset - self.size) // self.stride))
            if first < stop:
                cell = first * self.stride + offset
                yield slice(first, stop), slice(cell, cell + (stop - first - 1) * self.stride + 1, self.stride)


def _zeros(like: Array, axis: int, size: int) -> Array:
    return np.zeros((*like.shape[:axis], size, *like.shape[axis + 1 :]), like.dtype)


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
