"""The op catalogue."""

from typing import Any

from fastapi import APIRouter, HTTPException

import ops
from app import kernels
from app.api.common import Running
from app.backends.base import Backend, Parameter
from app.backends.registry import installed
from app.planning.signature import parse_args, size_variables
from app.schemas.catalogue import AttrDetail, OpBrief, OpDetail, OpList
from ops import Case, Op, SpecError

router = APIRouter(prefix="/ops", tags=["ops"])


def _brief(op: Op) -> OpBrief:
    return OpBrief(
        name=op.name,
        formula=op.description,
        inputs=[each.name for each in op.inputs],
        outputs=[each.name for each in op.outputs],
        dtypes=list(op.dtypes),
        bundled=kernels.is_bundled(op.name),
    )


def _starter(case: Case, language: str, backend: Backend) -> dict[str, Any]:
    scalars = {f"{name}_{axis}": f"int64:{name}.shape[{axis}]" for name, axis in size_variables(case)}
    for name, value in case.attrs.items():
        if isinstance(value, tuple):
            scalars |= {f"{name}_{at}": f"int64:{name}[{at}]" for at in range(len(value))}
        elif not isinstance(value, str):
            scalars[name] = f"{'float32' if isinstance(value, float) else 'int64'}:{name}"
    named = {name: name for name in case.shapes} | scalars
    args = parse_args(list(named.values()), case, {})
    parameters = [
        Parameter(name, arg.parameter.dtype, arg.parameter.is_tensor) for name, arg in zip(named, args, strict=True)
    ]
    source = backend.starter(case.op.name, parameters, case.outputs)
    return {"language": language, "entry": case.op.name, "args": list(named.values()), "source": source}


@router.get("")
def list_ops() -> OpList:
    return OpList(items=[_brief(op) for op in ops.catalogue()])


@router.get("/{name}")
def get_op(name: str, service: Running) -> OpDetail:
    try:
        op = ops.get(name)
    except SpecError as error:
        raise HTTPException(404, error.message) from None
    dtype = "float32" if "float32" in op.dtypes else op.dtypes[0]
    case = Case.of(op, dtype=dtype, **op.example)
    return OpDetail(
        **vars(_brief(op)),
        attrs={
            name: AttrDetail(expected=each.expected, required=each.required, default=each.default)
            for name, each in op.attrs.items()
        },
        example={"op": op.name, "dtype": dtype, **op.example},
        tensors={name: list(shape) for name, shape in case.shapes.items()},
        starters={
            language: _starter(case, language, backend) for language, backend in installed(service.settings).items()
        },
    )
