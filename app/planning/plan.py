"""An admitted request, ready to build and run."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from app.backends.base import Define, Parameter, Program, Specialisation
from app.planning import libraries, signature, tuning
from app.planning.admission import Admission
from app.planning.arguments import Arg, parse_args
from app.planning.baseline import about_baseline
from app.planning.calling import how_to_call
from app.planning.entry import entry_of
from app.planning.expressions import evaluate, strides_named
from app.planning.signature import Geometry, Scope, Strides
from app.schemas.kernel import Kernel
from app.schemas.project_files import both_file_and_folder
from ops import Case, SpecError, trials
from ops.bounds import Allowance
from ops.errors import shown, unknown
from ops.judging import Criterion, Tolerance
from ops.layout import Shape
from ops.trials import carrying, unseen
from ops.trials.plan import Kind, Trial

_TUNING_AHEAD_S = 0.5


@dataclass(frozen=True)
class Plan(Admission):
    args: tuple[Arg, ...]
    program: Program
    candidates: Sequence[tuple[dict[str, Define], "Plan"]] = ()
    """Under `tune`, each combination to try. The other fields are then those of the first."""
    added: frozenset[str] = frozenset()
    """The fields that only `thorough` has turned on."""
    shared_strides: Mapping[str, str] = field(default_factory=dict)
    """Tensors that are laid out like another."""

    def trials(self, case: Case, *, special_values: bool) -> list[Trial]:
        """The uploaded tensors come first. Others are generated wherever there is a reference to judge them by."""
        samples = 1 + len(self.uploaded.others) if self.uploaded and case is self.case else 0
        own = [Trial(Kind.UPLOADED, turn) for turn in range(samples)]
        has_reference = self.request.op or self.request.reference
        planned = trials.plan(case, special_values=special_values) if has_reference else []
        if case is not self.case:
            return unseen.with_typical_tied(planned)
        return own + carrying.with_rounds_carried(case, unseen.added(planned))

    def criterion(self, case: Case | None = None, **changed: JsonValue) -> Criterion:
        """What the request holds the kernel to, or would with these fields changed."""
        request = self.request.model_copy(update=changed) if changed else self.request
        tolerance = Tolerance(request.tolerance.rtol, request.tolerance.atol) if request.tolerance else None
        fast_math = "fast_math" in request.allow or self.backend.has_fast_math(self.program)
        allowance = Allowance(request.precision, request.strict, fast_math)
        return Criterion.of(case or self.case, allowance, tolerance, transforms="transforms" in request.allow)

    def geometry(self, scope: Scope, case: Case) -> Geometry:
        return signature.geometry(scope, case, self.kernel, self.backend)

    def scope(self, case: Case, strides: Strides | None = None) -> Scope:
        return self._own_scope if case is self.case and not strides else Scope(case, self.kernel, self.backend, strides)

    @cached_property
    def _own_scope(self) -> Scope:
        return Scope(self.case, self.kernel, self.backend)

    def scratch(self, scope: Scope) -> list[tuple[Arg, Shape]]:
        return [(arg, arg.shape(scope)) for arg in self.args if arg.room is not None]

    def _scratch_bytes(self, scope: Scope) -> int:
        return sum(math.prod(shape) * arg.parameter.dtype.itemsize for arg, shape in self.scratch(scope))

    @property
    def memory_bytes(self) -> int:
        has_scratch = any(arg.room is not None for arg in self.args)
        return super().memory_bytes + (self._scratch_bytes(self.scope(self.case)) if has_scratch else 0)

    def check_claimed(self, case: Case, strides: Strides | None = None) -> None:
        """Raises `SpecError` unless this build of the kernel claims to handle a case."""
        scope, supports = self.scope(case, strides), self.kernel.supports
        self.check_affordable(case)
        signature.check_inplace(case, self.kernel.inplace)
        for arg in self.args:
            if arg.expression is not None:
                arg.scalar(scope)
        if (scratch := self._scratch_bytes(scope)) and (total := case.nbytes + scratch) > self.memory_limit:
            problem = f"with the scratch, the tensors take {total:,} bytes, and the limit is {self.memory_limit:,}"
            raise SpecError("kernel.args", problem)
        if self.kernel.returns and self.backend.returns_one_element and case.size(self.kernel.returns) != 1:
            problem = f"expected an output of one element, got one of {list(case.shapes[self.kernel.returns])}"
            raise SpecError("kernel.returns", problem)
        if self.launches:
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

    def specialisation(self, case: Case) -> Specialisation:
        """Of a case's launches with contiguous and aligned tensors."""
        scope = self.scope(case)
        values = (0 if arg.expression is None else arg.scalar(scope) for arg in self.args)
        return self.backend.specialisation(self.program.parameters, values)

    def strides_passed(self) -> set[tuple[str, int]]:
        if self.backend.takes_tensors:
            given = [name for name in self.case.inputs if name not in self.program.problem["shapes"]]
            return {(name, axis) for name in given for axis in range(len(self.case.shapes[name]))}
        scope = self.scope(self.case)
        return {pair for arg in self.args if arg.expression for pair in strides_named(arg.expression, scope)}


def _size(text: str, scope: Scope, claim: str) -> int:
    value = evaluate(text, scope, f"kernel.supports.{claim}")
    if not isinstance(value, int):
        raise SpecError(f"kernel.supports.{claim}", f"expected {shown(text)} to be a whole number, got {shown(value)}")
    return value


