"""A request's case, kernel, back end and devices: all that can be settled without running its reference."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from pydantic import ByteSize

from app import kernels
from app.backends.base import LAUNCH_FIELDS, Backend
from app.backends.devices import Device
from app.backends.registry import TO_BUILD, backend_for, devices_for, installed
from app.planning import device_choice, kept_kernels, signature
from app.planning.baseline import about_baseline, baseline_kernel, timed_alone
from app.planning.cases import case_of, is_pytorch, tries_special_values
from app.planning.described import described
from app.planning.seeds import seed_of
from app.planning.upload_checks import Uploaded, stored_files
from app.schemas.kernel import Kernel
from app.schemas.orders import MoreMemoryNeeded
from app.schemas.request import BuildRequest, Request, VerifyRequest
from app.settings import Settings
from kverify.results import Result, Status
from ops import Case, SpecError, parts
from ops.bounds import Allowance, Step
from ops.dtypes import name_of
from ops.memory import reference_bytes
from ops.own.case import MOST_TENSORS, UNCUT_BYTES_PER_ELEMENT, OwnCase, Runner, Survey
from ops.plugins import load_plugins

# So much more than was set aside for a job is not worth a second wait.
_SPARE_BYTES = 64 << 20
_ORDINARY_BYTES = 1 << 30
_BUNDLED_FOR = {"cuda": "cuda", "gpu": "cuda", "virtual": "cuda", "opencl": "opencl"}


@dataclass(frozen=True)
class Admission:
    request: Request
    """With a kernel id replaced by the kernel."""
    case: Case
    kernel: Kernel
    backend: Backend
    devices: Sequence[Device]
    """Any one of them will do."""
    seed: int
    uploaded: Uploaded | None
    launches: bool
    """False if the kernel is only to be built."""
    memory_limit: int
    uploads_dir: Path
    baseline: "Admission | None" = field(default=None, kw_only=True)
    """The same case, with the kernel that is timed beside this one."""

    @property
    def memory_bytes(self) -> int:
        """What counts against the limit: the tensors, or what the reference needs if that is more."""
        return max(self.case.nbytes, _reference_bytes(self.case, self.request))

    def check_reserved(self, reserved_bytes: float) -> None:
        """Raises `MoreMemoryNeeded`."""
        if self.memory_bytes > reserved_bytes + _SPARE_BYTES:
            raise MoreMemoryNeeded(self.memory_bytes)

    def check_affordable(self, other: Case) -> None:
        """Raises `SpecError` for other sizes at which the reference would need far more than this job may."""
        if other is not self.case:
            _check_reference(other, self.request, max(self.memory_bytes, min(_ORDINARY_BYTES, self.memory_limit)))

    @property
    def knows_outputs(self) -> bool:
        """A request's own reference has to be run for that, which only a worker does."""
        return _knows_outputs(self.case)

    def queued_result(self, job_id: str | None = None) -> Result:
        case = self.case
        return Result(
            id=job_id or new_job_id(),
            status=Status.QUEUED,
            summary=Status.QUEUED.value,
            op=case.op.name,
            shape=list(case.shapes[case.inputs[0]]) if case.inputs else [],  # a task's comes with its verdict
            dtype=name_of(case.dtype),
            attrs={name: list(value) if isinstance(value, tuple) else value for name, value in case.attrs.items()},
            precision=case.arithmetic(Allowance(self.request.precision)).precision,
            language=self.kernel.language,
            labels=self.request.labels,
            seed=self.seed,
            created_at=datetime.now(UTC),
        )


def new_job_id() -> str:
    return uuid.uuid4().hex


def admit(
    request: VerifyRequest, settings: Settings, runner: Runner | None = None, uploaded: Uploaded | None = None
) -> Admission:
    """Raises `SpecError` for a request that is invalid, too large, or that no worker can serve."""
    admission = _admitted(
        request, settings, runner, uploaded, partial(device_choice.for_launch, request), launches=True
    )
    kernel = baseline_kernel(request)
    return replace(admission, baseline=_baseline(admission, kernel, settings)) if kernel else admission


def _baseline(admission: Admission, kernel: Kernel, settings: Settings) -> Admission | None:
    """None if the reference can't run on the kernel's device, as with OpenCL."""
    request, device = timed_alone(admission.request, kernel), admission.devices[0]
    with about_baseline():
        kernel = kernel if kernel.is_submitted else _bundled(request, admission.case)
        backend = backend_for(kernel.language, settings)
        if device not in backend.devices() and not admission.request.baseline:
            return None
        devices = devices_for(backend, device.name, settings)
        _check_launch_fields(kernel, backend, admission.case)
    return replace(admission, request=request, kernel=kernel, backend=backend, devices=devices)


def admit_build(
    request: BuildRequest, settings: Settings, runner: Runner | None = None, uploaded: Uploaded | None = None
) -> Admission:
    return _admitted(request, settings, runner, uploaded, partial(device_choice.for_build, request), launches=False)


