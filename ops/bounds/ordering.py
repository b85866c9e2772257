"""Quicker forms of NumPy's searches and sorts on plain arrays, with the same results."""

from typing import Any

import numpy as np

from ops.blocks import cuts
from ops.dtypes import Array, flat_doubles
from ops.jit import compiled

# NumPy spends longer on starting a row than on this many elements of it.
_SHORT_ROW = 32
_PLACES_AT_ONCE = 1 << 18


def stable_order(values: Array, axis: int = -1) -> Array:
    """A stable `argsort`, from NumPy's unstable sorts. Only those are vectorised."""
    rows = np.moveaxis(values, axis, -1)
    if rows.itemsize < 4:  # those may be slow, and bfloat16's misplaces NaN
        rows = rows.astype(np.float32)
    rises, order = _rises(np.sort(rows)), np.argsort(rows)
    del rows  # a long row's copy takes much memory
    if not rises.all():
        # Each run of equals is put in order by a sort of its number and the places together.
        bits, before = rises.shape[-1].bit_length(), np.zeros((*order.shape[:-1], 1), np.int64)
        for cut in cuts(rises.shape[-1], _PLACES_AT_ONCE):
            runs = before + rises[..., cut].cumsum(-1)
            order[..., 1:][..., cut] |= runs << bits
            before = runs[..., -1:]
        order.sort()
        order &= (1 << bits) - 1
    return np.moveaxis(order, -1, axis)


def _rises(ranked: Array) -> Array:
    """NaNs come last, as equals."""
    return np.asarray((ranked[..., 1:] != ranked[..., :-1]) & (ranked[..., :-1] == ranked[..., :-1]))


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
