"""The checks that apply to a kernel and were not asked for. A pass lists them, and `thorough` turns them on."""

import contextlib
import itertools
import re
from collections.abc import Sequence
from dataclasses import replace

from app.planning.cases import tries_special_values
from app.planning.plan import Plan
from app.planning.told_sizes import ToldSizes
from app.planning.variations import Arrangement, arrangements, largest_size
from app.schemas.kernel import Supports
from kverify.results import Finding, FindingKind, Untried
from ops import Case, SpecError

SHAPES, STRIDES, SANITIZERS = "dynamic", "kernel.supports.strides", "sanitize"

_SIMULATED_AT_EDGES, _SIMULATED_AS_REQUESTED = 1 << 10, 1 << 16  # elements
# In C, CUDA and Python. An abort alone may be the heap's corruption.
_REFUSAL = re.compile(r"Assertion|ASSERT|NotImplementedError|contiguous|which nothing defines")


def untried(plan: Plan) -> list[Untried]:
    found = []
    if plan.request.special_values is None and not tries_special_values(plan.request):
        found.append(Untried(what="NaN and Inf among the inputs", field="special_values"))
    if supports := _supports_at_edges(plan):
        # `dynamic` alone would also change the sizes that the kernel is not told, and add to the default args.
        keeps_args = plan.kernel.args or plan.backend.takes_tensors
        field = SHAPES if supports == plan.kernel.supports and keeps_args else "thorough"
        found.append(Untried(what="other shapes, such as sizes of 1 and one past a power of two", field=field))
    layouts = _strided(plan)
    if not all(each.sparse for each in layouts):
        found.append(Untried(what="tensors that are not contiguous", field=STRIDES))
    if any(each.sparse for each in layouts):
        found.append(Untried(what="a stride so large that a 32-bit offset wraps", field=STRIDES))
    if names := _sanitizers(plan):
        found.append(Untried(what=f"a run under {' and '.join(names)}", field=SANITIZERS))
    return found


def widened(plan: Plan) -> Plan:
    """With all that `untried` would list, if the request is `thorough`."""
    if not plan.request.thorough or plan.added:
        return plan
    supports = _supports_at_edges(plan)
    applies = {SHAPES: supports, STRIDES: _strided(plan), SANITIZERS: _sanitizers(plan)}
    added = frozenset(name for name, found in applies.items() if found)
    request = plan.request.model_copy(update=dict.fromkeys(added - {STRIDES}, True))
    return replace(
        _claiming(plan, supports or plan.kernel.supports, strides=STRIDES in added), request=request, added=added
    )


def sanitized_cases(plan: Plan, edges: Sequence[Case]) -> list[Case]:
    """Oclgrind simulates each work-item. Unless it was asked for by name, it gets only the smallest edge shapes."""
    if not (SANITIZERS in plan.added and plan.program.device.api == "opencl"):
        return [plan.case, *edges]
    totals = itertools.accumulate(map(largest_size, edges))
    small = [case for case, total in zip(edges, totals, strict=True) if total <= _SIMULATED_AT_EDGES]
    return small if small and largest_size(plan.case) > _SIMULATED_AS_REQUESTED else [plan.case, *small]


def is_added(plan: Plan, case: Case, arrangement: Arrangement) -> bool:
    """Whether only `thorough` asks for such a launch."""
    return (SHAPES in plan.added and case is not plan.case) or (STRIDES in plan.added and bool(arrangement.strides))


def is_refusal(plan: Plan, case: Case, arrangement: Arrangement, finding: Finding) -> bool:
    """Whether the kernel has said, of a launch that nobody claimed it can do, that it can't."""
    stopped = finding.kind in (FindingKind.CRASH, FindingKind.BUILD_ERROR)
    return stopped and is_added(plan, case, arrangement) and bool(_REFUSAL.search(finding.message))


def with_shared_strides(plan: Plan, failed_in: Arrangement) -> Plan | None:
    """The other way to read `args`: a stride that is passed for one tensor stands for all of that shape."""
    if not (STRIDES in plan.added and failed_in.strides) or plan.shared_strides or plan.backend.takes_tensors:
        return None
    shapes, inplace = plan.case.shapes, plan.kernel.inplace
    told = {inplace.get(name, name) for name, _ in plan.strides_passed()}
    shared = {
        name: leader
        for name in shapes
        if name not in told and name not in inplace
        if (leader := next((each for each in shapes if each in told and shapes[each] == shapes[name]), None))
    }
    return replace(plan, shared_strides=shared) if shared else None


def _claiming(plan: Plan, supports: Supports, *, strides: bool) -> Plan:
    supports = supports.model_copy(update={"strides": supports.strides or strides})
    return replace(plan, kernel=plan.kernel.model_copy(update={"supports": supports}))


def _supports_at_edges(plan: Plan) -> Supports | None:
    """None if no size can change, or the request sees to that."""
    request = plan.request
    if not request.dynamic and (request.op or request.reference) and not plan.backend.compiles_for_shapes:
        with contextlib.suppress(SpecError):  # in a branch of an expression that is not taken
            sizes = ToldSizes(plan)
            return sizes.supports() if sizes.free else None
    return None


def _strided(plan: Plan) -> list[Arrangement]:
    if plan.kernel.supports.strides or not plan.strides_passed():
        return []
    claimed = _claiming(plan, plan.kernel.supports, strides=True)
    return [each for each in arrangements(claimed, plan.case) if each.strides]


def _sanitizers(plan: Plan) -> list[str]:
    if not (plan.request.sanitize or plan.kernel.library):
        with contextlib.suppress(SpecError):
            return list(plan.backend.sanitizers(plan.program.device))
    return []
