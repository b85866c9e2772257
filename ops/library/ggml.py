"""ggml's quantised blocks, byte for byte. A block holds 32 numbers, and starts with their scale d as a float16.

In q8_0, 32 int8 follow, and each stands for d q. In q4_0, 16 bytes follow: their low halves hold the first 16 numbers
and their high halves the others, and each stands for d (q - 8). A row of n numbers has the shape [n / 32, bytes].
"""

import numpy as np

from ops.axes import axes
from ops.bounds.direct import known, true_values
from ops.declare import op, sample
from ops.domains import Drawing, Input, Structure
from ops.dtypes import Array, Tensor
from ops.stitching import product_in_runs

_FLOAT32 = ("float32",)
_Q4_BYTES, _Q8_BYTES = 18, 34
_USUAL_SCALES, _FINITE_SCALES = (0x1C00, 0x2C00), (0, 0x7C00)  # as float16 bit patterns: 2^-8 to 2^-4, and all
_LOWEST_INT8 = 0x80


def _draw_blocks(blocks: Array, drawing: Drawing) -> None:
    """ggml's quantiser never gives -128, and its vector kernels rely on that."""
    each, is_q8 = blocks.shape[:-1], blocks.shape[-1] == _Q8_BYTES
    low, high = _FINITE_SCALES if drawing.is_wide else _USUAL_SCALES
    scales = low + drawing.below(high - low, each)
    blocks[..., 0], blocks[..., 1] = scales & 0xFF, scales >> 8 | drawing.below(2, each) << 7
    quants = blocks[..., 2:]
    quants[...] = drawing.below(255, quants.shape) - 127 if is_q8 else drawing.below(256, quants.shape)
    if not drawing.is_typical:
        # Whole blocks at an extreme, where a narrow sum of products saturates.
        choice = drawing.below(6, each)
        for number, byte in enumerate((0x7F, 0x81) if is_q8 else (0x00, 0xFF)):
            quants[choice == number] = byte


def _scales(blocks: Array) -> Array:
    patterns = blocks[..., :1].astype(np.uint16) | blocks[..., 1:2].astype(np.uint16) << 8
    return np.asarray(patterns.view(np.float16), np.float64)


def _are_blocks(blocks: Array, *_: object) -> object:
    has_lowest = blocks.shape[-1] == _Q8_BYTES and (blocks[..., 2:] == _LOWEST_INT8).any()
    return np.isfinite(_scales(blocks)).all() and not has_lowest


def _q4_0(name: str) -> Input:
    return Input(name, dtype="uint8", structure=Structure("q4_0 blocks with finite d", _draw_blocks, _are_blocks))


def _q8_0(name: str) -> Input:
    description = "q8_0 blocks with finite d and no -128"
    return Input(name, dtype="uint8", structure=Structure(description, _draw_blocks, _are_blocks))


def _numbers(tensor: Tensor) -> Tensor:
    """Each row's. float32 holds every one of them exactly."""
    blocks = true_values(tensor)
    stored = blocks[..., 2:].astype(np.uint8)
    if blocks.shape[-1] == _Q8_BYTES:
        quants = stored.view(np.int8)
    else:
        quants = np.concatenate([stored & 15, stored >> 4], -1).astype(np.int8) - 8
    return known((_scales(blocks) * quants).reshape(*blocks.shape[:-2], blocks.shape[-2] * 32), tensor)


@op(
    [_q4_0("x"), _q8_0("y")],
    dtypes=_FLOAT32,
    layout=axes(x="... B 18", y="... B 34", out="..."),
    example=sample([33, 5, _Q4_BYTES]),
    also=["ggml_vec_dot_q4_0_q8_0"],
)
def vec_dot_q4_0_q8_0(x: Tensor, y: Tensor) -> Tensor:
    """The dot product of each row of x, in q4_0, with that row of y, in q8_0."""
    return (_numbers(x) * _numbers(y)).sum(-1)


@op(
    [_q8_0("x"), _q8_0("y")],
    dtypes=_FLOAT32,
    layout=axes(x="... B 34", y="... B 34", out="..."),
    example=sample([33, 5, _Q8_BYTES]),
    also=["ggml_vec_dot_q8_0_q8_0"],
)
def vec_dot_q8_0_q8_0(x: Tensor, y: Tensor) -> Tensor:
    """The dot product of each row of x with that row of y, both in q8_0."""
    return (_numbers(x) * _numbers(y)).sum(-1)


@op(
    [_q4_0("w"), _q8_0("x")],
    dtypes=_FLOAT32,
    layout=axes(w="n B 18", x="m B 34", out="m n"),
    example=sample({"w": [37, 5, _Q4_BYTES], "x": [9, 5, _Q8_BYTES]}),
    in_parts=True,
)
def mul_mat_q4_0_q8_0(w: Tensor, x: Tensor) -> Tensor:
    """x w^T, for n rows of weights in q4_0 and m rows of activations in q8_0."""
    return product_in_runs(lambda cut: (_numbers(x[:, cut]), _numbers(w[:, cut]).T), x.shape[1], source=x)


@op([_q4_0("x")], dtypes=_FLOAT32, layout=axes(x="... 18", out="... 32"), example=sample([33, _Q4_BYTES]))
def dequantize_row_q4_0(x: Tensor) -> Tensor:
    """The 32 numbers of each q4_0 block."""
    return _numbers(x[..., None, :])


@op([_q8_0("x")], dtypes=_FLOAT32, layout=axes(x="... 34", out="... 32"), example=sample([33, _Q8_BYTES]))
def dequantize_row_q8_0(x: Tensor) -> Tensor:
    """The 32 numbers of each q8_0 block."""
    return _numbers(x[..., None, :])
