"""Image formats, and windows over planes. References compute in NCHW and convert at their ends."""

from typing import Any, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ops.bounds import summed
from ops.dtypes import Array, Tensor
from ops.layout import Shape
from ops.windows import Pad, Pair, Windows, slide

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


def margins(windows: list[Windows]) -> list[tuple[int, int]]:
    """The padding before and after each axis that the windows reach."""
    return [(w.before, max((w.count - 1) * w.stride + w.width - w.before - w.size, 0)) for w in windows]


def unfold(x: Tensor, kernel: Shape, stride: Pair, pad: Pad, dilation: Pair = (1, 1), fill: float = 0) -> Tensor:
    """The windows of x [N, C, H, W], as [N, C, P, Q, kh, kw]."""
    span = dilated(kernel, dilation)
    down, across = slide(x.shape[2:], span, stride, pad)
    widths = margins([down, across])
    padded = np.pad(x, [(0, 0), (0, 0), *widths], constant_values=fill) if any(map(any, widths)) else x
    windows = sliding_window_view(padded, span, (2, 3))[
        :, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]
    ]
    return windows[:, :, : down.count, : across.count]


def fold(windows: Tensor, plane: Shape, stride: Pair, pad: Pad) -> Tensor:
    """The reverse of `unfold`, adding where windows overlap."""
    n, c, p, q, height, width = windows.shape
    down, across = slide(plane, (height, width), stride, pad)
    (top, bottom), (left, right) = margins([down, across])

    def add_up(terms: Array) -> Array:
        total = np.zeros((n, c, top + plane[0] + bottom, left + plane[1] + right), terms.dtype)
        for i, j in np.ndindex(height, width):
            total[:, :, i :: stride[0], j :: stride[1]][:, :, :p, :q] += terms[..., i, j]
        return total[:, :, top : top + plane[0], left : left + plane[1]]

    return summed(windows, add_up, down.overlap * across.overlap, scatter=True)


def plane_of(x: Tensor, data_format: str) -> Shape:
    return tuple(x.shape[1:3] if data_format == "NHWC" else x.shape[2:4])
