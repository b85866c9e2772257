"""Quantised tensors. A scale multiplies the stored number to give the real one."""

from typing import Annotated

import numpy as np
from pydantic import Field

from ops.attrs import Integer, Number
from ops.axes import axes, filled, require
from ops.declare import op, sample, typed
from ops.domains import Input, finite, scalar, within
from ops.dtypes import FLOAT8, Tensor
from ops.layout import Layout, Shape, free
from ops.stitching import long_product, product_in_runs

ZeroPoint = Annotated[int, Field(strict=True, ge=-128, le=255, description="an integer from -128 to 255")]
Bits = Annotated[int, Field(strict=True, ge=2, le=16, description="an integer from 2 to 16")]

_NARROW = ("int8", "uint8", *FLOAT8)
_INT8, _FLOAT8 = typed("int8", saturates=True), typed("float8_e4m3fn", saturates=True)
_STEP = scalar("scale", 1 / 128, 1 / 16, dtype="float32")
_ROW_SCALES = axes(check=filled("N"), x="... N", out="... N", scale="...")
_CHANNELS = axes(x="< n >", scale="n", out="< n >")
_SMALLEST_PEAK = 2.0**-14


def _scales(name: str) -> Input:
    return within(name, 1 / 128, 1 / 16, finite=True, dtype="float32")


def _whole(x: Tensor) -> Tensor:
    """Rounded to integers, and clamped far enough out that any 8-bit or 16-bit output still saturates."""
    return np.clip(np.rint(x), -(2.0**17), 2.0**17).astype(np.int64)


def _along(values: Tensor, x: Tensor, axis: int) -> Tensor:
    return values.reshape(values.shape + (1,) * (x.ndim - 1 - axis % x.ndim))


@op([*finite("x"), _STEP], [_INT8], example=sample(zero_point=3))
def quantize_int8(x: Tensor, scale: Tensor, *, zero_point: ZeroPoint = 0) -> Tensor:
    """round(x / scale) + zero_point, saturating. Either neighbour passes where the quotient is within its rounding of
    a tie. Set dtypes.out for uint8."""
    return _whole(x / scale[0]) + zero_point


@op([*finite("x"), _scales("scale")], [_INT8], layout=_CHANNELS)
def quantize_int8_per_channel(x: Tensor, scale: Tensor, *, axis: Integer = 0) -> Tensor:
    """round(x / scale), saturating, with one scale for each place along an axis."""
    return _whole(x / _along(scale, x, axis))


@op([*finite("x"), _STEP], [_FLOAT8])
def quantize_float8(x: Tensor, scale: Tensor) -> Tensor:
    """x / scale, rounded to the nearest float8 and saturating at its largest number. Set dtypes.out for e5m2."""
    return x / scale[0]


def _row_scales(x: Tensor, top: int) -> Tensor:
    return np.maximum(np.abs(x).max(-1, keepdims=True), _SMALLEST_PEAK) / top


@op(finite("x"), [_INT8, typed("float32", "scale")], layout=_ROW_SCALES)
def dynamic_quantize_int8(x: Tensor) -> tuple[Tensor, Tensor]:
    """For each row of the last axis, scale = max(max|x|, 2^-14) / 127, and out = round(x / scale)."""
    scale = _row_scales(x, 127)
    return _whole(x / scale), scale[..., 0]


@op(finite("x"), [_FLOAT8, typed("float32", "scale")], layout=_ROW_SCALES, in_parts=True)
def dynamic_quantize_float8(x: Tensor) -> tuple[Tensor, Tensor]:
    """For each row of the last axis, scale = max(max|x|, 2^-14) / 448, and out = x / scale as float8_e4m3fn."""
    scale = _row_scales(x, 448)
    return x / scale, scale[..., 0]


@op(["x", _STEP], [typed("float32")], dtypes=_NARROW, example=sample(zero_point=3))
def dequantize(x: Tensor, scale: Tensor, *, zero_point: ZeroPoint = 0) -> Tensor:
    """(x - zero_point) scale."""
    return (x - zero_point) * scale[0]


@op(["x", _scales("scale")], [typed("float32")], dtypes=_NARROW, layout=_CHANNELS)
def dequantize_per_channel(x: Tensor, scale: Tensor, *, axis: Integer = 0) -> Tensor:
    """x scale, with one scale for each place along an axis."""
    return x * _along(scale, x, axis)


