"""Inputs whose products reach the extremes of an exponential, as attention's scores and a classifier's logits do.

No single input shows these. One tensor plays the queries, and the others play keys, which are all close to one positive
level. A query of one sign then moves its whole row of scores, and one with a spike picks out a single key.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ops.bounds import Step
from ops.case import Case
from ops.dtypes import Array, is_float, widened
from ops.layout import Shape
from ops.trials.peaks import likely_places
from ops.trials.planting import Rows, work
from ops.trials.values import LEVEL, LEVEL_SPREAD, domains

# The bound widens with the scores, so each is only just past a threshold: where exp underflows or overflows in
# float16, float32 and float64, and the finite numbers that stand in for -Inf.
_SCORES = (-24, -128, 128, -16_384, -68_000, -48, -256, -1024, 1024)
_GAP, _FLOAT64_GAP = 160, 1024
_SHARED_GAP = 8
"""Enough for a few keys to outweigh all others, and so small that its rounding leaves each of them a share."""
_KEY_SPIKE = 32.0
_MOST_SPIKES = 12
_PLANTED_ELEMENTS = 1 << 16
_ELEMENTS_IN_ALL_ROUNDS = 1 << 20


@dataclass(frozen=True)
class Round:
    queries: str
    keys: tuple[str, ...]
    first_slot: int
    """Successive queries take the slots from here on: all spikes at once, each spike alone, and then the scores."""

    def plant(self, case: Case, inputs: Mapping[str, Array]) -> None:
        """The keys are already level."""
        depth = case.shapes[self.queries][-1]
        for name in self.keys:
            _spike_keys(inputs[name], depth, domains(case)[name].admit(np.array([LEVEL + _KEY_SPIKE]))[0])
        slot_count = _slots(depth)
        # From the end, since under a causal mask the last queries see the most keys.
        rows = inputs[self.queries].reshape(-1, depth)[::-1][: max(_PLANTED_ELEMENTS // depth, slot_count)]
        values, slots = widened(rows).copy(), (self.first_slot + np.arange(len(rows))) % slot_count - 1
        spiked, scored = (slots >= 0) & (slots < _spikes(depth)), slots >= _spikes(depth)
        # All are for scores that are scaled by 1 / sqrt(depth).
        gap = _FLOAT64_GAP if rows.dtype == np.float64 else _GAP
        values[spiked, slots[spiked]] = gap * math.sqrt(depth) / _KEY_SPIKE
        values[slots < 0] = (np.arange(depth) < _spikes(depth)) * _SHARED_GAP * math.sqrt(depth) / _KEY_SPIKE
        sizes = np.array(_SCORES)[slots[scored] - _spikes(depth), None] / (LEVEL * math.sqrt(depth))
        values[scored] = sizes * (1 + LEVEL_SPREAD * values[scored])
        domain = domains(case)[self.queries]
        rows[...] = domain.admit(np.clip(values, *domain.limits))


@lru_cache(maxsize=8)
def rounds(case: Case) -> tuple[Round, ...]:
    """The first input plays the queries. Where there is time, so does the smallest."""
    if not {Step.EXPONENTIAL, Step.SUM} <= case.steps:
        return ()
    names = [
        each.name
        for each in case.op.inputs
        if is_float(case.dtypes[each.name]) and not each.scalar and case.size(each.name) > 1
        if not (each.given or each.structure)
        if len(case.shapes[each.name]) > 1 or Rows.along(case, each.name)
    ]
    shapes = case.shapes
    leaders = [name for name in names if any(shapes[name][-1] in shapes[other] for other in names if other != name)]
    if not leaders:
        return ()
    found = [
        Round(leader, tuple(name for name in names if name != leader), slot)
        for leader in dict.fromkeys([leaders[0], min(leaders, key=case.size)])
        for slot in range(0, _slots(shapes[leader][-1]), math.prod(shapes[leader][:-1]))
    ]
    return tuple(found[: max(_ELEMENTS_IN_ALL_ROUNDS // work(case), 1)])


def _slots(depth: int) -> int:
    return 1 + _spikes(depth) + len(_SCORES)


def _spikes(depth: int) -> int:
    """Each takes a column, and half of the columns stay level."""
    return min(-(-depth // 2), _MOST_SPIKES)


def _spike_keys(keys: Array, depth: int, spike: Array) -> None:
    """The keys at the places where loops begin and end each stand out in a column of their own."""
    if keys.ndim < 2 or depth not in keys.shape:
        return
    columns, sequence = _axes(keys.shape, depth)
    view = np.moveaxis(keys, (sequence, columns), (0, 1))
    first, *others = likely_places(len(view))
    places = [*others[:1], first, *others[1:]][: _spikes(depth)]
    view[places, np.arange(len(places))] = spike


def _axes(shape: Shape, depth: int) -> tuple[int, int]:
    """The last axis that is as long as a query, and the longest of the others."""
    axes = range(len(shape))[::-1]
    columns = next(axis for axis in axes if shape[axis] == depth)
    return columns, max((axis for axis in axes if axis != columns), key=shape.__getitem__)
