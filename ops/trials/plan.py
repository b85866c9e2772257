"""Which trials a case needs."""

import enum
from functools import lru_cache
from typing import NamedTuple

from ops.bounds import Step
from ops.case import Case
from ops.dtypes import is_float, name_of
from ops.trials import infinities, peaks, planting, scores, unread
from ops.trials.planting import Planting, Sprinkling
from ops.trials.values import domains

_WIDE_DRAWS = 256  # a small tensor is drawn again until it has held about this many values
_MOST_WIDE_ROUNDS = 32
_WIDEST_VECTOR = 64
_SMALL_ELEMENTS = 1 << 20  # up to here, another trial costs little


class Kind(enum.StrEnum):
    TYPICAL = "typical"
    WIDE = "wide"
    SCALES = "scales"
    SPARSE = "sparse_integers"
    DENSE = "dense_integers"
    SCORES = "extreme_scores"
    PEAKS = "peaks"
    TINY = "tiny"
    SENTINELS = "only_sentinels"
    EDGES = "edge_values"
    SPECIAL = "special_values"
    INFINITIES = "infinities_together"
    UNREAD = "nan_where_unread"
    UNSEEN = "unseen"
    """Typical values that are new to each kernel, so that none can pass with answers that it has learnt by heart."""
    UPLOADED = "uploaded"
    """The caller's own tensors. Any that they leave out are drawn as typical ones."""

    @property
    def is_special(self) -> bool:
        """It holds NaN or Inf, and `special_values` turns it off."""
        return self in (Kind.SPECIAL, Kind.INFINITIES, Kind.UNREAD)

    @property
    def can_prove(self) -> bool:
        """Whether a pass may rest on it. In the others, most terms or results are zero, equal or not finite, or only
        a sample is judged."""
        return not self.is_special and self not in _PROVE_NOTHING


_PROVE_NOTHING = (Kind.SPARSE, Kind.EDGES, Kind.SCORES, Kind.SENTINELS, Kind.UNSEEN)
_WORTH_IT_WHEN_DEEP = (Kind.TYPICAL, Kind.WIDE, Kind.SCALES, Kind.SCORES, Kind.SENTINELS, Kind.EDGES, Kind.SPECIAL)


class Trial(NamedTuple):
    kind: Kind
    turn: int = 0
    tied: bool = False
    """Its values follow from the kernel too, and not from the task alone."""
    carries: "Trial | None" = None
    """A round of edge values that stand among its own, and so need no launch to themselves."""

    @property
    def is_special(self) -> bool:
        return self.kind.is_special or bool(self.carries and self.carries.is_special)

    @property
    def name(self) -> str:
        return f"{self.kind}_{self.turn + 1}" if self.turn else str(self.kind)


def plan(case: Case, *, special_values: bool = True) -> list[Trial]:
    """At least five trials, unless all inputs are given or no bound can decide them. Those with NaN and Inf come
    last, so that a failure there is about them alone."""
    return list(_plan(case, special_values))


@lru_cache(maxsize=8)
def _plan(case: Case, special_values: bool) -> list[Trial]:
    if all(each.given for each in case.op.inputs):
        return [Trial(Kind.TYPICAL)]
    largest = max(max(map(case.size, case.inputs)), 1)
    floats = [name_of(case.dtypes[name]) for name in case.inputs if is_float(case.dtypes[name])]
    last = Kind.SPECIAL if special_values and floats else Kind.EDGES
    scales = plantings(case, Kind.SCALES)
    edges = plantings(case, last)
    is_small = planting.work(case) <= _SMALL_ELEMENTS
    score_rounds = len(scores.rounds(case)) if is_small or Step.PRODUCT in case.steps else 0
    rounds = {
        Kind.TYPICAL: 1,
        Kind.WIDE: min(max(-(-_WIDE_DRAWS // largest), _shift_rounds(case) * is_small), _MOST_WIDE_ROUNDS),
        Kind.SCALES: max((each.rounds for name, each in scales.items() if case.size(name) == largest), default=1),
        Kind.SPARSE: 1,
        # After an exponential no sum is exact, so a large case can spare this one.
        Kind.DENSE: Step.SUM in case.steps and (is_small or not score_rounds),
        Kind.SCORES: score_rounds,
        Kind.PEAKS: peaks.rounds(case),
        # Devices may flush the other formats' subnormals.
        Kind.TINY: "float16" in floats,
        Kind.SENTINELS: max(len(each.also) for each in case.op.inputs if not each.given),
        last: max((_edge_rounds(each, case.size(name), largest) for name, each in edges.items()), default=1),
    }
    if Step.DEEP in case.steps:  # with no bound, exact sums and planted extremes show nothing
        rounds = {kind: min(count, 1) for kind, count in rounds.items() if kind in _WORTH_IT_WHEN_DEEP}
    elif last is Kind.SPECIAL:
        rounds[Kind.INFINITIES] = infinities.rounds(case) if is_small else 0
        rounds[Kind.UNREAD] = len(unread.rounds(case))
    return [Trial(kind, turn) for kind, count in rounds.items() for turn in range(count)]


def _shift_rounds(case: Case) -> int:
    """Until a small tensor of shift counts has held them all."""
    counts = [each.name for each in case.op.inputs if each.shifts and case.size(each.name)]
    return max((-(-domains(case)[name].every_value.size // case.size(name)) for name in counts), default=0)


def _edge_rounds(planted: Planting, size: int, largest: int) -> int:
    """A vector kernel has a loop of its own for the largest tensor's tail, so its last element takes every value."""
    has_tail = size == largest and size % _WIDEST_VECTOR != 0
    return max(planted.rounds, len(planted.ends) if has_tail and isinstance(planted, Sprinkling) else 1)


@lru_cache(maxsize=8)
def plantings(case: Case, kind: Kind) -> dict[str, Planting]:
    """What a kind of trial plants in each input."""
    names = [each.name for each in case.op.inputs if not each.scalar and not each.is_index and not each.given]
    if kind is Kind.SCALES:
        return {name: planting.scales(case, name) for name in names}
    if kind in (Kind.EDGES, Kind.SPECIAL):
        special = [each.name for each in case.op.inputs if is_float(case.dtypes[each.name]) and not each.finite]
        return {name: planting.edges(case, name, kind is Kind.SPECIAL and name in special) for name in names}
    return {}
