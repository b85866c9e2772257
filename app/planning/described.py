"""The case of a PyTorch reference, once running it has shown what it takes and gives."""

from dataclasses import replace

from app.backends.devices import Device
from app.planning.domains import own_input
from app.planning.upload_checks import Uploaded
from app.schemas.request import Request
from kverify.results import Verdict
from ops import Case, SpecError, dtypes
from ops.domain_checks import check_values
from ops.domains import Input
from ops.errors import unknown
from ops.own.case import OwnCase, Runner
from ops.own.description import Budget, Description, InferredDomain
from ops.own.task_file import sizes_text

# Each takes seconds for all trials. The virtual GPU takes longer than the judge, above all for products.
_VIRTUAL_BUDGET = Budget(1 << 20, 16)
_BUDGET = Budget(1 << 22, 16)


def described(
    case: OwnCase, request: Request, runner: Runner, uploaded: Uploaded | None, device: Device
) -> tuple[OwnCase, Uploaded | None]:
    """The reference's own tensors join the uploaded ones. Raises `SpecError` and `ReferenceFaultError`."""
    # A time means little at small sizes.
    budget = _VIRTUAL_BUDGET if device.is_virtual else None if device.is_gpu or request.benchmark else _BUDGET
    uploaded = uploaded or Uploaded({}, {})
    description, (own, *others) = runner.describe(case, uploaded.inputs, budget)
    tensors = description.inputs | description.outputs
    for field, known in (("domains", description.inputs), ("dtypes", tensors)):
        for name in getattr(request, field):
            if name not in known:
                raise SpecError(f"{field}.{name}", unknown("input" if field == "domains" else "tensor", name, known))
    types = {
        name: dtypes.parse(request.dtypes.get(name, each.dtype), f"dtypes.{name}") for name, each in tensors.items()
    }
    floats = [types[name] for name in description.inputs if dtypes.name_of(types[name]) in dtypes.FLOATS]
    whole = OwnCase.declared(
        case.op.name,
        [_declared(name, request, description) for name in description.inputs],
        {name: each.shape for name, each in description.inputs.items()},
        case.dtype if case.inputs or not floats else floats[0],
        types,
        case.attrs,
    )
    for declared in whole.op.inputs:
        if declared.name in request.domains.keys() & own.keys():
            try:
                check_values(declared, own[declared.name], whole.shapes, whole.attrs, special_values=True)
            except SpecError:  # the request's word counts, so the first trial draws this input too
                del own[declared.name]
    uploaded = replace(uploaded, inputs={**own, **uploaded.inputs}, others=others)
    return replace(whole.with_given(uploaded.inputs), notes=description.notes), uploaded if uploaded.inputs else None


def tell_how_it_ran(case: Case, request: Request, verdict: Verdict) -> None:
    """Adds what the request does not show: the sizes that were verified, and the reference's notes."""
    if not (isinstance(case, OwnCase) and case.survey and (calling := case.survey.calling)):
        return
    verdict.notes += case.notes
    verdict.sizes = calling.sizes
    if calling.sizes:
        how = "" if calling.sizes.keys() <= request.sizes.keys() else "shrunk from the task's own sizes, "
        verdict.summary += f"; {how}at {sizes_text(calling.sizes)}"


def _declared(name: str, request: Request, description: Description) -> Input:
    if name in request.domains:
        return own_input(name, request)
    return Input(name, **description.domains.get(name, InferredDomain()).model_dump())
