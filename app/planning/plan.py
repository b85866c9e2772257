"""A checked request, ready to run."""

import hashlib
import json
import re
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic import ByteSize

from app import kernels
from app.backends.base import Backend, Program
from app.backends.registry import backend_for
from app.planning import signature
from app.planning.expressions import evaluate, strides_named
from app.planning.signature import Arg, Scope, Strides
from app.schemas.request import Kernel, VerifyRequest
from app.schemas.result import Result, Status
from app.settings import Settings
from ops import Case, SpecError
from ops.errors import shown

DEVICE = "cpu"

# These don't change what is verified, so they don't change the inputs either. Nor do the ways to loosen a verdict,
# so that a suggested `precision` meets the same inputs again.
_NOT_IN_SEED = {"labels", "timeout_s", "device", "sanitize", "precision", "tolerance", "special_values"}


@dataclass(frozen=True)
class Plan:
    request: VerifyRequest
    case: Case
    kernel: Kernel
    backend: Backend
    args: tuple[Arg, ...]
    program: Program
    seed: int

    def scope(self, case: Case, strides: Strides | None = None) -> Scope:
        return Scope(case, self.kernel, self.backend, strides)

    def check_claimed(self, case: Case, strides: Strides | None = None) -> None:
        """Raises `SpecError` unless this build of the kernel claims to handle a case."""
        scope, supports = self.scope(case, strides), self.kernel.supports
        signature.check_inplace(case, self.kernel.inplace)
        for arg in self.args:
            if arg.expression is not None:
                arg.scalar(scope)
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
            dtype=case.dtype.name,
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


def make_plan(request: VerifyRequest, settings: Settings) -> Plan:
    """Raises `SpecError` for a request that is invalid, too large, or that no worker can serve."""
    case = Case.of(
        request.op, request.shape, request.dtype, shapes=request.shapes, dtypes=request.dtypes, attrs=request.attrs
    )
    _check_size(case, settings.max_tensor_bytes)
    if request.device not in (None, DEVICE):
        raise SpecError("device", f'no worker has {shown(request.device)}; there is only "{DEVICE}"')
    if request.kernel is None and not kernels.is_bundled(case.op.name):
        raise SpecError("kernel", f"is required, since {case.op.name} has no bundled kernel")

    kernel = request.kernel or kernels.bundled(case)
    backend = backend_for(kernel.language, settings)
    signature.check_inplace(case, kernel.inplace)
    texts = signature.default_args(case, dynamic=request.dynamic) if kernel.args is None else kernel.args
    args = signature.parse_args(texts, case, kernel.inplace)
    program = Program(
        kernel.language,
        kernel.source,
        kernel.entry or _default_entry(case.op.name, kernel.source),
        tuple(arg.parameter for arg in args),
        Scope(case, kernel, backend).defines(),
        kernel.options,
    )
    backend.check(program)
    plan = Plan(request, case, kernel, backend, args, program, _seed(request))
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
    if not any(map(case.size, case.outputs)):
        raise SpecError(field, "the outputs would be empty, which leaves nothing to verify")


def _default_entry(op: str, source: str) -> str:
    return op if re.search(rf"\bvoid\s+{op}\s*\(", source) else "kernel"


def _seed(request: VerifyRequest) -> int:
    if request.seed is not None:
        return request.seed
    spec = request.model_dump(exclude=_NOT_IN_SEED, exclude_defaults=True)
    if request.kernel:
        # Line ends and a byte order mark don't make it another kernel.
        spec["kernel"]["source"] = request.kernel.source.removeprefix("\ufeff").split()
    spec["attrs"] = json.dumps(spec.get("attrs", {}), sort_keys=True).lower()
    # 48 bits, so that JavaScript reads it exactly.
    return int.from_bytes(hashlib.sha256(json.dumps(spec, sort_keys=True).encode()).digest()[:6], "big")
