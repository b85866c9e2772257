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
FLOAT8 = ("float8_e4m3fn", "float8_e5m2")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
WHOLE = INTEGERS + UNSIGNED
EVERY = (*NUMBERS, *FLOAT8, *UNSIGNED, "bool")

_SHORT_ROW = 8
_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
_ALIASES = {
    **dict.fromkeys(["fp16", "f16", "half"], "float16"),
    **dict.fromkeys(["bf16"], "bfloat16"),
    **dict.fromkeys(["fp32", "f32", "float", "single"], "float32"),
    **dict.fromkeys(["fp64", "f64", "double"], "float64"),
    **{f"i{width}": f"int{width}" for width in (8, 16, 32, 64)},
    **{f"u{width}": f"uint{width}" for width in (8, 16, 32, 64)},
    **dict.fromkeys(["e4m3", "e4m3fn", "fp8_e4m3", "fp8_e4m3fn"], "float8_e4m3fn"),
    **dict.fromkeys(["e5m2", "fp8_e5m2"], "float8_e5m2"),
}


def canonical(name: str) -> str:
    """`fp16`, `half` and `Float16` are all `float16`."""
    name = name.strip().lower()
    return _ALIASES.get(name, name)


def parse(name: str, field: str) -> DType:
    if canonical(name) not in EVERY:
        raise SpecError(field, unknown("dtype", name, EVERY))
    return np.dtype(canonical(name))


@cache
def name_of(dtype: DType) -> str:
    """NumPy works `dtype.name` out anew each time, which shows in a small job."""
    return dtype.name


@cache
def is_float(dtype: DType) -> bool:
    # NumPy files ml_dtypes' types under kind "V", so ask the other way round.
    return dtype.kind not in "iub"


def widened(values: Array) -> Array:
    """The same numbers as float64 or int64, in which references compute. uint64 keeps its bits, and so wraps."""
    if not is_float(values.dtype):
        # A bool's own byte, so that one which is neither 0 nor 1 shows.
        return (bits(values) if values.dtype.kind == "b" else values).astype(np.int64, copy=False)
    if values.itemsize > 2:
        if values.size > _SHORT_ROW > values.shape[-1]:  # NumPy starts a row three times sooner to copy than to convert
            values = np.ascontiguousarray(values)
        return _as_doubles(values)
    # NumPy converts narrow floats one at a time.
    wide = np.empty(values.shape)
    _widen(np.require(bits(values), requirements=("C", "W")).reshape(-1), *_encoding(values.dtype), wide.reshape(-1))
    return wide


@np.errstate(invalid="ignore")  # a signalling NaN
def _as_doubles(values: Array) -> Array:
    return values.astype(np.float64, copy=False)


def unwrapped(values: Array, dtype: DType) -> Array:
    """The numbers to show for `widened` values of this dtype."""
    return values.astype(np.uint64) if dtype == np.uint64 else values


def flat_doubles(values: Array) -> Array:
    """For a compiled loop. Numba would compile it again for a read-only or a strided array."""
    is_plain = values.flags.carray and values.dtype == np.float64
    return (values if is_plain else np.array(values, np.float64, order="C")).reshape(-1)


def as_operand(values: Array) -> Array:
    """What a reference gets for an input: `widened`, except that a mask and uint64 stay as they are."""
    return values if values.dtype.kind == "b" or values.dtype == np.uint64 else widened(values)


@cache
def integer_range(dtype: DType) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def bits(values: Array) -> Array:
    """A view of the elements as unsigned integers."""
    return values.view(_UNSIGNED[values.itemsize])


def stored_nans(nans: Array, dtype: DType) -> Array:
    """float64 NaNs in another dtype, with the sign, top of the payload and last bit that a cast may drop."""
    sign, mantissa, _, largest, infinity, _ = _encoding(dtype)
    patterns = bits(nans)
    payloads = patterns >> (52 - mantissa) & (1 << mantissa) - 1 | patterns & 1
    magnitudes = infinity | payloads if infinity >= 0 else largest + 1
    return np.asarray(patterns >> 63 << sign | magnitudes).astype(_UNSIGNED[dtype.itemsize]).view(dtype)


@cache
def _encoding(dtype: DType) -> tuple[int, int, int, int, int, float]:
    info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    largest, infinity = (int(bits(np.array(each, dtype))) for each in (info.max, np.inf))
    has_infinity = bool(np.isinf(np.array(np.inf, dtype)))
    return (
        info.bits - 1,
        info.nmant,
        info.minexp,
        largest,
        infinity if has_infinity else -1,
        float(info.smallest_subnormal),
    )


@compiled
def _widen(
    patterns: Array, sign: int, mantissa: int, least: int, largest: int, infinity: int, subnormal: float, wide: Array
) -> None:
    """`sign` and `mantissa` count bits, `least` is the lowest normal exponent, and the next two are bit patterns."""
    for i in range(patterns.size):
        pattern = np.int64(patterns[i])
        magnitude = pattern & ((1 << sign) - 1)
        size = np.int64((magnitude << (52 - mantissa)) + ((1022 + least) << 52)).view(np.float64)
        size = size if magnitude >> mantissa else np.int32(magnitude) * subnormal
        size = size if magnitude <= largest else np.float64(np.inf if magnitude == infinity else np.nan)
        wide[i] = -size if pattern >> sign else size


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
    truncates: bool = False
    """It has one digit more than `digits`, and cuts the rest off."""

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
