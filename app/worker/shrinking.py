"""Finding the smallest shape at which a dynamic kernel fails."""

import time
from collections.abc import Callable, Iterable

from app.planning.plan import Plan
from app.planning.variations import edge_cases, sizes_of, smaller_cases
from ops import Case

_BUDGET_S = 10


def shrink(plan: Plan, case: Case, fails: Callable[[Case], bool]) -> Case:
    """A failing case in which no single size can be made smaller, or the smallest found in the time allowed."""
    deadline = time.monotonic() + _BUDGET_S
    passing: set[tuple[int, ...]] = set()

    def first_failing(candidates: Iterable[Case]) -> Case | None:
        for candidate in candidates:
            if time.monotonic() > deadline:
                break
            if sizes_of(candidate) not in passing and fails(candidate):
                return candidate
            passing.add(sizes_of(candidate))
        return None

    if case is plan.case:
        # Starting from a small failing shape makes each later step cheap.
        case = first_failing(each for each in edge_cases(plan) if each.nbytes < case.nbytes) or case
    axes = range(len(sizes_of(case)))
    while smaller := first_failing(each for axis in axes for each in smaller_cases(plan, case, axis)):
        case = smaller
    return case
