"""Kernels with an op's signature and no body."""

import contextlib
from collections.abc import Mapping
from typing import Any

from app.backends.base import Backend, Parameter
from app.planning.arguments import parse_args
from app.schemas.kernel import Kernel
from ops import Case, SpecError
from ops.attrs import Attr


def starters(case: Case, backends: Mapping[str, Backend]) -> dict[str, dict[str, Any]]:
    """A `kernel` for each language that has the case's dtypes."""
    found = {}
    for language, backend in backends.items():
        with contextlib.suppress(SpecError):
            found[language] = _starter(case, backend)
    return found


def _starter(case: Case, backend: Backend) -> dict[str, Any]:
    for dtype in case.dtypes.values():
        backend.type_name(dtype)
    takes_args = "args" in backend.launch_fields and not backend.compiles_for_shapes
    named = {name: name for name in case.shapes} | (_scalars(case, backend) if takes_args else {})
    args, _ = parse_args(list(named.values()), case, Kernel(bundled=True), backend)
    parameters = [
        Parameter(name, arg.parameter.dtype, arg.parameter.is_tensor) for name, arg in zip(named, args, strict=True)
    ]
    # Many ops are named like a function of math.h, or a built-in one.
    entry = f"{case.op.name}_kernel"
    kernel: dict[str, Any] = {"language": backend.language, "entry": entry}
    if takes_args:
        kernel["args"] = list(named.values())
    else:
        parameters += [Parameter(name, case.dtype, is_tensor=False) for name in case.attrs]
    kernel |= backend.starter(entry, parameters, case.outputs)
    remark = "#" if backend.suffix == "py" else "//"
    attrs = "".join(f"{remark} attrs.{name}: {attr.expected}\n" for name, attr in case.op.attrs.items())
    return kernel | {"source": attrs + kernel["source"]}


def _scalars(case: Case, backend: Backend) -> dict[str, str]:
    scalars = {f"{name}_{axis}": f"int64:{name}.shape[{axis}]" for name, axis in case.size_variables}
    real = "float32" if "grid" in backend.launch_fields else "float64"  # not every device has doubles
    for name, attr in case.op.attrs.items():
        scalars |= _attr_scalars(attr, case.attrs[name], real)
    return scalars


def _attr_scalars(attr: Attr, value: object, real: str) -> dict[str, str]:
    """Only numbers can be passed. So a word becomes a flag, and null becomes 0."""
    name = attr.name
    scalars = {f"{name}_is_{word.lower().replace('-', 'minus_')}": f"int64:{name} == {word!r}" for word in attr.words}
    if isinstance(value, tuple):
        scalars |= {f"{name}_{at}": f"int64:{name}[{at}]" for at in range(len(value))}
    elif isinstance(value, int | float):
        scalars[name] = f"{real if isinstance(value, float) else 'int64'}:{name}"
    elif value is None:
        kinds = {each.get("type") for each in attr.schema.get("anyOf", ())}
        if kinds & {"number", "integer"}:
            scalars[f"{name}_or_0"] = f"{real if 'number' in kinds else 'int64'}:{name} if {name} else 0"
        else:
            scalars[f"{name}_is_given"] = f"int64:not not {name}"
    return scalars
