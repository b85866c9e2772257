"""Whether a domain holds any values in a case, and whether a tensor lies in it."""

import math
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from ops.domains import Input
from ops.dtypes import Array, DType, as_operand, integer_range, is_float
from ops.errors import SpecError
from ops.layout import Shape

_CHUNK = 1 << 16


def check_drawable(declared: Input, dtype: DType, shapes: Mapping[str, Shape], attrs: Mapping[str, Any]) -> None:
    """Raises `SpecError`."""
    if declared.is_index:
        _check_indices(declared, dtype, shapes, attrs)
    elif declared.has_range:
        ends = declared.ends(dtype)
        if not operator.le(*ends) or (declared.nonzero and not any(ends)):
            raise SpecError(declared.field, f"no {dtype} is {declared.description}")


def _check_indices(declared: Input, dtype: DType, shapes: Mapping[str, Shape], attrs: Mapping[str, Any]) -> None:
    name, shape, (first, last) = declared.name, shapes[declared.name], declared.index_ends(shapes, attrs)
    held = [0, last, *declared.sentinels(attrs)]
    if is_float(dtype) or min(held) < integer_range(dtype)[0] or max(held) > integer_range(dtype)[1]:
        wanted = " and ".join(map(str, [f"indices below {last + 1}", *held[2:]]))
        raise SpecError(f"dtypes.{name}", f"expected integers that hold {wanted}, got {dtype}")
    if declared.offsets is not None and (not shape or shape[-1] < 1 + (last > 0)):
        raise SpecError(f"shapes.{name}", f"expected room for the offsets 0 and {last}, got {list(shape)}")
    needed = math.prod(shape[-1:]) if declared.distinct else 1
    if math.prod(shape) and (places := max(last - first + 1, 0)) < needed:
        raise SpecError(f"shapes.{name}", f"needs {needed} or more places to point at, got {places}")


def check_values(
    declared: Input, tensor: Array, shapes: Mapping[str, Shape], attrs: Mapping[str, Any], *, special_values: bool
) -> None:
    """Raises `SpecError`. Outside its domain a kernel may do anything, and would be blamed for it."""
    field = f"inputs.{declared.name}"
    if declared.structure:
        if not declared.structure.holds(tensor, shapes, attrs):
            raise SpecError(field, f"expected {declared.structure.description}")
        return
    sentinels = declared.sentinels(attrs)
    low, high = declared.index_ends(shapes, attrs) if declared.is_index else (declared.low, declared.high)
    finite = (declared.finite and not declared.stale) or not special_values
    if not (finite or declared.has_range or declared.is_index or declared.positive or declared.nonzero):
        return
    flat = tensor.reshape(-1)
    for start in range(0, flat.size, _CHUNK):
        values = as_operand(flat[start : start + _CHUNK])
        outside = (values < low) | (values > high) | (values < 0) & declared.positive | ~np.isfinite(values) & finite
        outside = (outside | (values == 0) & declared.nonzero) & ~np.isin(values, sentinels)
        if outside.any():
            at = int(outside.argmax())
            index = [int(each) for each in np.unravel_index(start + at, tensor.shape)]
            wanted = declared.description if special_values or np.isfinite(values[at]) else "finite (special_values)"
            raise SpecError(field, f"expected values that are {wanted}, got {values[at]} at {index}")
    if declared.offsets is not None and (
        tensor[..., 0].any() or (tensor[..., -1] != high).any() or (tensor[..., 1:] < tensor[..., :-1]).any()
    ):
        raise SpecError(field, f"expected offsets that start at 0, never fall, and end at {high}")
    if declared.distinct and tensor.ndim:
        ordered = np.sort(tensor)
        if ((ordered[..., 1:] == ordered[..., :-1]) & ~np.isin(ordered[..., 1:], sentinels)).any():
            raise SpecError(field, "expected no index twice along the last axis")
