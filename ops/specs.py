"""Checking the shapes and dtypes that a spec gives against an op."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ops import dtypes
from ops.declare import Op
from ops.dtypes import DType
from ops.errors import SpecError, shown, unknown
from ops.layout import Layout, sizes


def layout_of(
    op: Op, shape: Sequence[int] | None, shapes: Mapping[str, Sequence[int]], attrs: Mapping[str, Any]
) -> Layout:
    names = [each.name for each in op.inputs]
    given = {name: tuple(dims) for name, dims in shapes.items()}
    for name in given:
        if name not in names:
            raise SpecError(f"shapes.{name}", unknown("input", name, names))
    if shape is not None and given.setdefault(names[0], tuple(shape)) != tuple(shape):
        raise SpecError("shape", f"{list(shape)} disagrees with shapes.{names[0]}; give one of them")
    for name in op.required_shapes:
        if name not in given:
            field = "shape" if len(op.required_shapes) == 1 else f"shapes.{name}"
            raise SpecError(field, f"is required, as in {shown(dict(op.example))}")
    layout = op.layout(given, attrs)
    for name, dims in given.items():
        if dims != sizes(layout[name]):
            raise SpecError(f"shapes.{name}", f"expected {list(sizes(layout[name]))}, got {list(dims)}")
    return layout


def dtypes_of(op: Op, main: str, overrides: Mapping[str, str]) -> tuple[DType, dict[str, DType]]:
    dtype = dtypes.parse(main, "dtype")
    if dtypes.name_of(dtype) not in op.dtypes:
        raise SpecError("dtype", f"{op.name} takes {', '.join(op.dtypes)}, got {dtype.name}")
    by_tensor = {each.name: np.dtype(each.dtype or dtype) for each in op.inputs}
    by_tensor |= {each.name: np.dtype(each.dtype(dtypes.name_of(dtype))) for each in op.outputs}
    for name, text in overrides.items():
        field = f"dtypes.{name}"
        if name not in by_tensor:
            raise SpecError(field, unknown("tensor", name, by_tensor))
        override = dtypes.parse(text, field)
        if _kind(override) != _kind(by_tensor[name]):
            raise SpecError(field, f"expected {_kind(by_tensor[name])} dtype beside {dtype.name}, got {override.name}")
        by_tensor[name] = override
    return dtype, by_tensor


def _kind(dtype: DType) -> str:
    return "a floating-point" if dtypes.is_float(dtype) else "the bool" if dtype.kind == "b" else "an integer"
