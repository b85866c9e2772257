"""Scatters with too many rows or updates to evaluate whole. Each piece of the rows takes its updates in batches."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ops.blocks import cuts
from ops.bounds import long_rows
from ops.bounds.array import Bounded, numbered
from ops.bounds.long_rows import Long
from ops.bounds.long_scans import summands
from ops.bounds.stored import Stored
from ops.bounds.sums import scattered_sum
from ops.dtypes import Array, Tensor

Batches = Iterator[tuple[Tensor, Any]]
"""For each batch: its places, counted from the first of the rows, and an index that picks its updates."""


def by_rows(evaluate: Callable[[slice, Batches], Tensor], places: Tensor, shape: tuple[int, ...]) -> Tensor:
    """An output of this shape, from a function that gives some of its rows."""
    if not isinstance(places, Stored):
        return evaluate(slice(0, shape[0]), iter([(places, slice(None))]))
    return _Routes(places, shape).output(evaluate)


def scattered(into: Callable[[Tensor, Tensor, Tensor], object], start: Tensor, places: Tensor, updates: Tensor) -> Any:
    """A copy of `start` after `into(copy, places, updates)`, which is `np.add.at` or does not round."""

    def rows(cut: slice, batches: Batches) -> Tensor:
        out = start[cut].copy()
        for at, chosen in batches:
            into(out, at, updates[chosen])
        return out

    if into != np.add.at or not isinstance(places, Stored) or not start.is_float:
        return by_rows(rows, places, start.shape)
    routes = _Routes(places, start.shape)
    most = 1 + routes.most_for_a_row()
    return routes.output(lambda cut, batches: _added(start[cut], batches, updates, most))


def _added(start: Bounded, batches: Batches, updates: Bounded, most: int) -> Tensor:
    """The batches are terms of one sum, and get its bound."""
    sums, counts = summands(start), np.ones(len(start), np.int64)
    for at, chosen in batches:
        np.add.at(counts, at.value, 1)
        for total, terms in zip(sums, summands(updates[chosen]), strict=True):
            np.add.at(total, at.value, terms)
    counts = np.broadcast_to(counts.reshape(-1, *(1,) * (start.ndim - 1)), start.shape)
    return np.where(counts > 1, scattered_sum(sums, counts, most, start.arithmetic), start)


class _Routes:
    """The updates, sorted once by the piece of the rows that they go to."""

    def __init__(self, places: Stored, shape: tuple[int, ...]) -> None:
        self._places, self._shape = places, shape
        self._step = max(long_rows.PIECE // max(math.prod(shape[1:]), 1), 1)
        self._order: Array | None = None
        if math.prod(shape) > long_rows.LONGEST_WHOLE:
            numbers = np.empty(len(places), np.min_scalar_type(shape[0] // self._step + 1))
            for index, piece in places.pieces():
                numbers[index] = piece.value // self._step
            self._order = np.argsort(numbers, stable=True)
            pieces = np.arange(shape[0] // self._step + 2, dtype=numbers.dtype)
            self._firsts = np.searchsorted(numbers[self._order], pieces)

    def output(self, evaluate: Callable[[slice, Batches], Tensor]) -> Tensor:
        def over(rows: slice) -> Tensor:
            return evaluate(rows, self._batches(rows))

        if self._order is None:
            return over(slice(0, self._shape[0]))
        return numbered(Long(lambda index, _: over(index[1]), self._shape, -len(self._shape), waiting=1), ())

    def most_for_a_row(self) -> int:
        def most(rows: slice) -> int:
            each = (np.bincount(at.value, minlength=rows.stop - rows.start) for at, _ in self._batches(rows))
            return int(np.max(sum(each)))

        return max(map(most, cuts(self._shape[0], self._step)), default=0)

    def _batches(self, rows: slice) -> Batches:
        """At least one, which may be empty."""
        first, stop = 0, len(self._places)
        if self._order is not None:
            first, stop = self._firsts[rows.start // self._step], self._firsts[-(-rows.stop // self._step)]
        for cut in cuts(stop, self._step, first) or [slice(0, 0)]:
            chosen = np.arange(cut.start, cut.stop) if self._order is None else self._order[cut]
            at = self._places[chosen].value - rows.start
            inside = (at >= 0) & (at < rows.stop - rows.start)
            yield Bounded(at[inside], None, self._places.arithmetic), chosen[inside]
