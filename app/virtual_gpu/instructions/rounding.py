"""Rounds exact results as the instructions' modifiers say."""

from typing import Any

import numpy as np

from app.virtual_gpu.datatypes import DTYPES, UNSIGNED, Array

_SMALLEST_NORMAL = {
    DTYPES[name]: 2.0**exponent for name, exponent in (("f16", -14), ("bf16", -126), ("f32", -126), ("f64", -1022))
}
_HALVES = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


def widened(value: Array) -> Array:
    """A narrower float, as float32."""
    if value.dtype == np.float16:
        return _HALVES.take(value.view(np.uint16))  # quicker than NumPy's own conversion
    return value.astype(np.float32) if value.itemsize < 4 else value


def flushed(value: Array) -> Array:
    """Subnormal numbers become zeros."""
    tiny = abs(value) < _SMALLEST_NORMAL[value.dtype]
    return np.where(tiny, value * np.zeros((), value.dtype), value) if tiny.any() else value


def saturated(value: Array) -> Array:
    return np.asarray(np.fmin(np.fmax(value, 0), 1)).astype(value.dtype, copy=False)


def rounded(value: Array, dtype: np.dtype[Any], mode: str | None, residue: Array | None = None) -> Array:
    """`residue` has the sign of what `value` lacks of the exact result."""
    if dtype == DTYPES["bf16"] and value.dtype == np.float64 and mode in (None, "rn"):
        # ml_dtypes goes through float32. Rounding that step to odd keeps the second one right.
        cut = rounded(value, DTYPES["f32"], "rz")
        value = (cut.view(np.uint32) | (cut != value)).view(np.float32)
    nearest = value.astype(dtype, copy=False)
    if mode in (None, "rn"):
        return nearest
    lacking = value - nearest.astype(value.dtype)
    if residue is not None:
        lacking = np.where(lacking == 0, residue, lacking)
    bits = nearest.view(UNSIGNED[dtype.itemsize])
    negative = bits >> 8 * dtype.itemsize - 1 == 1
    too_small, too_large = np.where(negative, lacking < 0, lacking > 0), np.where(negative, lacking > 0, lacking < 0)
    outward = {"rz": np.zeros((1, 1), bool), "rm": negative, "rp": ~negative}[mode]
    return np.asarray(bits + (too_small & outward) - (too_large & ~outward)).view(dtype)


def exact_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum, and its error."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def exact_product(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded product of float64 values, and its error, by Dekker's splitting."""

    def halves(value: Array) -> tuple[Array, Array]:
        high = ((value.view(np.uint64) + (1 << 26)) >> 27 << 27).view(np.float64)
        return high, value - high

    (a_high, a_low), (b_high, b_low), product = halves(a), halves(b), a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def fused(a: Array, b: Array, c: Array) -> tuple[Array, Array]:
    """a * b + c in float64 with one rounding, and its residue."""
    product, low = exact_product(a, b)
    total, error = exact_sum(product, c)
    result, residue = exact_sum(total, error + low)
    return np.where(np.isfinite(result) & (error + low != 0), result, total), residue
