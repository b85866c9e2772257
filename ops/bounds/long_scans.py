"""Running sums along a row too long to evaluate whole. Each piece starts from what those before it add up to."""

import itertools

import numpy as np

from ops.bounds.accumulation import accumulated, simulated_sum, whole_numbers
from ops.bounds.arithmetic import Step, record
from ops.bounds.array import Bounded, numbered
from ops.bounds.long_rows import Index, Long, index_along
from ops.dtypes import Array, Tensor


def running_sums(terms: Tensor, axis: int, *, reverse: bool) -> Tensor:
    """`np.cumsum` of an input, from its end if `reverse`. A block that is this large is one row."""
    axis = axis % terms.ndim - terms.ndim
    order = index_along(axis, slice(None, None, -1 if reverse else 1))
    terms = terms[order]
    if not (isinstance(terms, Long) and terms.is_in_pieces and terms.shape[axis] == terms.size):
        return terms.cumsum(axis)[order]
    sums, length = _RunningSums(terms), terms.shape[axis]

    def piece(index: Index, _: object) -> Bounded:
        start, stop = index[1].start, index[1].stop
        return (sums.over(length - stop, length - start) if reverse else sums.over(start, stop))[order]

    return numbered(Long(piece, terms.shape, axis, waiting=1), ())


class _RunningSums:
    def __init__(self, terms: Long) -> None:
        self._terms, self._whole, totals = terms, terms.is_float, []
        for _, piece in terms.pieces():
            totals.append(summands(piece).sum(terms.axis, keepdims=True))
            self._whole = self._whole and whole_numbers(piece)
        self._before = list(itertools.accumulate(totals, initial=np.zeros_like(totals[0])))

    def over(self, start: int, stop: int) -> Bounded:
        record(Step.SUM)
        terms, axis, arithmetic = self._terms, self._terms.axis, self._terms.arithmetic
        number, skipped = divmod(start, terms.step)
        sums = summands(terms[index_along(axis, slice(start - skipped, stop))]).cumsum(axis)
        sums = sums[index_along(axis, slice(skipped, None))] + self._before[number]
        if not terms.is_float:
            return Bounded(sums[0], None, arithmetic)
        total, magnitude, carried = sums
        counts = np.broadcast_to(np.indices(total.shape, sparse=True)[axis] + start + 1, total.shape)
        if arithmetic.simulation:
            return simulated_sum(total, carried, counts, arithmetic.accumulator, arithmetic)
        return accumulated(total, magnitude, carried, terms.shape[axis], counts, self._whole, arithmetic)


def summands(terms: Bounded) -> Array:
    """Stacked: the values and, for floats, their sizes and their errors, or in a simulation their squares."""
    if not terms.is_float:
        return terms.value[None]
    third = np.square(terms.value) if terms.arithmetic.simulation else terms.margin
    return np.stack([terms.value, np.abs(terms.value), third])
