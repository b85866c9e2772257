"""The second kernel that `benchmark` times."""

import contextlib
from collections.abc import Iterator

from app.schemas.kernel import Kernel
from app.schemas.request import Request
from ops import SpecError


def baseline_kernel(request: Request) -> Kernel | None:
    """Raises `SpecError`."""
    if request.baseline and not (request.benchmark or request.tune):
        raise SpecError("baseline", 'is only there to be timed, so it needs "benchmark": true')
    if request.baseline and (request.baseline.id or request.baseline.library):
        raise SpecError("baseline", "expected its source, or a bundled kernel")
    if request.baseline or not (request.benchmark and request.reference and request.reference.language == "torch"):
        return request.baseline
    reference = request.reference
    return Kernel(language="torch", source=reference.source, entry=reference.entry, files=reference.files)


def timed_alone(request: Request, baseline: Kernel) -> Request:
    """The request, for its baseline in the kernel's place."""
    unasked: dict[str, object] = {
        "baseline": None,
        "tune": {},
        "restrictions": [],
        "thorough": False,
        "sanitize": False,
    }
    return request.model_copy(update={"kernel": baseline, **unasked})


@contextlib.contextmanager
def about_baseline() -> Iterator[None]:
    """Its fields are checked as a kernel's, so an error has to be renamed."""
    try:
        yield
    except SpecError as error:
        field = error.field.removeprefix("kernel") if error.field.startswith("kernel") else ""
        raise SpecError(f"baseline{field}", error.message) from None
