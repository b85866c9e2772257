"""Products of 4-bit and block-scaled tensors. Scales are in plain row-major order, never swizzled.

An fp4 tensor holds two E2M1 numbers in a byte, the earlier in its low half. An E8M0 scale e stands for 2^(e - 127).
"""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ops.attrs import Count
from ops.axes import axes, filled, quotient
from ops.bounds import either
from ops.bounds.direct import known, true_values
from ops.declare import op, sample, typed
from ops.domains import Drawing, Input, Structure, finite, positive, scalar, within
from ops.dtypes import FLOAT8, Array, Tensor
from ops.stitching import stitched

ZeroOffset = Annotated[int, Field(strict=True, ge=0, le=1, description="0 or 1")]

_E2M1 = np.array([sign * size for sign in (1, -1) for size in (0, 0.5, 1, 1.5, 2, 3, 4, 6)])
_E8M0_BIAS, _E8M0_NAN = 127, 255
_AWQ_ORDER = np.array([0, 4, 1, 5, 2, 6, 3, 7])


def _draw_bytes(tensor: Array, drawing: Drawing) -> None:
    each = tensor.view(np.uint8)
    each[...] = drawing.below(256, each.shape)


def _draw_exponents(tensor: Array, drawing: Drawing) -> None:
    """Even the wide ones leave a weight that float16 holds."""
    low, high = (-12, 10) if drawing.is_wide else (-5, -1)
    tensor[...] = _E8M0_BIAS + low + drawing.below(high - low + 1, tensor.shape)


def _packed(name: str, dtype: str) -> Input:
    return Input(name, dtype=dtype, structure=Structure("packed", _draw_bytes, lambda *_: True))


def _exponents(name: str) -> Input:
    structure = Structure("E8M0 without NaN", _draw_exponents, lambda tensor, *_: (tensor != _E8M0_NAN).all())
    return Input(name, dtype="uint8", structure=structure)


def _scales(name: str, dtype: str | None = None) -> Input:
    return within(name, 2.0**-14, 1, finite=True, dtype=dtype)


def _halves(packed: Array, meanings: Array) -> Array:
    """What the halves of each byte stand for, the low one first, along a new last axis."""
    return np.asarray(np.stack([np.tile(meanings, 16), np.repeat(meanings, 16)], -1).take(packed, 0))


def _nibbles(words: Array) -> Array:
    """Those of 32-bit words from the lowest up, along a new last axis."""
    return _halves(words.astype("<i4", order="C").view(np.uint8), np.arange(16.0)).reshape(*words.shape, 8)


