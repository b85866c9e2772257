"""Kernels with an op's signature and no body."""

import contextlib
from collections.abc import Mapping
from typing import Any

from app.backends.base import Backend, Parameter
from app.planning.signature import parse_args
from ops import Case, SpecError


def starters(case: Case, backends: Mapping[str, Backend]) -> dict[str, dict[str, Any]]:
    """A `kernel` for each language that has the case's dtypes."""
    found = {}
    for language, backend in backends.items():
        with contextlib.suppress(SpecError):
            found[language] = _starter(case, backend)
    return found


def _starter(case: Case, backend: Backend) -> dict[str, Any]:
    named = {name: name for name in case.shapes}
    if not backend.compiles_for_shapes:
        named |= _scalars(case)
    args = parse_args(list(named.values()), case, {})
    parameters = [
        Parameter(name, arg.parameter.dtype, arg.parameter.is_tensor) for name, arg in zip(named, args, strict=True)
    ]
    kernel: dict[str, Any] = {"language": backend.language, "entry": case.op.name}
    if backend.compiles_for_shapes:
        parameters += [Parameter(name, case.dtype, is_tensor=False) for name in case.attrs]
    else:
        kernel["args"] = list(named.values())
    return kernel | backend.starter(case.op.name, parameters, case.outputs)


def _scalars(case: Case) -> dict[str, str]:
    scalars = {f"{name}_{axis}": f"int64:{name}.shape[{axis}]" for name, axis in case.size_variables}
    for name, value in case.attrs.items():
        if isinstance(value, tuple):
            scalars |= {f"{name}_{at}": f"int64:{name}[{at}]" for at in range(len(value))}
        elif isinstance(value, int | float):
            scalars[name] = f"{'float32' if isinstance(value, float) else 'int64'}:{name}"
    return scalars
