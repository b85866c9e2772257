"""Element types, their names, and the number formats behind them."""

from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
import numpy.typing as npt

from ops.errors import SpecError, unknown
from ops.jit import compiled

Array = npt.NDArray[Any]
DType = np.dtype[Any]
Tensor: TypeAlias = Any
"""What a reference computes on: a plain array, or a `Bounded` one that stands in for it."""

FLOATS = ("float16", "bfloat16", "float32", "float64")
INTEGERS = ("int8", "int16", "int32", "int64")
NUMBERS = FLOATS + INTEGERS

_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
_ALIASES = {
    **dict.fromkeys(["fp16", "f16", "half"], "float16"),
    **dict.fromkeys(["bf16"], "bfloat16"),
    **dict.fromkeys(["fp32", "f32", "float", "single"], "float32"),
    **dict.fromkeys(["fp64", "f64", "double"], "float64"),
    **{f"i{width}": f"int{width}" for width in (8, 16, 32, 64)},
}


def canonical(name: str) -> str:
    """`fp16`, `half` and `Float16` are all `float16`."""
    name = name.strip().lower()
    return _ALIASES.get(name, name)


def parse(name: str, field: str) -> DType:
    if canonical(name) not in NUMBERS:
        raise SpecError(field, unknown("dtype", name, NUMBERS))
    return np.dtype(canonical(name))


def is_float(dtype: DType) -> bool:
    # NumPy files ml_dtypes' types under kind "V", so ask the other way round.
    return dtype.kind not in "iub"


def widened(values: Array) -> Array:
    """The same numbers as float64 or int64, in which references compute."""
    if not is_float(values.dtype):
        return values.astype(np.int64, copy=False)
    if values.itemsize != 2:
        return values.astype(np.float64, copy=False)
    # NumPy converts 16-bit floats in software, several times slower than a table.
    wide = np.empty(values.shape)
    _look_up(_every_value(values.dtype), bits(values).ravel(), wide.reshape(-1))
    return wide


def bits(values: Array) -> Array:
    """A view of the elements as unsigned integers."""
    return values.view(_UNSIGNED[values.itemsize])


@cache
def _every_value(dtype: DType) -> Array:
    with np.errstate(invalid="ignore"):
        return np.arange(1 << 16, dtype=np.uint16).view(dtype).astype(np.float64)


@compiled
def _look_up(table: Array, indices: Array, found: Array) -> None:
    for i in range(indices.size):
        found[i] = table[indices[i]]


@dataclass(frozen=True)
class Format:
    """What rounding to a floating-point format can do to a number."""

    name: str
    digits: int
    """Significant bits, the implicit one included."""
    largest: float
    smallest_normal: float
    underflow: float
    """The absolute error near zero: one subnormal step, or all of them where GPUs flush subnormals."""

    @property
    def roundoff(self) -> float:
        return 2.0**-self.digits

    def holds(self, other: "Format") -> bool:
        return self.digits >= other.digits and self.largest >= other.largest


@cache
def format_of(dtype: DType | str) -> Format:
    info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    name = np.dtype(dtype).name
    underflow = info.smallest_normal if name in ("float32", "bfloat16") else info.smallest_subnormal
    return Format(name, info.nmant + 1, float(info.max), float(info.smallest_normal), float(underflow))
