"""Sparing the launches that would only give a tensor's first and last elements one more edge value."""

from dataclasses import replace

from ops.case import Case
from ops.layout import Free
from ops.trials.plan import Kind, Trial, plantings

# The other trials would miss what they hold at those places.
_CARRIERS = (Kind.SPARSE, Kind.UNSEEN)


def with_ends_carried(case: Case, planned: list[Trial]) -> list[Trial]:
    """Only for an elementwise op, where two edge values cost another trial no more than two elements."""
    if not all(isinstance(dim, Free) or dim == 1 for dims in case.layout.values() for dim in dims):
        return planned
    spare = [
        each
        for each in planned
        if each.kind in (Kind.EDGES, Kind.SPECIAL) and each.turn
        if all(planting.rounds <= each.turn for planting in plantings(case, each.kind).values())
    ]
    carried = dict(zip((each for each in planned if each.kind in _CARRIERS), spare, strict=False))
    return [replace(each, ends_of=carried.get(each)) for each in planned if each not in carried.values()]
