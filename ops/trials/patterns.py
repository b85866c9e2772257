"""What is planted in rows of typical values. Each pattern rewrites a float64 matrix of rows in place."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ops.dtypes import Array
from ops.trials.values import Domain

Pattern = Callable[[Array, Domain], None]
Place = Callable[[int], Any]
"""An index into a row, from the row's length."""

_PEAK = 16.0  # above every typical value


def plain(rows: Array, domain: Domain) -> None:
    """Leaves the typical values as they are."""


def _affine(scale: float, offset: float = 0.0) -> Pattern:
    def pattern(rows: Array, domain: Domain) -> None:
        rows *= scale
        rows += offset

    return pattern


def _put(*placed: tuple[Place, float]) -> Pattern:
    def pattern(rows: Array, domain: Domain) -> None:
        for place, value in placed:
            rows[:, place(rows.shape[1])] = value

    return pattern


def _first(length: int) -> int:
    return 0


def _middle(length: int) -> int:
    return length * 3 // 7


def _last(length: int) -> int:
    return length - 1


def _everywhere(length: int) -> slice:
    return slice(None)


def _across_lanes(length: int) -> slice:
    """Two neighbours, of which the earlier lies in a vector's last lane and the later in its first."""
    boundary = min(64, 1 << max((length - 1).bit_length() - 1, 0))
    return slice(boundary - 1, boundary + 1)


def _one_sign(sign: int) -> Pattern:
    def pattern(rows: Array, domain: Domain) -> None:
        rows[...] = sign * (np.abs(rows) + 1)

    return pattern


def _equal(rows: Array, domain: Domain) -> None:
    rows[...] = rows[:, :1]


def _ramp(start: float, stop: float) -> Pattern:
    def pattern(rows: Array, domain: Domain) -> None:
        rows[...] = start + np.arange(rows.shape[1]) * ((stop - start) / rows.shape[1])

    return pattern


def _far(sign: int) -> Pattern:
    """Large values of one sign, with the greatest well clear of the rest."""

    def pattern(rows: Array, domain: Domain) -> None:
        rows[...] = sign * domain.large * (0.5 + np.minimum(np.abs(rows), 4) / 16)
        rows[:, _middle(rows.shape[1])] = sign * domain.large * (0.5 + sign * 0.375)

    return pattern


def _near_tie(lower: Place, higher: Place) -> Pattern:
    def pattern(rows: Array, domain: Domain) -> None:
        _put((lower, _PEAK), (higher, domain.above(_PEAK)))(rows, domain)

    return pattern


def _limit(end: int, *, of_integers_only: bool = False) -> Pattern:
    def pattern(rows: Array, domain: Domain) -> None:
        if not (of_integers_only and domain.is_float):
            rows[...] = domain.limits[end]

    return pattern


def _top_pair(lower: Place, higher: Place) -> Pattern:
    """Integers so large that a float can't tell them apart."""

    def pattern(rows: Array, domain: Domain) -> None:
        if not domain.is_float:
            _put((lower, domain.neighbours[0]), (higher, domain.neighbours[1]))(rows, domain)

    return pattern


def _neighbour(which: int) -> Pattern:
    def pattern(rows: Array, domain: Domain) -> None:
        rows[...] = domain.neighbours[which]

    return pattern


def _all(value: float) -> Pattern:
    return _put((_everywhere, value))


SCALES = (
    _affine(1e-3),
    _affine(1, 1000),
    _affine(150),
    _affine(1, -200),
    _put((_last, 40)),
    _put((_first, 40)),
    _far(-1),
    _far(1),
    _equal,
    _ramp(1, 9),
    _ramp(-1, -9),
    _one_sign(1),
    _affine(1, 30),
    _affine(10),
    # Masked with a finite value, as attention scores are. Few terms are left, so the sum's bound hides nothing.
    _put((lambda length: slice(8, None), -10_000)),
)

FINITE_ROW_EDGES = (
    _put((_first, _PEAK), (_last, _PEAK)),
    _put((_across_lanes, _PEAK)),
    _near_tie(_first, _last),
    _near_tie(_last, _middle),
    _top_pair(_first, _last),
    _put((_everywhere, 0.0), (lambda length: slice(0, None, 2), -0.0)),
    _limit(0, of_integers_only=True),
    _limit(1, of_integers_only=True),
)

SPECIAL_ROW_EDGES = (
    _put((lambda length: slice(0, length // 2), -np.inf)),
    _put((_first, np.nan)),
    _put((_last, np.nan)),
    _put((_middle, np.nan)),
    _put((_across_lanes, np.nan)),
    _put((_middle, np.inf)),
    _put((lambda length: slice(0, length - 1), -np.inf)),
    _put((lambda length: slice(length // 2 + 1, None), -np.inf)),
    _all(-np.inf),
    _put((_first, np.inf), (_last, -np.inf)),
)

FINITE_EDGES = (_all(0.0), _all(-0.0), _all(1), _all(-1), _limit(0), _limit(1))
ROUNDING_TIES = (_all(0.5), _all(-2.5))
NEIGHBOURS = (_neighbour(0), _neighbour(1))
SPECIAL_EDGES = (_all(np.nan), _all(-np.inf), _all(np.inf))
