"""What a PyTorch kernel's process has to know to call it."""

from typing import Any

from app.schemas.kernel import Kernel
from ops import Case
from ops.dtypes import name_of
from ops.own.calling import Calling
from ops.own.case import OwnCase


def own_calling(case: Case) -> Calling | None:
    """If its reference is in PyTorch."""
    return case.survey.calling if isinstance(case, OwnCase) and case.survey else None


def how_to_call(case: Case, kernel: Kernel) -> dict[str, Any]:
    """As a PyTorch reference is called. For any other, with the inputs in order and the attrs that it names."""
    own = own_calling(case)
    calling = own or Calling(arguments=", ".join(case.inputs), outputs=list(case.outputs))
    return {
        "calling": calling.model_dump(),
        "attrs": repr({} if own else dict(case.attrs)),
        "inputs": list(case.inputs),
        "shapes": {name: case.shapes[name] for name in calling.state.values()},
        "dtype": name_of(case.dtype),
        "in_place": kernel.inplace,
        "overwrites": kernel.overwrites,
        "exact_rank": bool(own),
    }
