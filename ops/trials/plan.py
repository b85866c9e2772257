"""Which trials a case needs."""

import enum
from dataclasses import dataclass
from functools import lru_cache

from ops.bounds import Step
from ops.case import Case
from ops.dtypes import is_float, name_of
from ops.trials import peaks, planting
from ops.trials.planting import Planting, Sprinkling

_WIDE_DRAWS = 256  # a small tensor is drawn again until it has held about this many values
_MOST_WIDE_ROUNDS = 32
_WIDEST_VECTOR = 64


class Kind(enum.StrEnum):
    TYPICAL = "typical"
    WIDE = "wide"
    SCALES = "scales"
    SPARSE = "sparse_integers"
    DENSE = "dense_integers"
    PEAKS = "peaks"
    TINY = "tiny"
    EDGES = "edge_values"
    SPECIAL = "special_values"
    UPLOADED = "uploaded"
    """The caller's own tensors. Any that they leave out are drawn as typical ones."""


@dataclass(frozen=True)
class Trial:
    kind: Kind
    turn: int = 0

    @property
    def name(self) -> str:
        return f"{self.kind}_{self.turn + 1}" if self.turn else str(self.kind)


def plan(case: Case, *, special_values: bool = True) -> list[Trial]:
    """At least five trials. Those with NaN and Inf come last, so that a failure there is about them alone."""
    largest = max(max(map(case.size, case.inputs)), 1)
    floats = [name_of(case.dtypes[name]) for name in case.inputs if is_float(case.dtypes[name])]
    last = Kind.SPECIAL if special_values and floats else Kind.EDGES
    scales = plantings(case, Kind.SCALES)
    edges = plantings(case, last)
    rounds = {
        Kind.TYPICAL: 1,
        Kind.WIDE: min(-(-_WIDE_DRAWS // largest), _MOST_WIDE_ROUNDS),
        Kind.SCALES: max((each.rounds for name, each in scales.items() if case.size(name) == largest), default=1),
        Kind.SPARSE: 1,
        Kind.DENSE: Step.SUM in case.steps,
        Kind.PEAKS: peaks.rounds(case),
        # Devices may flush the other formats' subnormals.
        Kind.TINY: "float16" in floats,
        last: max((_edge_rounds(each, case.size(name), largest) for name, each in edges.items()), default=1),
    }
    return [Trial(kind, turn) for kind, count in rounds.items() for turn in range(count)]


def _edge_rounds(planted: Planting, size: int, largest: int) -> int:
    """A vector kernel has a loop of its own for the largest tensor's tail, so its last element takes every value."""
    has_tail = size == largest and size % _WIDEST_VECTOR != 0
    return max(planted.rounds, len(planted.ends) if has_tail and isinstance(planted, Sprinkling) else 1)


@lru_cache(maxsize=8)
def plantings(case: Case, kind: Kind) -> dict[str, Planting]:
    """What a kind of trial plants in each input."""
    names = [each.name for each in case.op.inputs if not each.scalar and each.below is None]
    if kind is Kind.SCALES:
        return {name: planting.scales(case, name) for name in names}
    if kind in (Kind.EDGES, Kind.SPECIAL):
        special = [each.name for each in case.op.inputs if is_float(case.dtypes[each.name]) and not each.finite]
        return {name: planting.edges(case, name, kind is Kind.SPECIAL and name in special) for name in names}
    return {}
