"""A FlashInfer-Bench definition, given as `reference.source`, in terms of an ordinary request."""

import json
from typing import Any

from pydantic import BaseModel, StrictInt, TypeAdapter, ValidationError

from ops.errors import SpecError, unknown


class _Axis(BaseModel):
    value: StrictInt | None = None
    """None if it varies."""


class _Tensor(BaseModel):
    shape: list[str] | None
    """None for a Python number."""
    dtype: str


class _Definition(BaseModel):
    axes: dict[str, _Axis]
    inputs: dict[str, _Tensor]
    reference: str


_OBJECT = TypeAdapter(dict[str, Any])


def with_definition_read(request: dict[str, Any]) -> dict[str, Any]:
    """Any other request stays as it is. `sizes` gives the axes that vary. Raises `SpecError`."""
    reference = request.get("reference")
    source = reference.get("source") if isinstance(reference, dict) else None
    if not (isinstance(source, str) and (source := source.lstrip("\ufeff \t\r\n")).startswith("{")):
        return request
    try:
        definition = _Definition.model_validate(json.loads(source))
        sizes, shapes, dtypes = (
            _OBJECT.validate_python(request.get(each, {})) for each in ("sizes", "shapes", "dtypes")
        )
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        raise SpecError("reference.source", f"expected Python, or a FlashInfer-Bench definition: {problem}") from None
    except (ValueError, RecursionError) as error:
        raise SpecError("reference.source", f"is not valid JSON: {error}") from None
    for name in sizes:
        if name not in definition.axes:
            raise SpecError(f"sizes.{name}", unknown("axis", name, definition.axes))
    axes = {name: each.value for name, each in definition.axes.items() if each.value is not None} | sizes
    tensors = {name: each for name, each in definition.inputs.items() if each.shape is not None}
    for name, each in tensors.items():
        if not (missing := [axis for axis in each.shape or () if axis not in axes]):
            shapes.setdefault(name, [axes[axis] for axis in each.shape or ()])
        elif name not in shapes and "uploads" not in request:
            raise SpecError(f"sizes.{missing[0]}", f"is required, since the shape of {name} has that axis")
    main = next(
        (each.dtype for each in tensors.values() if each.dtype in ("float16", "bfloat16", "float32")), "float32"
    )
    return {
        "dtype": main,
        **request,
        "reference": {"entry": "run", **request["reference"], "language": "torch", "source": definition.reference},
        "sizes": {},
        "shapes": shapes,
        "dtypes": {name: each.dtype for name, each in tensors.items() if each.dtype != main} | dtypes,
    }