def _admitted(
    request: Request,
    settings: Settings,
    runner: Runner | None,
    uploaded: Uploaded | None,
    devices: Callable[[Backend, Settings], Sequence[Device]],
    *,
    launches: bool,
) -> Admission:
    load_plugins(settings.plugins)
    case = _declared(request, settings, uploaded)
    if request.kernel and request.kernel.id:
        request = request.model_copy(update={"kernel": kept_kernels.resolved(request.kernel, settings)})
    kernel = request.kernel if request.kernel and request.kernel.is_submitted else _bundled(request, case)
    backend = backend_for(kernel.language, settings)
    chosen, seed = devices(backend, settings), seed_of(request)
    if isinstance(case, OwnCase) and request.reference and runner:
        if is_pytorch(request):
            case, uploaded = described(case, request, runner, uploaded, chosen[0])
        case = case.surveyed(runner)
    _check_size(case, settings.max_tensor_bytes)
    _check_reference(case, request, settings.max_tensor_bytes)
    if uploaded and _knows_outputs(case):
        uploaded = uploaded.named_for(case)
        uploaded.check_expected(case)
    _check_launch_fields(kernel, backend, case)
    limit, uploads = settings.max_tensor_bytes, settings.uploads_dir
    return Admission(request, case, kernel, backend, chosen, seed, uploaded, launches, limit, uploads)


def _declared(request: Request, settings: Settings, uploaded: Uploaded | None) -> Case:
    case = case_of(request)
    _check_size(case, settings.max_tensor_bytes)
    if is_pytorch(request) and "torch" not in installed(settings):
        raise SpecError("reference.language", f"PyTorch is not installed here: {TO_BUILD['torch']}")
    if uploaded:
        uploaded.check_inputs(
            case, special_values=tries_special_values(request), has_reference=bool(request.op or request.reference)
        )
        case = case.with_given(uploaded.inputs)
    else:
        stored_files(request, settings)
    if isinstance(case, OwnCase) and not request.reference:
        return _judged_by_upload(case, request, settings, uploaded)
    return case


def _knows_outputs(case: Case) -> bool:
    return not isinstance(case, OwnCase) or case.survey is not None


def _judged_by_upload(case: OwnCase, request: Request, settings: Settings, uploaded: Uploaded | None) -> Case:
    if not request.tolerance:
        raise SpecError("tolerance", "is required, since with no op and no reference no bound can be derived")
    for name in ("dynamic", "benchmark", "tune"):
        if getattr(request, name):
            raise SpecError(name, "needs other inputs than the uploaded ones, and so an op or a reference")
    if not uploaded:
        return case
    if len(uploaded.expected) > MOST_TENSORS:
        raise SpecError("expected", f"holds {len(uploaded.expected):,} tensors, and the limit is {MOST_TENSORS}")
    elements = sum(each.size for each in (*uploaded.inputs.values(), *uploaded.expected.values()))
    if elements > (most := settings.max_tensor_bytes // UNCUT_BYTES_PER_ELEMENT):
        raise SpecError(
            "expected", f"with no op or reference, the tensors may hold {most:,} elements, got {elements:,}"
        )
    outputs = {name: each.dtype.name for name, each in uploaded.expected.items()}
    shapes = {name: each.shape for name, each in uploaded.expected.items()}
    return case.with_outputs(Survey(outputs=outputs, shapes=shapes, steps=frozenset({Step.ROUNDING})))


def _bundled(request: Request, case: Case) -> Kernel:
    if not request.op:
        raise SpecError("kernel", "is required, with its source, since only an op can have a bundled one")
    asked = request.kernel
    language = asked.language if asked else _BUNDLED_FOR.get((request.device or "").partition(":")[0], "c")
    if language not in kernels.languages(case.op.name):
        raise SpecError("kernel", f"is required, since {case.op.name} has no bundled kernel in {language}")
    kernel = kernels.bundled(case, language)
    return kernel.changed_by(asked) if asked else kernel


def _check_launch_fields(kernel: Kernel, backend: Backend, case: Case) -> None:
    for name in LAUNCH_FIELDS:
        # The default, spelled out, is no mistake.
        spelled_out = name == "args" and kernel.args == signature.default_args(case, dynamic=False)
        if getattr(kernel, name) and name not in backend.launch_fields and not spelled_out:
            raise SpecError(f"kernel.{name}", f"means nothing for a {kernel.language} kernel; leave it out")


def _reference_bytes(case: Case, request: Request) -> int:
    in_parts = parts.applies(case, transforms="transforms" in request.allow)
    return reference_bytes(case.layout, case.inputs, in_parts=in_parts) if _knows_outputs(case) else 0


def _shape_field(case: Case) -> str:
    return "shape" if len(case.op.sized_inputs) == 1 else "shapes"


def _check_reference(case: Case, request: Request, most: int) -> None:
    if (needed := _reference_bytes(case, request)) > most:
        problem = f"the reference needs about {needed:,} bytes at once, and the limit is {most:,}"
        raise SpecError(_shape_field(case), f"{'with these attrs, ' * bool(case.attrs)}{problem}")


def _check_size(case: Case, most: ByteSize) -> None:
    blamed = _shape_field(case)
    if case.nbytes > most:
        raise SpecError(blamed, f"the tensors take {case.nbytes:,} bytes, and the limit is {most:,}")
    if _knows_outputs(case) and not any(map(case.size, case.outputs)):
        raise SpecError(blamed, "the outputs would be empty, which leaves nothing to verify")