@op(
    ["a", "b", _scales("a_scale"), _scales("b_scale")],
    [typed("float32")],
    dtypes=("int8", *FLOAT8),
    layout=axes(a="m K", b="K n", a_scale="m", b_scale="n", out="m n"),
    example=sample({"a": [33, 65], "b": [65, 37]}),
    in_parts=True,
)
def scaled_matmul(a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor) -> Tensor:
    """(a b)[i, j] a_scale[i] b_scale[j]. int8 sums are exact; float8 sums accumulate in the request's precision."""
    return long_product(a, b) * a_scale[:, None] * b_scale


@op(
    ["x", Input("w", dtype="int8"), within("scale", 1 / 128, 1 / 16, finite=True)],
    layout=axes(x="m K", w="n K", scale="n", out="m n"),
    example=sample({"x": [33, 65], "w": [37, 65]}),
    in_parts=True,
)
def weight_only_matmul(x: Tensor, w: Tensor, scale: Tensor) -> Tensor:
    """x (w scale)^T, for int8 weights [n, k] with one scale for each row."""
    return product_in_runs(lambda cut: (x[:, cut], (w[:, cut] * scale[:, None]).T), x.shape[1], source=x)


def _grid(low: Tensor, high: Tensor, bits: int) -> tuple[Tensor, Tensor, Tensor]:
    """The step, and the first and last of its multiples, after moving the range so that 0 is one of them."""
    levels = 2**bits - 1
    step = (high - low) / levels
    zero = np.clip(np.floor(-low / step + 0.5), 0, levels)
    return step, -zero, levels - zero


def _snapped(x: Tensor, step: Tensor, first: Tensor, last: Tensor) -> Tensor:
    return np.clip(np.rint(x / step), first, last) * step


def _range_layout(x: Shape, *, min: float, max: float) -> Layout:
    require(min < max, "attrs.max", f"expected more than min, which is {min}, got {max}")
    return dict.fromkeys(["x", "out"], free(x))


def _range_gradient_layout(x: Shape, *, min: float, max: float) -> Layout:
    layout = _range_layout(x, min=min, max=max)
    return layout | {"dy": layout["x"]}


_RANGE = sample(min=-1.0, max=1.5)
_RANGES = [*finite("x"), within("min", -4, -0.25, finite=True), within("max", 0.25, 4, finite=True)]


@op(finite("x"), layout=_range_layout, example=_RANGE)
def fake_quant_with_min_max_args(x: Tensor, *, min: Number = -6.0, max: Number = 6.0, num_bits: Bits = 8) -> Tensor:
    """x rounded to the nearest of 2^num_bits even levels from min to max, shifted so that one of them is 0."""
    return _snapped(x, *(float(each) for each in _grid(min, max, num_bits)))


@op(finite("x", "dy"), layout=_range_gradient_layout, example=_RANGE)
def fake_quant_with_min_max_args_gradient(
    x: Tensor, dy: Tensor, *, min: Number = -6.0, max: Number = 6.0, num_bits: Bits = 8
) -> Tensor:
    """dy where x lies within the shifted range, ends included, else 0."""
    step, first, last = _grid(min, max, num_bits)
    return np.where((x >= float(first * step)) & (x <= float(last * step)), dy, 0)


@op(_RANGES, layout=axes(x="... c", min="c", max="c", out="... c"))
def fake_quant_with_min_max_vars_per_channel(x: Tensor, low: Tensor, high: Tensor, *, num_bits: Bits = 8) -> Tensor:
    """fake_quant_with_min_max_args, with a range for each place along the last axis."""
    return _snapped(x, *_grid(low, high, num_bits))


@op(
    [*_RANGES, *finite("dy")],
    ["dx", "dmin", "dmax"],
    layout=axes(x="N c", min="c", max="c", dy="N c", dx="N c", dmin="c", dmax="c"),
    in_parts=True,
)
def fake_quant_with_min_max_vars_per_channel_gradient(
    x: Tensor, low: Tensor, high: Tensor, dy: Tensor, *, num_bits: Bits = 8
) -> tuple[Tensor, ...]:
    """For x [n, c]: dy goes to dx within the shifted range, and is summed into dmin below it and dmax above it."""
    step, first, last = _grid(low, high, num_bits)
    under, over = x < first * step, x > last * step
    return np.where(under | over, 0, dy), np.where(under, dy, 0).sum(0), np.where(over, dy, 0).sum(0)
