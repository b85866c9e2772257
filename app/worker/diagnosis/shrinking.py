"""Finding the smallest shape at which a dynamic kernel fails."""

import time
from collections.abc import Callable, Iterable

from app.planning.plan import Plan
from app.planning.variations import edge_cases, sizes_of, smaller_cases
from app.worker.examination import Failure
from ops import Case

_BUDGET_S = 10


def shrink(plan: Plan, failure: Failure, failure_at: Callable[[Case], Failure | None]) -> Failure:
    """A failure at which no single size can be made smaller, or the smallest found in the time allowed."""
    deadline = time.monotonic() + _BUDGET_S
    passing: set[tuple[int, ...]] = set()

    def first_failure(candidates: Iterable[Case]) -> Failure | None:
        for candidate in candidates:
            if time.monotonic() > deadline:
                break
            if sizes_of(candidate) not in passing and (found := failure_at(candidate)):
                return found
            passing.add(sizes_of(candidate))
        return None

    if failure.setup.case is plan.case:
        # Starting from a small failing shape makes each later step cheap.
        failure = first_failure(each for each in edge_cases(plan) if each.nbytes < plan.case.nbytes) or failure
    axes = range(len(sizes_of(plan.case)))
    while smaller := first_failure(each for axis in axes for each in smaller_cases(plan, failure.setup.case, axis)):
        failure = smaller
    return failure
