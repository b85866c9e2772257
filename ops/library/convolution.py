"""Two-dimensional convolution, as cross-correlation, and its gradients.

Weights are in the images' format, with output channels K in place of N: [K, C / groups, R, S] beside NCHW. A kernel may
skip the padding or multiply by it, which differ at NaN and Inf, so whatever meets the padding is finite.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ops import stitching
from ops.attrs import Count
from ops.axes import Rule, axes, filled, quotient, require
from ops.blocks import cuts
from ops.declare import op, sample
from ops.domains import finite
from ops.dtypes import FLOATS, Array, Tensor
from ops.errors import SpecError
from ops.images import (
    Format,
    counts,
    dilated,
    fold,
    from_nchw,
    image,
    padded_cells,
    plane_of,
    to_nchw,
    unfold,
    windows_of,
)
from ops.layout import Shape
from ops.stitching import joined_product, put_off, step_for
from ops.windows import Pad, Pair, Taps, Windows, slide

_SAMPLE = sample({"x": [2, 6, 9, 11], "w": [8, 6, 3, 3]}, stride=[2, 1], pad="SAME")
_X, _W, _Y = image("n C H W"), image("_k G R S"), image("n _o P Q")


def _out_channels(known: Any) -> int:
    lanes = getattr(known, "_c0", 1)
    filled("R", "S", "C", "_k")(known)
    wanted = quotient(known.C, known.groups, "the channels of x", "attrs.groups")
    require(wanted == known.G, "shapes.w", f"expected {wanted} channels, those of x over groups, got {known.G}")
    quotient(known._k, known.groups, "the first axis of w", "shapes.w")
    return quotient(known._k, lanes, "the first axis of w", "shapes.w")


def _count(axis: int, known: Any) -> int:
    span = dilated((known.R, known.S), known.dilation)
    try:
        return slide((known.H, known.W), span, known.stride, known.pad)[axis].count
    except SpecError as error:
        raise SpecError("shapes.w", error.message) from None


def _padded(known: Any) -> int:
    return padded_cells((known.H, known.W), (known.R, known.S), known.stride, known.pad, known.dilation)


def _forward_cells(known: Any) -> int:
    """For one channel: its padded plane, or the windows of one row of the output."""
    return int(max(_padded(known), _count(1, known) * known.R * known.S))


def _forward_temporary(known: Any) -> int:
    return int(known.C * getattr(known, "_c0", 1) * _forward_cells(known))


def _input_temporary(known: Any) -> int:
    plane = (known.H, known.W)
    spans = [each.packed.span for each in _backward_taps(plane, (known.R, known.S), known.dilation)]
    spaced = math.prod(max(span, _count(axis, known)) for axis, span in enumerate(spans))
    return int(known._k * max(spaced, known.W * known.R * known.S))


def _filter_temporary(known: Any) -> int:
    return int(known.groups * _forward_cells(known))


def _convolution(temporary: Callable[[Any], int], **tensors: Any) -> Rule:
    return axes(temporary=temporary, **tensors, _o=_out_channels, P=partial(_count, 0), Q=partial(_count, 1))


def _backward_taps(plane: Shape, kernel: Shape, dilation: Pair) -> list[Taps]:
    return [Taps(size, taps, 1, step) for size, taps, step in zip(plane, kernel, dilation, strict=True)]


def _spaced(windows: Windows, taps: Taps) -> Array:
    """The window that starts at each place, from the first that can reach the axis. `count` stands for none."""
    window, between = np.divmod(taps.places() + 1 - windows.width + windows.before, windows.stride)
    return np.where((between == 0) & (window >= 0) & (window < windows.count), window, windows.count)


def _columns(windows: Tensor, groups: int) -> Tensor:
    """[N, C, P, Q, R, S] as [groups, C / groups R S, N P Q]."""
    n, c, p, q, r, s = windows.shape
    return windows.transpose(1, 4, 5, 0, 2, 3).reshape(groups, c // groups * r * s, n * p * q)


def _correlated(windows: Tensor, w: Tensor, groups: int, data_format: str, lanes: int) -> Tensor:
    """From operands in NCHW, in the format given."""
    n, c, p, q, r, s = windows.shape
    filters = w.reshape(groups, len(w) // groups, -1)

    def rows(cut: slice) -> Tensor:
        product = filters @ _columns(windows[:, :, cut], groups)
        return from_nchw(product.reshape(len(w), n, cut.stop - cut.start, q).swapaxes(0, 1), data_format, lanes)

    step = step_for(n * c * q * r * s, max(w.size, stitching.TILE_ROWS * stitching.TILE_TERMS))
    return put_off(rows, p, axis=1 if data_format == "NHWC" else 2, step=step, source=windows)


@op(
    ["x", *finite("w")],
    layout=_convolution(_forward_temporary, x=_X, w=_W, out=_Y),
    example=_SAMPLE,
    also=["conv", "group_conv"],
    in_parts=True,
)
def conv2d(
    x: Tensor,
    w: Tensor,
    *,
    stride: Pair = (1, 1),
    pad: Pad = "VALID",
    dilation: Pair = (1, 1),
    groups: Count = 1,
    data_format: Format = "NCHW",
) -> Tensor:
    """Cross-correlation with zero padding and no bias. w is [K, C / groups, R, S] for NCHW, [K, R, S, C / groups] for
    NHWC, and [K, C1 / groups, R, S, C0] for NC1HWC0. SAME is as in avgpool."""
    w = to_nchw(w, data_format)
    windows = unfold(to_nchw(x, data_format), w.shape[2:], stride, pad, dilation)
    return _correlated(windows, w, groups, data_format, x.shape[-1])


@op(
    finite("x", "w", "dy"),
    layout=_convolution(_input_temporary, x=_X, w=_W, dy=_Y, out=_X),
    example=_SAMPLE,
    in_parts=True,
)
def conv_backprop_input(
    x: Tensor,
    w: Tensor,
    dy: Tensor,
    *,
    stride: Pair = (1, 1),
    pad: Pad = "VALID",
    dilation: Pair = (1, 1),
    groups: Count = 1,
    data_format: Format = "NCHW",
) -> Tensor:
    """The gradient of conv2d for x, which gives only its shape: a transposed convolution."""
    w, dy = to_nchw(w, data_format), to_nchw(dy, data_format)
    (k, c, r, s), span = w.shape, dilated(w.shape[2:], dilation)
    down, across = slide(plane_of(x, data_format), span, stride, pad)
    # With zeros between its cells, dy correlates with the flipped weights, so that each result is one sum.
    rows, columns = _backward_taps(plane_of(x, data_format), (r, s), dilation)
    spaced = np.pad(dy, [(0, 0), (0, 0), (0, 1), (0, 1)]).take(_spaced(down, rows), 2).take(_spaced(across, columns), 3)
    windows = windows_of(spaced, rows.packed, columns.packed)
    flipped = w[:, :, ::-1, ::-1].reshape(groups, k // groups, c, r, s).swapaxes(1, 2).reshape(groups * c, -1)
    return _correlated(windows, flipped, groups, data_format, x.shape[-1])


@op(
    finite("x", "w", "dy"),
    layout=_convolution(_filter_temporary, x=image("N C H W"), w=_W, dy=image("N _o P Q"), out=_W),
    example=_SAMPLE,
    in_parts=True,
)
def conv_backprop_filter(
    x: Tensor,
    w: Tensor,
    dy: Tensor,
    *,
    stride: Pair = (1, 1),
    pad: Pad = "VALID",
    dilation: Pair = (1, 1),
    groups: Count = 1,
    data_format: Format = "NCHW",
) -> Tensor:
    """The gradient of conv2d for w, which gives only its shape."""
    (k, c, r, s), planes, dy = to_nchw(w, data_format).shape, to_nchw(x, data_format), to_nchw(dy, data_format)
    (n, _, p, q), grouped = dy.shape, planes.reshape(len(x), groups, c, *planes.shape[2:])
    lanes = x.shape[-1] if data_format == "NC1HWC0" else 1
    step = max(stitching.TILE_COLUMNS // (lanes * r * s), 1)
    # A piece of the sum is some images, or some rows of one.
    rows = step_for(q * max(k, groups * min(c, step * lanes) * r * s), stitching.TILE_ROWS * stitching.TILE_TERMS)

    def factors(channels: slice) -> Iterator[tuple[Tensor, Tensor]]:
        for images in cuts(max(n, 1), max(rows // p, 1)):
            some = grouped[images, :, channels]
            windows = unfold(
                some.reshape(len(some), groups * some.shape[2], *some.shape[3:]), (r, s), stride, pad, dilation
            )
            for cut in cuts(p, rows):
                terms = dy[images, :, cut].swapaxes(0, 1)
                yield terms.reshape(groups, k // groups, terms.size // k), _columns(windows[:, :, cut], groups).mT

    def of_channels(cut: slice) -> Tensor:
        product = joined_product(factors(slice(cut.start * lanes, cut.stop * lanes)))
        return from_nchw(product.reshape(k, -1, r, s), data_format, lanes)

    return put_off(of_channels, c // lanes, axis=3 if data_format == "NHWC" else 1, step=step, source=x)


@op(
    ["x", *finite("w")],
    layout=axes(
        check=filled("c", "R", "S"),
        temporary=_forward_cells,
        x=image("n c H W", "c0"),
        w=image("1 c R S", "c0"),
        out=image("n c P Q", "c0"),
        P=partial(_count, 0),
        Q=partial(_count, 1),
    ),
    example=sample({"x": [2, 6, 9, 11], "w": [1, 6, 3, 3]}, pad="SAME"),
    also=["depthwise"],
    in_parts=True,
)
def depthwise_conv2d(
    x: Tensor,
    w: Tensor,
    *,
    stride: Pair = (1, 1),
    pad: Pad = "VALID",
    dilation: Pair = (1, 1),
    data_format: Format = "NCHW",
) -> Tensor:
    """conv2d of each channel with a filter of its own. w is one image in the format of x: [1, C, R, S] for NCHW."""
    w = to_nchw(w, data_format).swapaxes(0, 1)
    windows = unfold(to_nchw(x, data_format), w.shape[2:], stride, pad, dilation)
    return _correlated(windows, w, len(w), data_format, x.shape[-1])


@op(
    ["x", *finite("w")],
    layout=axes(check=filled("c", "L", "R"), temporary=lambda s: s.L * s.R, x="n c L", w="c R", out="n c L"),
    example=sample({"x": [2, 9, 37], "w": [9, 4]}),
)
def causal_conv1d(x: Tensor, w: Tensor) -> Tensor:
    """Depthwise over time: out[n, c, t] = sum of w[c, r] x[n, c, t + r - (R - 1)], with zeros before the start."""
    windows = unfold(x[:, :, None], (1, w.shape[1]), (1, 1), (0, 0, w.shape[1] - 1, 0))
    return _correlated(windows, w, len(w), "NCHW", 0)[:, :, 0]


_COLUMNS: dict[str, Any] = {
    "temporary": lambda s: padded_cells((s.H, s.W), s.kernel, s.stride, s.pad),
    "_r": lambda s: s.kernel[0],
    "_s": lambda s: s.kernel[1],
    "P": lambda s: counts(s)[0].count,
    "Q": lambda s: counts(s)[1].count,
}
_PATCHES = sample([2, 3, 9, 11], kernel=[3, 2], stride=[2, 1], pad="SAME")


@op(
    dtypes=(*FLOATS, "int8"), layout=axes(x="n c H W", out="n c _r _s P Q", **_COLUMNS), example=_PATCHES, in_parts=True
)
def im2col(x: Tensor, *, kernel: Pair, stride: Pair = (1, 1), pad: Pad = "VALID") -> Tensor:
    """The windows of x [N, C, H, W] as [N, C, kh, kw, P, Q], with zero padding."""
    return unfold(x, kernel, stride, pad).transpose(0, 1, 4, 5, 2, 3)


@op(["x", "columns"], layout=axes(x="n c H W", columns="n c _r _s P Q", out="n c H W", **_COLUMNS), example=_PATCHES)
def col2im(x: Tensor, columns: Tensor, *, kernel: Pair, stride: Pair = (1, 1), pad: Pad = "VALID") -> Tensor:
    """The reverse of im2col, adding where windows overlap. x gives only its shape."""
    return fold(columns.transpose(0, 1, 4, 5, 2, 3), x.shape[2:], stride, pad)