def make_plan(admission: Admission) -> Plan:
    """For an admission that knows its outputs. Raises `SpecError` if the kernel's fields don't fit the case."""
    found = dict(_candidates(admission, math.inf))
    candidates = [found[number] for number in sorted(found)]  # in the order of the request's lists
    if not candidates:
        return _planned(admission)
    return replace(candidates[0][1], request=admission.request, candidates=candidates)


def _candidates(admission: Admission, deadline: float) -> Iterator[tuple[int, tuple[dict[str, Define], Plan]]]:
    request, kernel, seed = admission.request, admission.kernel, admission.seed
    timed = not admission.devices[0].is_virtual
    for number, defines in tuning.combinations(request, admission.case, kernel, admission.backend, seed, deadline):
        tuned = kernel.with_defines(defines)
        alone = {"kernel": tuned, "seed": seed, "benchmark": timed, "tune": {}, "restrictions": []}
        yield number, (defines, _planned(replace(admission, request=request.model_copy(update=alone), kernel=tuned)))


def tuning_deadline() -> float:
    """A search for combinations can take minutes. Past this `thread_time`, it is left to a worker."""
    return time.thread_time() + _TUNING_AHEAD_S


def check_ahead(admission: Admission, deadline: float | None = None) -> Program:
    """Raises the `SpecError` that planning would, as far as can be told yet. Gives what is known of the build."""
    if admission.baseline:
        with about_baseline():
            check_ahead(admission.baseline)
    if admission.knows_outputs:
        if found := dict(_candidates(admission, deadline or tuning_deadline())):
            return found[min(found)][1].program
        if not admission.request.tune:
            return _planned(admission).program
    case, kernel = admission.case, admission.kernel
    inputs = tuple(Parameter(name, case.dtypes[name], is_tensor=True) for name in case.inputs)
    known = Program(kernel.language, kernel.source, "", inputs, kernel.defines, kernel.options, admission.devices[0], 0)
    admission.backend.check(known)
    return known


def _source_path(kernel: Kernel, suffix: str) -> str:
    path = kernel.path or f"kernel.{suffix}"
    if path in kernel.files or both_file_and_folder([path, *kernel.files]):
        raise SpecError("kernel.path", f"the source would lie at {shown(path)}, which kernel.files takes; give another")
    if others := [each for each in kernel.optional_files if each not in kernel.files]:
        raise SpecError("kernel.optional_files", f"expected paths among kernel.files, got {shown(others[0])}")
    return path


def _prebuilt(admission: Admission) -> tuple[Path, ...]:
    if admission.kernel.library and admission.request.sanitize:
        raise SpecError("sanitize", "needs the kernel's source, since a prebuilt library can't be instrumented")
    if admission.kernel.library and not admission.launches:
        raise SpecError("kernel.library", "is built already; post it to /verify")
    return libraries.stored(admission.kernel, admission.uploads_dir)


def _problem(admission: Admission) -> dict[str, Any]:
    case, kernel, backend = admission.case, admission.kernel, admission.backend
    if backend.takes_tensors:
        return how_to_call(case, kernel)
    return signature.problem(case, kernel, dynamic=admission.request.dynamic) if backend.compiles_for_shapes else {}


def _planned(admission: Admission) -> Plan:
    request, case, kernel, backend = admission.request, admission.case, admission.kernel, admission.backend
    signature.check_inplace(case, kernel.inplace)
    for position, name in enumerate(kernel.overwrites):
        if name not in case.inputs:
            raise SpecError(f"kernel.overwrites[{position}]", unknown("input", name, case.inputs))
    shaped = backend.compiles_for_shapes
    default = signature.default_args(
        case, dynamic=request.dynamic and not (shaped or backend.takes_tensors), returned=kernel.returns
    )
    args, forms = parse_args(default if kernel.args is None else kernel.args, case, kernel, backend)
    prebuilt = _prebuilt(admission)
    program = Program(
        kernel.language,
        kernel.source,
        entry_of(request, kernel, case.op.name, prebuilt),
        tuple(arg.parameter for arg in args),
        Scope(case, kernel, backend).defines(),
        kernel.options,
        admission.devices[0],
        kernel.supports.alignment,
        _problem(admission),
        files=kernel.files,
        include=kernel.include,
        path=_source_path(kernel, backend.suffix),
        forms=forms,
        returns=bool(kernel.returns),
        init=kernel.init,
        optional_files=kernel.optional_files,
        libraries=prebuilt,
    )
    backend = backend.for_program(program, has_grid=bool(kernel.grid or kernel.block or kernel.shared_bytes))
    backend.check(program)
    if request.sanitize and backend is not admission.backend:
        backend.sanitizers(program.device)
    admission = admission if backend is admission.backend else replace(admission, backend=backend)
    plan = Plan(**vars(admission), args=args, program=program)
    plan.check_claimed(case)
    if kernel.supports.strides and not plan.strides_passed():
        raise SpecError("kernel.supports.strides", 'needs strides among kernel.args, such as "int64:x.strides[0]"')
    if kernel.supports.empty and not request.dynamic:
        raise SpecError("kernel.supports.empty", 'needs "dynamic": true, since it is tested at other shapes')
    specialisation = plan.specialisation(case)
    return replace(plan, program=replace(program, specialisation=specialisation)) if specialisation else plan
