"""Rows in which one element decides the result, at a place that moves from row to row.

A maximum that skips an element is right unless the peak stands just there.
"""

from functools import lru_cache

import numpy as np

from ops.bounds import Step
from ops.case import Case
from ops.dtypes import Array, bits
from ops.trials.planting import Rows
from ops.trials.values import Domain

_PEAK = 40.0
_OVERFLOWING_PEAK = 1024.0  # exp overflows at 89 in float32, and at 710 in float64
_MOST_ROUNDS = 48
_ELEMENTS_IN_ALL_ROUNDS = 1 << 22
_LEAST_PLACES = 8
_MOST_ROWS = 1 << 16
_STEP = 2_654_435_761  # a prime, so that its multiples visit every place of a row, well spread


@lru_cache(maxsize=64)
def likely_places(length: int) -> tuple[int, ...]:
    """Where loops begin and end: next to a row's ends, around each tile's remainder, and at powers of two."""
    tiles = [1 << power for power in range(2, length.bit_length())]
    seams = [*(length - length % tile for tile in tiles[:9]), length // 2, *tiles]
    places = [0, length - 1, 1, length - 2, *(seam + step for seam in seams for step in (0, -1))]
    return tuple(dict.fromkeys(place for place in places if 0 <= place < length))


def rounds(case: Case) -> int:
    """A selection tries every place, as far as the work allows. A sum shows lost terms elsewhere too, so fewer do."""
    if Step.PRODUCT in case.steps:
        return 0
    needed = [0]
    for declared in case.op.inputs:
        rows = Rows.along(case, declared.name)
        if rows and rows.count and rows.length > 1 and not (declared.is_index or declared.given or declared.scalar):
            places = len(likely_places(rows.length)) + (0 if Step.SUM in case.steps else rows.length)
            afforded = max(_ELEMENTS_IN_ALL_ROUNDS // case.size(declared.name), -(-_LEAST_PLACES // rows.count))
            kinds = 2 if case.dtypes[declared.name].kind == "b" else 1
            needed.append(min(-(-places * kinds // rows.count), afforded, _MOST_ROUNDS))
    return max(needed)


def plant(case: Case, tensor: Array, rows: Rows, domain: Domain, turn: int) -> None:
    """One highest and one lowest element in each row. Rows of bools hold one true, or one false, in turn."""
    view = rows.of(tensor)
    row = np.arange(min(rows.count, _MOST_ROWS))
    outer, inner = np.divmod(row, rows.inner)
    slot = turn * row.size + row
    if tensor.dtype.kind == "b":
        if domain.ends != (0, 1):
            return
        view[outer, :, inner] = (slot % 2 == 1)[:, None]
        view[outer, _place(slot // 2, rows.length), inner] = slot % 2 == 0
        return
    if any(case.dtypes[name].kind == "b" and Rows.along(case, name) for name in case.inputs):
        # Each peak is the only element that a mask lets through, and then the only one that it hides.
        slot = slot // 2
    peak = _OVERFLOWING_PEAK if Step.EXPONENTIAL in case.steps else _PEAK
    low, high, floor = domain.admit(np.array([-peak, peak, 0]))
    if tensor.dtype.kind == "u":
        np.maximum(view, domain.admit(np.ones(1)), out=view)
        low = floor
    # The neighbouring slot's place, so that both kinds of peak visit the same places.
    for value, place in ((low, _place(slot ^ 1, rows.length)), (high, _place(slot, rows.length))):
        bits(view)[outer, place, inner] = bits(np.asarray(value))


def _place(slot: Array, length: int) -> Array:
    likely = np.array(likely_places(length))
    return np.where(slot < likely.size, likely[np.minimum(slot, likely.size - 1)], slot * _STEP % length)
