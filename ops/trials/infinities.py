"""Two inputs that are -Inf together, as an empty state and a masked block are. Their difference is NaN."""

import itertools
from collections.abc import Mapping

import numpy as np

from ops.bounds import Step
from ops.case import Case
from ops.dtypes import Array, is_float
from ops.trials.planting import Rows
from ops.trials.values import domains

_MOST_ROUNDS = 6


def _pairs(case: Case) -> list[tuple[str, str]]:
    """Those with the same first axis. Elementwise inputs that line up meet in the special values already."""
    if Step.EXPONENTIAL not in case.steps:
        return []
    shapes = {
        each.name: case.shapes[each.name]
        for each in case.op.inputs
        if is_float(case.dtypes[each.name]) and not (each.finite or each.scalar or each.positive or each.given)
        if each.low == -np.inf and case.size(each.name) and case.shapes[each.name]
    }
    return [
        (first, second)
        for first, second in itertools.combinations(shapes, 2)
        if shapes[first][0] == shapes[second][0]
        if case.layout[first] != case.layout[second] or Rows.along(case, first)
    ]


def _places(case: Case) -> list[tuple[tuple[str, str], int, int]]:
    """Each pair with its round, and its index along the first axis."""
    return [(pair, *divmod(slot, _room(case, pair[0]))) for slot, pair in enumerate(_pairs(case))]


def _room(case: Case, name: str) -> int:
    """Where the op combines the elements along the first axis, one pair would spoil the next."""
    rows = Rows.along(case, name)
    return 1 if rows and rows.outer == 1 else case.shapes[name][0]


def rounds(case: Case) -> int:
    return min(max((turn + 1 for _, turn, _ in _places(case)), default=0), _MOST_ROUNDS)


def plant(case: Case, inputs: Mapping[str, Array], turn: int) -> None:
    for pair, its_turn, index in _places(case):
        for name in pair if its_turn == turn else ():
            inputs[name][index] = domains(case)[name].admit(np.array([-np.inf]))[0]
