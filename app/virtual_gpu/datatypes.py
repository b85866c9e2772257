"""PTX's types, as NumPy's."""

from typing import Any

import ml_dtypes
import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]
Mask = Array | None
"""Which threads take part. None is all of them."""

WARP = 32
UNSIGNED: dict[int, np.dtype[Any]] = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
DTYPES: dict[str, np.dtype[Any]] = {
    **{f"{kind}{8 * size}": dtype for kind in "bu" for size, dtype in UNSIGNED.items()},
    **{f"s{8 * size}": np.dtype(f"i{size}") for size in UNSIGNED},
    **{f"f{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
    "pred": np.dtype(bool),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "tf32": np.dtype(np.float32),
    **dict.fromkeys(("f16x2", "bf16x2"), UNSIGNED[4]),
    **dict.fromkeys(("e4m3x2", "e5m2x2"), UNSIGNED[2]),
}
ELEMENTS: dict[str, np.dtype[Any]] = {
    "f16x2": DTYPES["f16"],
    "bf16x2": DTYPES["bf16"],
    "e4m3x2": np.dtype(ml_dtypes.float8_e4m3fn),
    "e5m2x2": np.dtype(ml_dtypes.float8_e5m2),
}
"""What each packed type holds two of."""


def is_float(name: str) -> bool:
    return name.startswith(("f", "bf", "tf", "e"))


def split(value: Array, dtype: np.dtype[Any]) -> Array:
    """The narrower elements of each value, lowest first, along a new last axis."""
    return value[..., None].view(dtype)


def stack(parts: list[Array]) -> Array:
    if len(parts) == 1:
        return parts[0][..., None]
    result = np.empty((*np.broadcast(*parts).shape, len(parts)), parts[0].dtype)
    for position, each in enumerate(parts):
        result[..., position] = each
    return result


def join(elements: Array) -> Array:
    """The inverse of `split`."""
    return np.ascontiguousarray(elements).view(UNSIGNED[elements.shape[-1] * elements.itemsize])[..., 0]


def both(first: Mask, second: Array) -> Array:
    return second if first is None else first & second


def narrowed(mask: Array) -> Array:
    """The same mask, without the axes along which it doesn't vary."""
    if mask.shape[0] > 1 and (mask == mask[:1]).all():
        mask = mask[:1]
    if mask.shape[1] > 1 and (mask == mask[:, :1]).all():
        mask = mask[:, :1]
    return mask
