"""Quicker forms of NumPy's searches and sorts on plain arrays, with the same results."""

from typing import Any

import numpy as np

from ops.dtypes import Array, flat_doubles
from ops.jit import compiled

# NumPy spends longer on starting a row than on this many elements of it.
_SHORT_ROW = 32


def stable_order(values: Array, axis: int = -1) -> Array:
    """A stable `argsort`, from NumPy's unstable sorts. Only those are vectorised."""
    rows = np.moveaxis(values, axis, -1)
    order, ranked = np.argsort(rows), np.sort(rows)
    rises = (ranked[..., 1:] != ranked[..., :-1]) & (ranked[..., :-1] == ranked[..., :-1])  # NaNs come last, as equals
    if not rises.all():
        # Each run of equals is put in order by a sort of its number and the places together.
        runs = np.cumulative_sum(rises, axis=-1, dtype=np.int64, include_initial=True) * rows.shape[-1]
        order = np.sort(order + runs) - runs
    return np.moveaxis(order, -1, axis)


def along(function: Any, values: Array, axis: Any, direction: float) -> Array:
    """`function(values, axis, keepdims=True)`, for `max` and `argmax`, or with a direction of -1 their opposites."""
    is_short = values.ndim > 1 and axis in (-1, values.ndim - 1) and 0 < values.shape[-1] <= _SHORT_ROW
    if not is_short or values.dtype != np.float64:
        return np.asarray(function(values, axis, keepdims=True))
    extremes, places = np.empty((*values.shape[:-1], 1)), np.empty((*values.shape[:-1], 1), np.int64)
    _search(flat_doubles(values), values.shape[-1], direction, extremes.ravel(), places.ravel())
    return places if function in (np.argmax, np.argmin) else extremes


@compiled
def _search(values: Array, length: int, direction: float, extremes: Array, places: Array) -> None:
    """The first of equals wins, and a NaN wins over any number."""
    for row in range(places.size):
        extremes[row], places[row] = values[np.uint64(row * length)], 0
    for place in range(1, length):
        for row in range(places.size):
            rival, best = values[np.uint64(row * length + place)], extremes[row]
            wins = (not direction * rival <= direction * best) & (best == best)
            # Masks, since a branch here would be a coin toss.
            bits = np.float64(best).view(np.int64)
            extremes[row] = np.int64(bits ^ (bits ^ np.float64(rival).view(np.int64)) & -wins).view(np.float64)
            places[row] = max(places[row], place * wins)
