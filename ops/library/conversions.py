"""Conversions between memory layouts."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from ops.attrs import Count
from ops.axes import axes, quotient, require
from ops.declare import op, sample
from ops.dtypes import FLOAT8, FLOATS, Tensor
from ops.images import from_nchw, image, to_nchw
from ops.windows import Pair

Source = Literal["NCHW", "NHWC"]

_STORED = (*FLOATS, *FLOAT8, "int8", "uint8", "int32")
_IMAGE, _BLOCKS = sample([2, 19, 5, 7]), sample([2, 8, 6, 10], block=2)


def _tiles(size: int, tile: int) -> int:
    return -(-size // tile)


def _padded_to(x: Tensor, tiles: Sequence[int]) -> Tensor:
    """With zeros after each axis, up to a multiple of its tile."""
    return np.pad(x, [(0, -size % tile) for size, tile in zip(x.shape, tiles, strict=True)])


def _cropped(size: int, tiles: int, tile: int, name: str) -> int:
    require(
        _tiles(size, tile) == tiles, f"attrs.{name}", f"expected a size that fills {tiles} tiles of {tile}, got {size}"
    )
    return size


@op(dtypes=_STORED, layout=axes(x="n c h w", out="n h w c"), example=_IMAGE)
def nchw_to_nhwc(x: Tensor) -> Tensor:
    """Moves the channels last."""
    return from_nchw(x, "NHWC", 0)


@op(dtypes=_STORED, layout=axes(x="n h w c", out="n c h w"), example=_IMAGE)
def nhwc_to_nchw(x: Tensor) -> Tensor:
    """Moves the channels ahead of the planes."""
    return to_nchw(x, "NHWC")


@op(
    dtypes=_STORED,
    layout=axes(x=image("n _c h w"), out="n _t h w _l", _t=lambda s: _tiles(s._c, s.c0), _l=lambda s: s.c0),
    example=_IMAGE,
    in_parts=True,
)
def four2five(x: Tensor, *, data_format: Source = "NCHW", c0: Count = 16) -> Tensor:
    """NCHW or NHWC to NC1HWC0. Channels past the last are 0."""
    return from_nchw(_padded_to(to_nchw(x, data_format), (1, c0, 1, 1)), "NC1HWC0", c0)


@op(
    dtypes=_STORED,
    layout=axes(x="n _t h w _l", out=image("n _c h w"), _c=lambda s: _cropped(s.channels, s._t, s._l or 1, "channels")),
    example=sample([2, 2, 5, 7, 16], channels=19),
    in_parts=True,
)
def five2four(x: Tensor, *, channels: Count, data_format: Source = "NCHW") -> Tensor:
    """NC1HWC0 to NCHW or NHWC, keeping the first `channels`."""
    return from_nchw(to_nchw(x, "NC1HWC0")[:, :channels], data_format, 0)


@op(
    dtypes=_STORED,
    layout=axes(x="... _m _n", out="... _b _a 16 16", _a=lambda s: _tiles(s._m, 16), _b=lambda s: _tiles(s._n, 16)),
    example=sample([2, 19, 37]),
    in_parts=True,
)
def two2fractal(x: Tensor) -> Tensor:
    """[..., m, n] to the zN fractal format: out[..., j, i, a, b] = x[..., 16 i + a, 16 j + b], or 0 past the edge."""
    *batch, m, n = (padded := _padded_to(x, (1,) * (x.ndim - 2) + (16, 16))).shape
    return np.moveaxis(padded.reshape(*batch, m // 16, 16, n // 16, 16), -2, -4)


@op(
    dtypes=_STORED,
    layout=axes(
        x="... _b _a 16 16",
        out="... _m _n",
        _m=lambda s: _cropped(s.size[0], s._a, 16, "size"),
        _n=lambda s: _cropped(s.size[1], s._b, 16, "size"),
    ),
    example=sample([2, 3, 2, 16, 16], size=[19, 37]),
    in_parts=True,
)
def fractal2two(x: Tensor, *, size: Pair) -> Tensor:
    """The reverse of two2fractal, for matrices of this size."""
    *batch, across, down, _, _ = x.shape
    return np.moveaxis(x, -4, -2).reshape(*batch, down * 16, across * 16)[..., : size[0], : size[1]]


_SHRUNK: dict[str, Any] = {
    "_p": lambda s: quotient(s._h, s.block, "the height"),
    "_q": lambda s: quotient(s._w, s.block, "the width"),
}
_GROWN: dict[str, Any] = {"_p": lambda s: s._h * s.block, "_q": lambda s: s._w * s.block}


@op(
    dtypes=_STORED,
    layout=axes(x="n _c _h _w", out="n _k _p _q", _k=lambda s: s._c * s.block**2, **_SHRUNK),
    example=_BLOCKS,
    also=["pixel_unshuffle"],
    in_parts=True,
)
def space_to_depth(x: Tensor, *, block: Count) -> Tensor:
    """In NCHW: out[n, (c block + i) block + j, h, w] = x[n, c, h block + i, w block + j]."""
    n, c, h, w = x.shape
    cells = x.reshape(n, c, h // block, block, w // block, block).transpose(0, 1, 3, 5, 2, 4)
    return cells.reshape(n, c * block**2, h // block, w // block)


@op(
    dtypes=_STORED,
    layout=axes(x="n _c _h _w", out="n _k _p _q", _k=lambda s: quotient(s._c, s.block**2, "the channels"), **_GROWN),
    example=_BLOCKS,
    also=["pixel_shuffle"],
    in_parts=True,
)
def depth_to_space(x: Tensor, *, block: Count) -> Tensor:
    """The reverse of space_to_depth: ONNX's CRD order."""
    n, c, h, w = x.shape
    cells = x.reshape(n, c // block**2, block, block, h, w).transpose(0, 1, 4, 2, 5, 3)
    return cells.reshape(n, c // block**2, h * block, w * block)


@op(
    dtypes=_STORED,
    layout=axes(x="_n _h _w c", out="_b _p _q c", _b=lambda s: s._n * s.block**2, **_SHRUNK),
    example=_BLOCKS,
    in_parts=True,
)
def space_to_batch(x: Tensor, *, block: Count) -> Tensor:
    """In NHWC: out[(i block + j) N + n, h, w, c] = x[n, h block + i, w block + j, c]."""
    n, h, w, c = x.shape
    cells = x.reshape(n, h // block, block, w // block, block, c).transpose(2, 4, 0, 1, 3, 5)
    return cells.reshape(n * block**2, h // block, w // block, c)


@op(
    dtypes=_STORED,
    layout=axes(x="_n _h _w c", out="_b _p _q c", _b=lambda s: quotient(s._n, s.block**2, "the batch"), **_GROWN),
    example=sample([8, 3, 5, 7], block=2),
    in_parts=True,
)
def batch_to_space(x: Tensor, *, block: Count) -> Tensor:
    """The reverse of space_to_batch."""
    n, h, w, c = x.shape
    cells = x.reshape(block, block, n // block**2, h, w, c).transpose(2, 3, 0, 4, 1, 5)
    return cells.reshape(n // block**2, h * block, w * block, c)


@op(
    dtypes=_STORED,
    layout=axes(check=lambda s: quotient(s._c, s.groups, "the channels"), x="n _c h w", out="n _c h w"),
    example=sample([2, 12, 5, 7], groups=3),
    in_parts=True,
)
def channel_shuffle(x: Tensor, *, groups: Count) -> Tensor:
    """In NCHW: the channels as a [groups, C / groups] matrix, transposed."""
    n, c, h, w = x.shape
    return x.reshape(n, groups, c // groups, h, w).swapaxes(1, 2).reshape(x.shape)
