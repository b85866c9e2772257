"""What converting to a narrower format can do to numbers."""

from functools import lru_cache

import numpy as np

from ops.dtypes import FLOAT8, Array, DType, Format, flat_doubles, format_of, is_float
from ops.jit import compiled

_EXACT = np.empty(0)


def conversion_error(values: Array, target: Format, errors: Array | None = None) -> Array:
    """The errors after it. An exact number that the format has stays exact."""
    after = np.empty(np.shape(values))
    spare_bits = (1 << 53 - target.digits) - 1
    form = spare_bits, target.roundoff, target.smallest_normal, target.underflow, target.name in FLOAT8
    flat_values, flat_errors = _flat(values, errors)
    _conversion_error(flat_values, flat_errors, *form, after.ravel())
    return after


@compiled
def _conversion_error(
    values: Array,
    errors: Array,
    spare_bits: int,
    roundoff: float,
    smallest_normal: float,
    underflow: float,
    keeps_subnormals: bool,
    after: Array,
) -> None:
    for i in range(values.size):
        size, error = abs(values[i]), errors[i] if errors.size else 0.0
        normal = (size >= smallest_normal) & (np.float64(size).view(np.int64) & spare_bits == 0)
        steps = size * (1 / underflow)
        subnormal = keeps_subnormals & (size < smallest_normal) & (steps == np.floor(steps))
        stays = (error == 0) & (normal | subnormal) | (not size < np.inf)
        floor = size if (error == 0) & (size < underflow) else underflow
        after[i] = error if stays else error + ((size + error) * roundoff + floor)


def may_overflow(values: Array, errors: Array | None, largest: float) -> Array:
    """Where a finite number's interval reaches past `largest`."""
    beyond = np.empty(values.shape, bool)
    _may_overflow(*_flat(values, errors), largest, beyond.ravel())
    return beyond


@compiled
def _may_overflow(values: Array, errors: Array, largest: float, beyond: Array) -> None:
    for i in range(values.size):
        beyond[i] = (abs(values[i]) < np.inf) & (abs(values[i]) + (errors[i] if errors.size else 0.0) > largest)


def _flat(values: Array, errors: Array | None) -> tuple[Array, Array]:
    return flat_doubles(np.asarray(values)), _EXACT if errors is None else flat_doubles(errors)


@lru_cache(maxsize=256)
def constant_error(constant: float, step: Format) -> Array | None:
    error = conversion_error(np.asarray(constant), step)
    return error if error else None


@lru_cache(maxsize=256)
def loads_exactly(dtype: DType, accumulator: Format) -> bool:
    return accumulator.name == dtype.name or accumulator.holds(format_of(dtype))


@lru_cache(maxsize=256)
def stores_exactly(dtype: DType, step: Format, sources: tuple[DType, ...]) -> bool:
    target = format_of(dtype)
    return target.holds(step) and all(target.holds(format_of(each)) for each in sources if is_float(each))
