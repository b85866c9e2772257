"""Products of 4-bit and block-scaled tensors. Scales are in plain row-major order, never swizzled.

An fp4 tensor holds two E2M1 numbers in a byte, the earlier in its low half. An E8M0 scale e stands for 2^(e - 127).
"""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ops import stitching
from ops.attrs import Count
from ops.axes import axes, filled, quotient
from ops.bounds import either
from ops.bounds.direct import known, true_values
from ops.declare import op, sample, typed
from ops.domains import Drawing, Input, Structure, finite, positive, scalar, within
from ops.dtypes import FLOAT8, Array, Tensor
from ops.stitching import product_in_runs, put_off, step_for, stitched

ZeroOffset = Annotated[int, Field(strict=True, ge=0, le=1, description="0 or 1")]
Unpack = Callable[[slice, slice], Array]
"""Gives the 4-bit numbers in some rows, and in some runs of 8 columns."""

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


def _nibbles(words: Tensor) -> Array:
    """Those of 32-bit words from the lowest up, along a new last axis."""
    packed = true_values(words).astype("<i4", order="C").view(np.uint8)
    return _halves(packed, np.arange(16.0)).reshape(*words.shape, 8)


def _places(groups: slice, size: int) -> slice:
    return slice(groups.start * size, groups.stop * size)


def _int4_product(x: Tensor, quants: Unpack, zeros: Unpack, scales: Tensor) -> Tensor:
    groups, columns = scales.shape
    size = x.shape[1] // groups

    def of_words(words: slice) -> list[Tensor]:
        width = 8 * (words.stop - words.start)

        def factors(cut: slice) -> tuple[Tensor, Tensor]:
            whole = known(quants(_places(cut, size), words).reshape(-1, size, width), x)
            zero, scale = known(zeros(cut, words).reshape(-1, 1, width), x), scales[cut, None, _places(words, 8)]
            weights = either((whole - zero) * scale, whole * scale - zero * scale)
            return x[:, _places(cut, size)], weights.reshape(-1, width)

        return [product_in_runs(factors, groups, source=x).reshape(len(x), width // 8, 8)]

    least = max(x.size, stitching.TILE_ROWS * stitching.TILE_TERMS)
    return stitched(of_words, columns // 8, axis=1, each=8 * x.shape[1], least=least)[0].reshape(len(x), columns)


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
    in_parts=True,
)
def gptq_matmul(
    x: Tensor, qweight: Tensor, qzeros: Tensor, scales: Tensor, *, group_size: Count = 128, zero_offset: ZeroOffset = 1
) -> Tensor:
    """x w, with w[k, n] = (q - z - zero_offset) scales[k / group_size, n]. A word of qweight [K / 8, n] holds 8 rows of
    q, and a word of qzeros 8 columns of z, from its lowest bits up. GPTQ's second format has a zero_offset of 0."""

    def quants(rows: slice, words: slice) -> Array:
        first, skipped = divmod(rows.start, 8)  # a group may start inside a word
        some = _nibbles(qweight[first : -(-rows.stop // 8), _places(words, 8)]).mT
        return some.reshape(-1, some.shape[-1])[skipped : rows.stop - 8 * first]

    return _int4_product(x, quants, lambda *cut: _nibbles(qzeros[cut]) + zero_offset, scales)


@op(
    _INT4,
    layout=axes(check=filled("K", "_w"), x="m K", qweight="K _w", **_INT4_LAYOUT, _n=lambda known: 8 * known._w),
    example=sample({"x": [9, 64], "qweight": [64, 5]}, group_size=32),
    also=["awq_gemm"],
    in_parts=True,
)
def awq_matmul(x: Tensor, qweight: Tensor, qzeros: Tensor, scales: Tensor, *, group_size: Count = 128) -> Tensor:
    """x w, with w[k, n] = (q - z) scales[k / group_size, n]. A word of qweight [K, n / 8] or qzeros holds 8 columns:
    from its lowest bits up, 0, 2, 4, 6, 1, 3, 5 and 7."""

    def unpacking(words: Tensor) -> Unpack:
        return lambda *cut: _nibbles(words[cut])[..., _AWQ_ORDER]

    return _int4_product(x, unpacking(qweight), unpacking(qzeros), scales)


def _fp4(packed: Tensor, scales: Tensor, blocks: slice) -> Tensor:
    """Some blocks of each row, with scales in float8 or in E8M0. Even bfloat16 holds each scaled number exactly."""
    some, factors = packed[:, _places(blocks, packed.shape[1] // scales.shape[1])], true_values(scales[:, blocks])
    factors = factors if factors.dtype.kind == "f" else np.exp2(factors - float(_E8M0_BIAS))
    numbers = _halves(true_values(some), _E2M1).reshape(*factors.shape, -1)
    return known((numbers * factors[..., None]).reshape(len(factors), -1), packed)


def _fp4_product(a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor) -> Tensor:
    return product_in_runs(lambda cut: (_fp4(a, a_scale, cut), _fp4(b, b_scale, cut).T), a_scale.shape[1], source=a)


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
    in_parts=True,
)
def mxfp4_matmul(a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor) -> Tensor:
    """a b^T for fp4 a [m, K / 2] and b [n, K / 2], with an E8M0 scale for each 32 numbers of a row."""
    return _fp4_product(a, b, a_scale, b_scale)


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
    in_parts=True,
)
def mxfp4_weight_matmul(x: Tensor, w: Tensor, w_scale: Tensor) -> Tensor:
    """x w^T for fp4 weights [n, K / 2], with an E8M0 scale for each 32 numbers of a row."""

    def factors(blocks: slice) -> tuple[Tensor, Tensor]:
        return x[:, _places(blocks, 32)], _fp4(w, w_scale, blocks).T

    return product_in_runs(factors, w_scale.shape[1], source=x)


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
    in_parts=True,
)
def nvfp4_matmul(a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor, alpha: Tensor) -> Tensor:
    """alpha a b^T for fp4 a [m, K / 2] and b [n, K / 2], with a float8 scale for each 16 numbers of a row."""
    return _fp4_product(a, b, a_scale, b_scale) * alpha[0]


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
    in_parts=True,
)
def block_scaled_matmul(
    a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor, *place: Tensor, block_n: Count = 128, block_k: Count = 128
) -> Tensor:
    """a b^T for float8 a [m, K] and b [n, K], as in DeepSeek-V3. a has a scale for each block_k elements of a row, and
    b for each tile of block_n x block_k. The sum leaves float8's short accumulator after each block_k terms."""
    tiles = np.take(b_scale, place[1].ravel() // block_n, 0, mode="clip")

    def product(columns: slice, at: int) -> Tensor:
        terms = slice(at * block_k, (at + 1) * block_k)
        return (a[:, terms] * a_scale[:, at, None]) @ (b[columns, terms] * tiles[columns, at, None]).T

    def of_columns(columns: slice) -> list[Tensor]:
        def products(cut: slice) -> Tensor:
            return np.stack([product(columns, at) for at in range(cut.start, cut.stop)])

        step = step_for(len(a) * (columns.stop - columns.start))
        return [put_off(products, a_scale.shape[1], axis=0, step=step, source=a).sum(0)]

    return stitched(of_columns, len(b), axis=1, each=a_scale.size, least=a.size)[0]
