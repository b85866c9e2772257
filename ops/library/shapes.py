"""Ops that only move elements."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from ops.attrs import Count, Integer, Integers
from ops.axes import axes, require
from ops.declare import op, plain, sample
from ops.dtypes import EVERY, NUMBERS, Tensor
from ops.layout import Free, Layout, Shape, free

_CUBE = [5, 9, 13]


def _per_axis(values: Sequence[int], x: Shape, name: str, least: int | None = None) -> None:
    require(
        len(values) == len(x), f"attrs.{name}", f"expected one number for each of {len(x)} axes, got {list(values)}"
    )
    require(
        least is None or min(values, default=least) >= least,
        f"attrs.{name}",
        f"expected {least} or more, got {list(values)}",
    )


def _changing(x: Shape, out: Sequence[int], changed: Sequence[object]) -> Layout:
    """The axes that are left as they were are free."""
    pairs = [(old, new) if moves else (Free(old),) * 2 for old, new, moves in zip(x, out, changed, strict=True)]
    return {"x": tuple(old for old, _ in pairs), "out": tuple(new for _, new in pairs)}


plain("copy", np.copy, "x as it is.", dtypes=EVERY, also=["assign", "reshape", "flatten", "squeeze", "expand_dims"])


@op()
def fill(x: Tensor, *, value: float = 1.0) -> Tensor:
    """`value` everywhere. x gives only its shape."""
    return np.full_like(x, value)


def _transpose_layout(x: Shape, *, perm: Integers | None) -> Layout:
    order, dims = range(len(x))[::-1] if perm is None else perm, free(x)
    require(
        sorted(order) == list(range(len(x))), "attrs.perm", f"expected an order of 0 to {len(x) - 1}, got {list(order)}"
    )
    return {"x": dims, "out": tuple(dims[axis] for axis in order)}


@op(dtypes=EVERY, layout=_transpose_layout, example=sample(_CUBE, perm=[2, 0, 1]))
def transpose(x: Tensor, *, perm: Annotated[Integers | None, Field(description="a list of axes")] = None) -> Tensor:
    """Axis i of out is axis perm[i] of x. Without perm, the axes are reversed."""
    return np.transpose(x, perm)


def _broadcast_layout(x: Shape, *, to: Integers) -> Layout:
    padded = (1,) * (len(to) - len(x)) + x
    fits = len(to) >= len(x) and all(old in (1, new) and new >= 0 for old, new in zip(padded, to, strict=True))
    require(fits, "attrs.to", f"expected a shape that {list(x)} broadcasts to, got {list(to)}")
    dims = free(to)
    return {"x": tuple(dims[axis] if x[axis] == to[axis] else 1 for axis in range(-len(x), 0)), "out": dims}


@op(dtypes=EVERY, layout=_broadcast_layout, positions=True, example=sample([9, 1, 7], to=[3, 9, 5, 7]))
def broadcast_to(x: Tensor, *place: Tensor, to: Integers) -> Tensor:
    """x repeated along its axes of size 1, and along new leading ones, to the shape `to`."""
    return np.broadcast_to(x, [each.size for each in place])


def _tile_layout(x: Shape, *, multiples: Integers) -> Layout:
    _per_axis(multiples, x, "multiples", 1)
    return _changing(
        x, [size * times for size, times in zip(x, multiples, strict=True)], [each > 1 for each in multiples]
    )


@op(dtypes=EVERY, layout=_tile_layout, example=sample(_CUBE, multiples=[1, 3, 2]), in_parts=True)
def tile(x: Tensor, *, multiples: Integers) -> Tensor:
    """Whole copies of x side by side, multiples[i] of them along axis i."""
    return np.tile(x, multiples)


@op(
    dtypes=EVERY,
    layout=axes(x="< _n >", out="< _m >", _m=lambda s: s._n * s.repeats),
    example=sample(_CUBE, repeats=3),
    in_parts=True,
)
def repeat_interleave(x: Tensor, *, repeats: Count, axis: Integer = -1) -> Tensor:
    """Each element `repeats` times in a row along an axis."""
    return np.repeat(x, repeats, axis)


@op(dtypes=EVERY, layout=axes(x="< _n >", out="< _n >"), also=["flip"], in_parts=True)
def reverse(x: Tensor, *, axis: Integer = -1) -> Tensor:
    """x backwards along an axis."""
    return np.flip(x, axis)


@op(dtypes=EVERY, layout=axes(x="< _n >", out="< _n >"), example=sample(shift=7), in_parts=True)
def roll(x: Tensor, *, shift: Integer = 1, axis: Integer = -1) -> Tensor:
    """Element i moves to (i + shift) mod n along an axis."""
    return np.roll(x, shift % max(x.shape[axis], 1), axis)


@op(
    ["x", "y"],
    dtypes=EVERY,
    layout=axes(x="< _n >", y="< _m >", out="< _t >", _t=lambda s: s._n + s._m),
    example=sample({"x": [33, 65], "y": [33, 14]}),
    in_parts=True,
)
def concat(x: Tensor, y: Tensor, *, axis: Integer = -1) -> Tensor:
    """x, then y, along an axis."""
    return np.concatenate([x, y], axis)


def _rest(known: Any) -> int:
    require(known.at <= known._n, "attrs.at", f"expected at most the axis's {known._n} elements, got {known.at}")
    return int(known._n - known.at)


@op(
    outputs=["first", "second"],
    dtypes=EVERY,
    layout=axes(x="< _n >", first="< _a >", second="< _b >", _a=lambda s: s.at, _b=_rest),
    example=sample(at=20),
    in_parts=True,
)
def split(x: Tensor, *, at: Count, axis: Integer = -1) -> tuple[Tensor, ...]:
    """The first `at` elements along an axis, and the rest."""
    return tuple(np.split(x, [at], axis))


@op(["x", "y"], dtypes=EVERY, layout=axes(x="...", y="...", out="... 2"))
def interleave(x: Tensor, y: Tensor) -> Tensor:
    """x and y stacked on a new last axis, so that their elements alternate."""
    return np.stack([x, y], -1)


@op(outputs=["even", "odd"], dtypes=EVERY, layout=axes(x="... 2", even="...", odd="..."), example=sample([333, 2]))
def deinterleave(x: Tensor) -> tuple[Tensor, Tensor]:
    """The two halves of a last axis of size 2."""
    return x[..., 0], x[..., 1]


PadMode = Literal["constant", "edge", "reflect", "wrap"]


def _pad_layout(x: Shape, *, before: Integers, after: Integers, mode: PadMode) -> Layout:
    require(x, "shape", "expected rank 1 or more, got []")
    _per_axis(before, x, "before", 0)
    _per_axis(after, x, "after", 0)
    widest = [max(pair) for pair in zip(before, after, strict=True)]
    for size, width in zip(x, widest, strict=True):
        fits = mode == "constant" or not width or size > (width if mode == "reflect" else 0)
        require(fits, "attrs.mode", f"an axis of {size} is too short to pad by {width} with {mode}")
    return _changing(x, [sum(each) for each in zip(x, before, after, strict=True)], widest)


@op(layout=_pad_layout, example=sample(_CUBE, before=[0, 2, 1], after=[0, 1, 3], value=0.5), in_parts=True)
def pad(x: Tensor, *, before: Integers, after: Integers, mode: PadMode = "constant", value: float = 0.0) -> Tensor:
    """Cells before and after each axis: `value`, the edge cell, the mirror image without the edge, or the far end."""
    widths = list(zip(before, after, strict=True))
    return np.pad(x, widths, constant_values=value) if mode == "constant" else np.pad(x, widths, mode)


def _slice_layout(x: Shape, *, begin: Integers, end: Integers, strides: Integers) -> Layout:
    for name, values in (("begin", begin), ("end", end), ("strides", strides)):
        _per_axis(values, x, name)
    require(all(strides), "attrs.strides", f"expected no stride of 0, got {list(strides)}")
    kept = [range(size)[cut] for size, cut in zip(x, map(slice, begin, end, strides), strict=True)]
    return _changing(x, [*map(len, kept)], [each != range(size) for each, size in zip(kept, x, strict=True)])


def _slice_grad_layout(x: Shape, *, begin: Integers, end: Integers, strides: Integers) -> Layout:
    forward = _slice_layout(x, begin=begin, end=end, strides=strides)
    return {"x": forward["x"], "dy": forward["out"], "out": forward["x"]}


_SLICE = sample([9, 19, 33], begin=[1, -2, 3], end=[8, 0, 99], strides=[1, -3, 2])


@op(dtypes=EVERY, layout=_slice_layout, example=_SLICE, in_parts=True)
def strided_slice(x: Tensor, *, begin: Integers, end: Integers, strides: Integers) -> Tensor:
    """x[begin:end:strides] along each axis, as Python slices."""
    return x[tuple(map(slice, begin, end, strides))]


@op(["x", "dy"], layout=_slice_grad_layout, example=_SLICE, in_parts=True)
def strided_slice_grad(x: Tensor, dy: Tensor, *, begin: Integers, end: Integers, strides: Integers) -> Tensor:
    """Zeros in the shape of x, with dy at the places that strided_slice reads."""
    for axis, cut in enumerate(map(slice, begin, end, strides)):
        # Gathering from dy and one zero takes a fraction of the memory that assigning to a bounded array does.
        sources = np.full(x.shape[axis], -1)
        sources[cut] = np.arange(dy.shape[axis])
        dy = np.pad(dy, [(0, int(each == axis)) for each in range(x.ndim)]).take(sources, axis)
    return dy


def _diagonal(known: Any) -> int:
    return int(min(known._m, known._n))


@op(dtypes=NUMBERS, layout=axes(x="... _n", out="... _n _n"), example=sample([9, 13]))
def matrix_diag(x: Tensor) -> Tensor:
    """Square matrices with the last axis of x on their diagonals, and zeros elsewhere."""
    return np.where(np.eye(x.shape[-1], dtype=bool), x[..., None], 0)


@op(
    dtypes=NUMBERS,
    layout=axes(x="... _m _n", out="... _d", _d=_diagonal),
    example=sample([15, 9, 13]),
    also=["diagpart"],
    in_parts=True,
)
def matrix_diag_part(x: Tensor) -> Tensor:
    """The main diagonal of each matrix in the last two axes."""
    return np.diagonal(x, 0, -2, -1)


@op(
    ["x", "diagonal"],
    dtypes=NUMBERS,
    layout=axes(x="... _m _n", diagonal="... _d", out="... _m _n", _d=_diagonal),
    example=sample(_CUBE),
)
def matrix_set_diag(x: Tensor, diagonal: Tensor) -> Tensor:
    """x with the main diagonal of each matrix replaced."""
    out, along = x.copy(), np.arange(diagonal.shape[-1])
    out[..., along, along] = diagonal
    return out
