"""The op catalogue."""

from fastapi import APIRouter, HTTPException

import ops
from app import kernels
from app.api.common import Running
from app.backends.registry import installed
from app.planning.starters import starters
from app.schemas.catalogue import AttrDetail, OpBrief, OpDetail, OpList
from ops import Case, Op, SpecError
from ops.plugins import load_plugins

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


@router.get("")
def list_ops(service: Running) -> OpList:
    load_plugins(service.settings.plugins)
    return OpList(items=[_brief(op) for op in ops.catalogue()])


@router.get("/{name}")
def get_op(name: str, service: Running) -> OpDetail:
    load_plugins(service.settings.plugins)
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
        starters=starters(case, installed(service.settings)),
        bundled_languages=kernels.languages(op.name),
    )
