"""Sparing the launches that would only give a tensor's ends more edge values."""

from ops.case import Case
from ops.layout import Free
from ops.trials.plan import Kind, Trial, plantings
from ops.trials.planting import Sprinkling

# The other trials would miss what they hold at those places.
_CARRIERS = (Kind.SPARSE, Kind.UNSEEN)


def with_rounds_carried(case: Case, planned: list[Trial]) -> list[Trial]:
    """Only where a few edge values cost another trial little: in an elementwise op. A check may refuse all of it."""
    if case.checked or not all(isinstance(dim, Free) or dim == 1 for dims in case.layout.values() for dim in dims):
        return planned
    spare = [each for each in planned if _adds_only_ends(case, each)]
    carried = dict(zip((each for each in planned if each.kind in _CARRIERS), spare, strict=False))
    plain = [each for each in planned if each not in (*carried, *carried.values())]
    # Last, so that a kernel which mishandles NaN everywhere fails in the trial that is named for that.
    return plain + [carrier._replace(carries=spared) for carrier, spared in carried.items()]


def _adds_only_ends(case: Case, trial: Trial) -> bool:
    if trial.kind not in (Kind.EDGES, Kind.SPECIAL) or not trial.turn:
        return False
    planted = plantings(case, trial.kind).values()
    has_room = any(isinstance(each, Sprinkling) and each.is_thin for each in planted)
    return has_room and all(each.rounds <= trial.turn for each in planted)
