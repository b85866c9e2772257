"""The op catalogue."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query

import ops
from app import kernels
from app.api.common import Running
from app.backends.registry import installed
from app.planning.starters import starters
from app.schemas.catalogue import AttrDetail, OpBrief, OpDetail, OpList, TensorDetail
from ops import Case, Op, SpecError
from ops.layout import Along
from ops.plugins import load_plugins
from ops.search import search as search_ops
from ops.specs import dtypes_of

router = APIRouter(prefix="/ops", tags=["ops"])


def _brief(op: Op) -> OpBrief:
    return OpBrief(
        name=op.name,
        aliases=list(op.aliases),
        formula=op.description,
        inputs=[each.name for each in op.inputs],
        outputs=[each.name for each in op.outputs],
        dtypes=list(op.dtypes),
        bundled=kernels.is_bundled(op.name),
    )


def _axes(case: Case) -> dict[str, list[str]]:
    """A dimension that tensors share is named after the first that has it, as in the starters' arguments."""
    names: dict[int, str] = {}

    def named(dim: object, own: str) -> str:
        return "1" if dim == 1 else own if isinstance(dim, int) else names.setdefault(id(dim), own)

    return {name: [named(dim, f"{name}_{axis}") for axis, dim in enumerate(case.layout[name])] for name in case.shapes}


def _tensor_details(op: Op, case: Case) -> dict[str, TensorDetail]:
    by_main = {main: dtypes_of(op, main, {})[1] for main in op.dtypes}
    domains = {each.name: replace(each, dtype=None).description for each in op.inputs}
    return {
        name: TensorDetail(
            axes=axes,
            combined_axes=[axis for axis, dim in enumerate(case.layout[name]) if isinstance(dim, Along)],
            sized=name in op.required_shapes,
            dtypes={main: dtypes[name].name for main, dtypes in by_main.items()},
            domain=domains.get(name, ""),
        )
        for name, axes in _axes(case).items()
    }


@router.get("")
def list_ops(service: Running, search: Annotated[str, Query(max_length=100)] = "") -> OpList:
    """With `search`, the ops that go by such a name or mention it, best match first."""
    load_plugins(service.settings.plugins)
    return OpList(items=[_brief(op) for op in search_ops(search)])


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
        conventions=op.conventions,
        attrs={
            name: AttrDetail(expected=each.expected, required=each.required, default=each.default)
            for name, each in op.attrs.items()
        },
        example={"op": op.name, "dtype": dtype, **op.example},
        tensors={name: list(shape) for name, shape in case.shapes.items()},
        tensor_details=_tensor_details(op, case),
        starters=starters(case, installed(service.settings)),
        bundled_languages=kernels.languages(op.name),
    )
