"""A checked request, ready to run."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from pydantic import ByteSize

from app import kernels
from app.backends.base import Backend, Define, Parameter, Program
from app.backends.devices import Device
from app.backends.registry import backend_for, devices_for
from app.planning import kept_kernels, signature, tuning
from app.planning.cases import case_of
from app.planning.entry import default_entry
from app.planning.expressions import evaluate, strides_named
from app.planning.seeds import seed_of
from app.planning.signature import Arg, Geometry, Scope, Strides
from app.planning.uploaded import Uploaded, stored_files
from app.schemas.request import BuildRequest, Kernel, VerifyRequest
from app.schemas.result import Result, Status
from app.settings import Settings
from ops import Case, SpecError, trials
from ops.bounds import Step
from ops.dtypes import name_of
from ops.errors import shown
from ops.own.case import MOST_TENSORS, UNCUT_BYTES_PER_ELEMENT, OwnCase, Runner, Survey
from ops.plugins import load_plugins
from ops.trials.plan import Kind, Trial


@dataclass(frozen=True)
class Plan:
    request: VerifyRequest
    """With a kernel id replaced by the kernel."""
    case: Case
    kernel: Kernel
    backend: Backend
    args: tuple[Arg, ...]
    program: Program
    seed: int
    devices: Sequence[Device]
    """Any one of them will do."""
    candidates: Sequence[tuple[dict[str, Define], "Plan"]] = ()
    """Under `tune`, each combination to try. The other fields are then those of the first."""
    uploaded: Uploaded | None = None

    def trials(self, case: Case, *, special_values: bool) -> list[Trial]:
        """The uploaded tensors come first. Others are generated wherever there is a reference to judge them by."""
        own = [Trial(Kind.UPLOADED)] if self.uploaded and case is self.case else []
        has_reference = self.request.op or self.request.reference
        return own + (trials.plan(case, special_values=special_values) if has_reference else [])

    def geometry(self, scope: Scope, case: Case) -> Geometry:
        return signature.geometry(scope, case, self.kernel, self.backend)

    def scope(self, case: Case, strides: Strides | None = None) -> Scope:
        return Scope(case, self.kernel, self.backend, strides)

    def check_claimed(self, case: Case, strides: Strides | None = None) -> None:
        """Raises `SpecError` unless this build of the kernel claims to handle a case."""
        scope, supports = self.scope(case, strides), self.kernel.supports
        signature.check_inplace(case, self.kernel.inplace)
        for arg in self.args:
            if arg.expression is not None:
                arg.scalar(scope)
        if not isinstance(self.request, BuildRequest):
            self.geometry(scope, case)
        for name, value in scope.defines().items():
            if repr(value) != repr(self.program.defines[name]):
                raise SpecError(f"kernel.defines.{name}", "was built in with another value")
        for text in supports.fixed:
            if _size(text, scope, "fixed") != _size(text, self.scope(self.case), "fixed"):
                raise SpecError("kernel.supports.fixed", f"{text} differs")
        for text, factor in supports.multiple_of.items():
            if (size := _size(text, scope, "multiple_of")) % factor:
                raise SpecError(
                    "kernel.supports.multiple_of", f"{text} is {size} here, which is no multiple of {factor}"
                )
        for text, most in supports.at_most.items():
            if (size := _size(text, scope, "at_most")) > most:
                raise SpecError("kernel.supports.at_most", f"{text} is {size} here, which is more than {most}")

    def queued_result(self) -> Result:
        case = self.case
        return Result(
            id=uuid.uuid4().hex,
            status=Status.QUEUED,
            summary=Status.QUEUED.value,
            op=case.op.name,
            shape=list(case.shapes[case.inputs[0]]),
            dtype=name_of(case.dtype),
            attrs={name: list(value) if isinstance(value, tuple) else value for name, value in case.attrs.items()},
            precision=case.arithmetic(self.request.precision).precision,
            language=self.kernel.language,
            labels=self.request.labels,
            seed=self.seed,
            created_at=datetime.now(UTC),
        )

    def strides_passed(self) -> set[tuple[str, int]]:
        scope = self.scope(self.case)
        return {pair for arg in self.args if arg.expression for pair in strides_named(arg.expression, scope)}


def _size(text: str, scope: Scope, claim: str) -> int:
    value = evaluate(text, scope, f"kernel.supports.{claim}")
    if not isinstance(value, int):
        raise SpecError(f"kernel.supports.{claim}", f"expected {shown(text)} to be a whole number, got {shown(value)}")
    return value


def make_plan(
    request: VerifyRequest, settings: Settings, runner: Runner | None = None, uploaded: Uploaded | None = None
) -> Plan:
    """Raises `SpecError` for a request that is invalid, too large, or that no worker can serve.

    Without a `runner`, the outputs of a request's own reference stay unknown. Such a plan can be queued, but not run.
    """
    load_plugins(settings.plugins)
    case = _case(request, settings, runner, uploaded)
    if uploaded and _knows_outputs(case):
        uploaded = uploaded.named_for(case)
        uploaded.check_expected(case)
    if request.kernel and request.kernel.id:
        request = request.model_copy(update={"kernel": kept_kernels.resolved(request.kernel, settings)})
    kernel = request.kernel if request.kernel and request.kernel.source else _bundled(request, case)
    backend = backend_for(kernel.language, settings)
    _check_launch_fields(kernel, backend, case)
    if isinstance(request, BuildRequest):
        devices = _build_target(request, backend, settings)
    else:
        devices = devices_for(backend, request.device, settings)
        if request.sanitize:
            backend.sanitizers(devices[0])
    seed = seed_of(request)
    if not _knows_outputs(case):
        tensors = tuple(Parameter(name, case.dtypes[name], is_tensor=True) for name in case.inputs)
        program = Program(
            kernel.language, kernel.source, "", tensors, kernel.defines, kernel.options, devices[0], 0, {}
        )
        backend.check(program)
        return Plan(request, case, kernel, backend, (), program, seed, devices)
    candidates = []
    for defines in tuning.combinations(request, case, kernel, backend, seed):
        tuned = kernel.with_defines(defines)
        alone = {"kernel": tuned, "seed": seed, "benchmark": True, "tune": {}, "restrictions": []}
        candidate = _planned(request.model_copy(update=alone), case, tuned, backend, devices, seed)
        candidates.append((defines, replace(candidate, uploaded=uploaded)))
    if candidates:
        return replace(candidates[0][1], request=request, candidates=candidates)
    return replace(_planned(request, case, kernel, backend, devices, seed), uploaded=uploaded)


def _case(request: VerifyRequest, settings: Settings, runner: Runner | None, uploaded: Uploaded | None) -> Case:
    case = case_of(request)
    _check_size(case, settings.max_tensor_bytes)
    if uploaded:
        uploaded.check_inputs(case, special_values=request.special_values)
    else:
        stored_files(request, settings)
    if isinstance(case, OwnCase):
        if not request.reference:
            case = _judged_by_upload(case, request, settings, uploaded)
        elif runner:
            case = case.surveyed(runner)
        _check_size(case, settings.max_tensor_bytes)
    return case


def _knows_outputs(case: Case) -> bool:
    return not isinstance(case, OwnCase) or case.survey is not None


def _judged_by_upload(case: OwnCase, request: VerifyRequest, settings: Settings, uploaded: Uploaded | None) -> Case:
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


def _bundled(request: VerifyRequest, case: Case) -> Kernel:
    if not request.op:
        raise SpecError("kernel", "is required, with its source, since only an op can have a bundled one")
    asked = request.kernel
    by_device = {"cuda": "cuda", "gpu": "cuda", "opencl": "opencl"}.get((request.device or "").partition(":")[0], "c")
    language = asked.language if asked else by_device
    if language not in kernels.languages(case.op.name):
        raise SpecError("kernel", f"is required, since {case.op.name} has no bundled kernel in {language}")
    kernel = kernels.bundled(case, language)
    return kernel.changed_by(asked) if asked else kernel


def _check_launch_fields(kernel: Kernel, backend: Backend, case: Case) -> None:
    for name in ("args", "grid", "block", "shared_bytes"):
        # The default, spelled out, is no mistake.
        spelled_out = name == "args" and kernel.args == signature.default_args(case, dynamic=False)
        if getattr(kernel, name) and name not in backend.launch_fields and not spelled_out:
            raise SpecError(f"kernel.{name}", f"means nothing for a {kernel.language} kernel; leave it out")


def _build_target(request: BuildRequest, backend: Backend, settings: Settings) -> Sequence[Device]:
    if request.tune:
        raise SpecError("tune", "needs launches; a build takes one value of each define, in kernel.defines")
    offline = backend.offline_device(request.arch)
    if request.arch and not offline:
        raise SpecError("arch", f"means nothing for a {backend.language} kernel; leave it out")
    if offline and (request.arch or not request.device or offline.answers_to(request.device)):
        return [offline]
    return devices_for(backend, request.device, settings)


def _planned(
    request: VerifyRequest, case: Case, kernel: Kernel, backend: Backend, devices: Sequence[Device], seed: int
) -> Plan:
    signature.check_inplace(case, kernel.inplace)
    shaped = backend.compiles_for_shapes
    default = signature.default_args(case, dynamic=request.dynamic and not shaped)
    args = signature.parse_args(default if kernel.args is None else kernel.args, case, kernel.inplace)
    program = Program(
        kernel.language,
        kernel.source,
        kernel.entry or default_entry(request, kernel, case.op.name),
        tuple(arg.parameter for arg in args),
        Scope(case, kernel, backend).defines(),
        kernel.options,
        devices[0],
        kernel.supports.alignment,
        signature.problem(case, kernel, dynamic=request.dynamic) if shaped else {},
    )
    backend.check(program)
    plan = Plan(request, case, kernel, backend, args, program, seed, devices)
    plan.check_claimed(case)
    if kernel.supports.strides and not plan.strides_passed():
        raise SpecError("kernel.supports.strides", 'needs strides among kernel.args, such as "int64:x.strides[0]"')
    if kernel.supports.empty and not request.dynamic:
        raise SpecError("kernel.supports.empty", 'needs "dynamic": true, since it is tested at other shapes')
    return plan


def _check_size(case: Case, most: ByteSize) -> None:
    field = "shape" if len(case.op.sized_inputs) == 1 else "shapes"
    if case.nbytes > most:
        raise SpecError(field, f"the tensors take {case.nbytes:,} bytes, and the limit is {most:,}")
    if _knows_outputs(case) and not any(map(case.size, case.outputs)):
        raise SpecError(field, "the outputs would be empty, which leaves nothing to verify")