def _int4_product(x: Tensor, quants: Callable[[slice], Array], zeros: Array, scales: Tensor) -> Tensor:
    """`quants` gives [K, 8] for each of some words' columns."""
    groups, columns = scales.shape

    def of_words(words: slice) -> list[Tensor]:
        cut = slice(8 * words.start, 8 * words.stop)
        whole = known(quants(words).reshape(groups, -1, cut.stop - cut.start), x)
        zero, scale = known(zeros[:, None, cut], x), scales[:, None, cut]
        weights = either((whole - zero) * scale, whole * scale - zero * scale)
        return [(x @ weights.reshape(x.shape[1], -1)).reshape(len(x), words.stop - words.start, 8)]

    return stitched(of_words, columns // 8, axis=1, each=8 * x.shape[1], least=x.size)[0].reshape(len(x), columns)


def _groups(known: Any) -> int:
    return quotient(known.K, known.group_size, "K", "attrs.group_size")


_INT4 = [*finite("x"), _packed("qweight", "int32"), _packed("qzeros", "int32"), _scales("scales")]
_INT4_LAYOUT: dict[str, Any] = {"qzeros": "_g _w", "scales": "_g _n", "out": "m _n", "_g": _groups}


@op(
    _INT4,
    layout=axes(
        check=filled("K", "_n"),
        x="m K",
        qweight="_r _n",
        **_INT4_LAYOUT,
        _r=lambda known: quotient(known.K, 8, "K", "shapes.x"),
        _w=lambda known: quotient(known._n, 8, "n", "shapes.qweight"),
    ),
    example=sample({"x": [9, 64], "qweight": [8, 40]}, group_size=32),
    also=["int4_matmul", "gptq_gemm"],
)
def gptq_matmul(
    x: Tensor, qweight: Tensor, qzeros: Tensor, scales: Tensor, *, group_size: Count = 128, zero_offset: ZeroOffset = 1
) -> Tensor:
    """x w, with w[k, n] = (q - z - zero_offset) scales[k / group_size, n]. A word of qweight [K / 8, n] holds 8 rows of
    q, and a word of qzeros 8 columns of z, from its lowest bits up. GPTQ's second format has a zero_offset of 0."""
    zeros = _nibbles(true_values(qzeros)).reshape(scales.shape) + zero_offset
    words = true_values(qweight)
    return _int4_product(x, lambda cut: _nibbles(words[:, 8 * cut.start : 8 * cut.stop]).mT, zeros, scales)


@op(
    _INT4,
    layout=axes(check=filled("K", "_w"), x="m K", qweight="K _w", **_INT4_LAYOUT, _n=lambda known: 8 * known._w),
    example=sample({"x": [9, 64], "qweight": [64, 5]}, group_size=32),
    also=["awq_gemm"],
)
def awq_matmul(x: Tensor, qweight: Tensor, qzeros: Tensor, scales: Tensor, *, group_size: Count = 128) -> Tensor:
    """x w, with w[k, n] = (q - z) scales[k / group_size, n]. A word of qweight [K, n / 8] or qzeros holds 8 columns:
    from its lowest bits up, 0, 2, 4, 6, 1, 3, 5 and 7."""
    zeros = _nibbles(true_values(qzeros))[..., _AWQ_ORDER].reshape(scales.shape)
    return _int4_product(x, lambda cut: _nibbles(true_values(qweight)[:, cut])[..., _AWQ_ORDER], zeros, scales)


def _fp4(packed: Tensor, scales: Array) -> Tensor:
    """Even bfloat16 holds each scaled number exactly."""
    numbers = _halves(true_values(packed), _E2M1).reshape(*scales.shape, -1)
    return known((numbers * scales[..., None]).reshape(len(scales), -1), packed)


def _mxfp4(packed: Tensor, exponents: Tensor) -> Tensor:
    return _fp4(packed, np.exp2(true_values(exponents) - float(_E8M0_BIAS)))


def _fp4_operands(block: int) -> dict[str, Any]:
    return {
        "check": filled("m", "n", "B"),
        "a": "m B",
        "b": "n B",
        "a_scale": "m _g",
        "b_scale": "n _g",
        "out": "m n",
        "_g": lambda known: quotient(known.B, block // 2, "the bytes of a row", "shapes.a"),
    }


_FP4_SAMPLE = sample({"a": [9, 48], "b": [37, 48]})


@op(
    [_packed("a", "uint8"), _packed("b", "uint8"), _exponents("a_scale"), _exponents("b_scale")],
    layout=axes(**_fp4_operands(32)),
    example=_FP4_SAMPLE,
)
def mxfp4_matmul(a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor) -> Tensor:
    """a b^T for fp4 a [m, K / 2] and b [n, K / 2], with an E8M0 scale for each 32 numbers of a row."""
    return _mxfp4(a, a_scale) @ _mxfp4(b, b_scale).T


@op(
    [*finite("x"), _packed("w", "uint8"), _exponents("w_scale")],
    layout=axes(
        check=filled("n", "K"),
        x="m K",
        w="n _b",
        w_scale="n _g",
        out="m n",
        _g=lambda known: quotient(known.K, 32, "K", "shapes.x"),
        _b=lambda known: known.K // 2,
    ),
    example=sample({"x": [9, 96], "w": [37, 48]}),
)
def mxfp4_weight_matmul(x: Tensor, w: Tensor, w_scale: Tensor) -> Tensor:
    """x w^T for fp4 weights [n, K / 2], with an E8M0 scale for each 32 numbers of a row."""
    return x @ _mxfp4(w, w_scale).T


@op(
    [
        _packed("a", "uint8"),
        _packed("b", "uint8"),
        positive("a_scale", finite=True, is_scale=True, dtype="float8_e4m3fn"),
        positive("b_scale", finite=True, is_scale=True, dtype="float8_e4m3fn"),
        scalar("alpha", 2.0**-40, 1, dtype="float32"),
    ],
    layout=axes(**_fp4_operands(16), alpha="1"),
    example=_FP4_SAMPLE,
    also=["scaled_fp4_mm"],
)
def nvfp4_matmul(a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor, alpha: Tensor) -> Tensor:
    """alpha a b^T for fp4 a [m, K / 2] and b [n, K / 2], with a float8 scale for each 16 numbers of a row."""
    return (_fp4(a, true_values(a_scale)) @ _fp4(b, true_values(b_scale)).T) * alpha[0]


@op(
    [*finite("a", "b"), _scales("a_scale", "float32"), _scales("b_scale", "float32")],
    [typed("bfloat16")],
    dtypes=FLOAT8,
    layout=axes(
        check=filled("K"),
        a="m K",
        b="n K",
        a_scale="m _g",
        b_scale="_p _g",
        out="m n",
        _g=lambda known: -(-known.K // known.block_k),
        _p=lambda known: -(-known.n // known.block_n),
    ),
    positions=(1,),
    example=sample({"a": [9, 80], "b": [37, 80]}, block_n=16, block_k=32),
    also=["w8a8_block_fp8_matmul"],
)
def block_scaled_matmul(
    a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor, *place: Tensor, block_n: Count = 128, block_k: Count = 128
) -> Tensor:
    """a b^T for float8 a [m, K] and b [n, K], as in DeepSeek-V3. a has a scale for each block_k elements of a row, and
    b for each tile of block_n x block_k. The sum leaves float8's short accumulator after each block_k terms."""
    tiles = np.take(b_scale, place[1].ravel() // block_n, 0, mode="clip")

    def of_columns(cut: slice) -> list[Tensor]:
        products = [
            (a[:, start : start + block_k] * a_scale[:, at, None])
            @ (b[cut, start : start + block_k] * tiles[cut, at, None]).T
            for at, start in enumerate(range(0, a.shape[1], block_k))
        ]
        return [np.stack(products).sum(0)]

    return stitched(of_columns, len(b), axis=1, each=a_scale.size, least=a.size)[0]
