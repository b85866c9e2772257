"""Pooling a large plane in bands. A band is some rows or columns of windows, and is pooled as a plane of its own."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ops.bounds import long_rows
from ops.bounds.long_rows import Index
from ops.dtypes import Tensor
from ops.layout import Shape
from ops.stitching import each_put_off, put_off
from ops.windows import Pad, Pair, slide


class Band(NamedTuple):
    cells: Index
    """Its part of x."""
    windows: Index
    """Its part of the pooled tensor."""
    pad: Pad
    """Gives those windows over those cells. An end is negative where the cells reach past the windows."""
    corner: Shape
    """The row and column of its first cell."""


class Bands:
    """With `unfolds`, the reference holds each window's cells apart."""

    def __init__(
        self, plane: Shape, kernel: Pair, stride: Pair, pad: Pad, data_format: str, *, unfolds: bool = True
    ) -> None:
        self.kernel, self._window_cells = kernel, kernel[0] * kernel[1] if unfolds else 1
        down, across = slide(plane, kernel, stride, pad)
        self._are_rows = down.count >= across.count
        self._along, self._other = (down, across) if self._are_rows else (across, down)
        self._axis = (1 if data_format == "NHWC" else 2) + (not self._are_rows)
        self._plane_cells = max(plane[0] * plane[1], 1)

    @property
    def least_held(self) -> int:
        """The elements of one plane's temporaries in the smallest band, with the windows that reach into it."""
        return self._held(min(2 * self._along.overlap, self._along.count))

    def pooled(self, x: Tensor, pool: Callable[[Band], Sequence[Tensor]]) -> tuple[Tensor, ...]:
        """Outputs with an element for each window."""
        count, step = self._along.count, self._step(x)
        return each_put_off(lambda cut: pool(self._band(cut)), count, axis=self._axis, step=step, source=x)

    def spread(self, x: Tensor, spread: Callable[[Band], Tensor]) -> Tensor:
        """An output with an element for each cell."""
        along = self._along

        def over(cut: slice) -> Tensor:
            band = self._band(along.around(cut), cut.stop)
            first = band.cells[-1].start
            return spread(band)[self._index(cut.start - first, cut.stop - first)]

        return put_off(over, along.size, axis=self._axis, step=self._step(x) * along.stride, source=x)

    def _held(self, lines: int) -> int:
        along, other = self._along, self._other
        depth = max(min((lines - 1) * along.stride + along.width, along.size), lines)
        return max(depth * max(other.size, other.count), lines * other.count * self._window_cells)

    def _step(self, x: Tensor) -> int:
        """Lines of windows in a band. With fewer than overlap, most of the work would be done again by the next."""
        held = max(x.size // self._plane_cells, 1) * self._held(self._along.count)
        return max(self._along.count * long_rows.LONGEST_WHOLE // held, self._along.overlap)

    def _band(self, windows: slice, reach: int = 0) -> Band:
        """It has the cells under these windows, and any more up to `reach`."""
        along, other = self._along, self._other
        first, last = along.ends(windows)
        start, stop = (min(max(each, 0), along.size) for each in (first, last))
        stop = max(stop, reach)
        ends, sides = (start - first, last - stop), (other.before, other.ends(slice(0, other.count))[1] - other.size)
        pad, corner = ((*ends, *sides), (start, 0)) if self._are_rows else ((*sides, *ends), (0, start))
        return Band(self._index(start, stop), self._index(windows.start, windows.stop), pad, corner)

    def _index(self, start: int, stop: int) -> Index:
        return (*(slice(None),) * self._axis, slice(start, stop))
