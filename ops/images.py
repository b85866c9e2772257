"""Image formats, and windows over planes. References compute in NCHW and convert at their ends."""

import itertools
import math
from typing import Any, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ops.bounds import summed
from ops.dtypes import Array, Tensor
from ops.layout import Shape
from ops.windows import Pad, Pair, Taps, Windows, slide

Format = Literal["NCHW", "NHWC", "NC1HWC0"]


def image(pattern: str, lanes: str = "_c0") -> dict[str, str]:
    """The pattern of an NCHW tensor, in each format."""
    n, c, h, w = pattern.split()
    return {"NCHW": pattern, "NHWC": f"{n} {h} {w} {c}", "NC1HWC0": f"{pattern} {lanes}"}


def channels(word: str) -> dict[str, str]:
    """The pattern of one value for each channel."""
    return {"NCHW": word, "NHWC": word, "NC1HWC0": f"1 {word} 1 1 _c0"}


def to_nchw(x: Tensor, data_format: str) -> Tensor:
    if data_format != "NC1HWC0":
        return x.transpose(0, 3, 1, 2) if data_format == "NHWC" else x
    n, c1, h, w, c0 = x.shape
    return x.transpose(0, 1, 4, 2, 3).reshape(n, c1 * c0, h, w)


def from_nchw(x: Tensor, data_format: str, lanes: int) -> Tensor:
    """`lanes` is C0."""
    if data_format != "NC1HWC0":
        return x.transpose(0, 2, 3, 1) if data_format == "NHWC" else x
    n, c, h, w = x.shape
    return x.reshape(n, c // max(lanes, 1), lanes, h, w).transpose(0, 1, 3, 4, 2)


def dilated(kernel: Shape, dilation: Pair) -> tuple[int, int]:
    return (kernel[0] - 1) * dilation[0] + 1, (kernel[1] - 1) * dilation[1] + 1


def counts(known: Any) -> list[Windows]:
    """The windows of a layout's H and W, under its attrs."""
    return slide((known.H, known.W), known.kernel, known.stride, known.pad)


def _taps(windows: list[Windows], kernel: Shape, dilation: Pair) -> list[Taps]:
    return [Taps(w.count, taps, w.stride, step) for w, taps, step in zip(windows, kernel, dilation, strict=True)]


def padded_cells(plane: Shape, kernel: Shape, stride: Pair, pad: Pad, dilation: Pair = (1, 1)) -> int:
    """The size of the copy that `unfold` makes of a plane."""
    taps = _taps(slide(plane, dilated(kernel, dilation), stride, pad), kernel, dilation)
    return math.prod(max(size, each.packed.span) for size, each in zip(plane, taps, strict=True))


def unfold(x: Tensor, kernel: Shape, stride: Pair, pad: Pad, dilation: Pair = (1, 1), fill: float = 0) -> Tensor:
    """The windows of x [N, C, H, W], as [N, C, P, Q, kh, kw]."""
    windows = slide(x.shape[2:], dilated(kernel, dilation), stride, pad)
    taps = _taps(windows, kernel, dilation)
    # A wide dilation or stride may skip most of the padding. Such an axis gets one cell of it, and is gathered.
    gathered = [each.packed.span < each.span > w.size for w, each in zip(windows, taps, strict=True)]
    widths = [
        (0, 1) if gathers else (w.before, max(each.span - w.before - w.size, 0))
        for w, each, gathers in zip(windows, taps, gathered, strict=True)
    ]
    if any(map(any, widths)):
        x = np.pad(x, [(0, 0), (0, 0), *widths], constant_values=fill)
    for axis in itertools.compress((0, 1), gathered):
        places, size = taps[axis].places() - windows[axis].before, windows[axis].size
        x = x.take(np.where((places >= 0) & (places < size), places, size), 2 + axis)
        taps[axis] = taps[axis].packed
    return windows_of(x, *taps)


def windows_of(x: Tensor, down: Taps, across: Taps) -> Tensor:
    """As `unfold`, for planes that need no padding."""
    span = dilated((down.taps, across.taps), (down.dilation, across.dilation))
    windows = sliding_window_view(x, span, (2, 3))
    spaced = windows[:, :, :: down.stride, :: across.stride, :: down.dilation, :: across.dilation]
    return spaced[:, :, : down.count, : across.count]


def fold(windows: Tensor, plane: Shape, stride: Pair, pad: Pad) -> Tensor:
    """The reverse of `unfold`, adding where windows overlap."""
    n, c, _, _, height, width = windows.shape
    down, across = slide(plane, (height, width), stride, pad)

    def add_up(terms: Array) -> Array:
        total = np.zeros((n, c, *plane), terms.dtype)
        for (i, p, rows), (j, q, columns) in itertools.product(down.covering(), across.covering()):
            total[:, :, rows, columns] += terms[:, :, p, q, i, j]
        return total

    return summed(windows, add_up, down.overlap * across.overlap, scatter=True)


def plane_of(x: Tensor, data_format: str) -> Shape:
    return tuple(x.shape[1:3] if data_format == "NHWC" else x.shape[2:4])
