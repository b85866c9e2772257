"""The bound on a matrix product."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ops.blocks import cuts
from ops.bounds.accumulation import accumulated, simulated_sum, totals_along, whole_numbers
from ops.bounds.arithmetic import Arithmetic, Step, record
from ops.bounds.array import Bounded
from ops.bounds.conversion import conversion_error
from ops.bounds.lazy import lazy
from ops.bounds.magnitudes import Sizes, product_of, upper_product
from ops.bounds.rules import rule
from ops.dtypes import Array, Tensor

_ROWS_IN_A_RUN = 2048


@rule("matmul")
def _product(_: object, a: Bounded, b: Bounded) -> Bounded:
    if a.is_float or b.is_float:
        return product_totals(a, b).bounded(a.arithmetic)
    record(Step.SUM)
    record(Step.PRODUCT)
    if a.dtype.kind == b.dtype.kind == "b":
        return (a.astype(np.int64) @ b) != 0  # type: ignore[no-any-return]
    moved = None if a.is_exact and b.is_exact else a.margin @ np.abs(b.value) + (np.abs(a.value) + a.margin) @ b.margin
    error = None if moved is None else np.where(np.isnan(moved), np.inf, moved)
    return Bounded(_of_integers(a.value, b.value), error, a.arithmetic)


class Columns:
    """A matrix, with what bounds need to know of its whole columns. That is found once, for any number of bands."""

    def __init__(self, matrix: Tensor) -> None:
        self.matrix = matrix
        self._reaches: dict[tuple[int, int], Array] = {}

    @lazy
    def limits(self) -> tuple[Array, Array]:
        """The least and the most that an element may be."""
        lowest, highest = zip(*map(self._limits_in, cuts(self.matrix.shape[-2], _ROWS_IN_A_RUN)), strict=True)
        return np.min(lowest, 0), np.max(highest, 0)

    def _limits_in(self, rows: slice) -> tuple[Array, Array]:
        run = self.matrix[..., rows, :]
        lowest, highest = (run.value,) * 2 if run.error is None else (run.value - run.error, run.value + run.error)
        return lowest.min(-2, keepdims=True), highest.max(-2, keepdims=True)

    def reach_outside(self, band: slice) -> Array:
        """The most that the sizes of the other rows may add up to."""
        rows = self.matrix.shape[-2]
        before = [(each.start, each.stop) for each in cuts(band.start, _ROWS_IN_A_RUN)]
        after = [(rows - each.stop, rows - each.start) for each in cuts(rows - band.stop, _ROWS_IN_A_RUN)]
        for start, stop in {*before, *after} - self._reaches.keys():
            self._reaches[start, stop] = totals_along(self.matrix[..., start:stop, :], -2, keepdims=True).reach
        return np.asarray(sum(self._reaches[each] for each in (*before, *after)))


def banded_product(a: Tensor, b: Columns, band: slice, zeros: Tensor) -> Tensor:
    """The product with b of a matrix that is zero outside a band of columns. `a` is that band.

    The bound is that of the whole product, since a kernel may well compute it. `zeros` stands for the columns that are
    left out, with their error.
    """
    terms, inside = b.matrix.shape[-2], b.matrix[..., band, :]
    if not isinstance(a, Bounded) or a.shape[-1] == terms:
        return a @ inside
    totals = product_totals(a, inside)._replace(terms=terms)
    if (error := _as_factor(zeros).error) is not None:
        totals = totals._replace(carried=_plus(error * b.reach_outside(band), totals.carried))
    return totals.bounded(a.arithmetic)


class ProductTotals(NamedTuple):
    """All that the bound needs to know of a matrix product's terms. Those of its parts add up to the whole's."""

    total: Array
    magnitude: Callable[[], Array]
    """Adds up the terms' sizes, or in a simulation their squares."""
    carried: Array | None
    terms: int
    whole_limit: float = np.inf
    """What no partial sum can pass, if the terms are whole numbers."""

    def plus(self, other: "ProductTotals") -> "ProductTotals":
        magnitude = np.add(self.magnitude(), other.magnitude(), dtype=np.float64)
        carried = other.carried if self.carried is None else _plus(self.carried, other.carried)
        counts = self.terms + other.terms, self.whole_limit + other.whole_limit
        return ProductTotals(self.total + other.total, lambda: magnitude, carried, *counts)

    def bounded(self, arithmetic: Arithmetic) -> Bounded:
        for step in (Step.SUM, Step.PRODUCT, Step.ROUNDING):
            record(step)
        (total, magnitude, carried, terms, whole_limit), accumulator = self, arithmetic.product_sum
        if arithmetic.simulation:
            return simulated_sum(total, magnitude(), terms, accumulator, arithmetic)

        def in_full() -> Bounded:
            return accumulated(total, magnitude(), carried, terms, terms, whole_limit < np.inf, arithmetic, accumulator)

        is_lossless = carried is None and whole_limit <= 2.0**accumulator.digits
        return _Lossless(total, terms, arithmetic, in_full) if is_lossless else in_full()


def product_totals(a: Bounded, b: Bounded) -> ProductTotals:
    a, b, terms = _as_factor(a), _as_factor(b), a.shape[-1]
    if a.arithmetic.simulation:
        return ProductTotals(
            np.asarray(a.value @ b.value), lambda: np.square(a.value) @ np.square(b.value), None, terms
        )
    # An infinite factor makes the product special, whatever the other factor's error. So its size is left out.
    size_a, size_b = Sizes.of(a.value), Sizes.of(b.value)
    carried = None if a.error is None else upper_product(Sizes.of(a.error, np.inf), size_b)
    if b.error is not None:
        reach = size_a if a.error is None else Sizes.of(size_a.wide + a.error, np.inf)
        carried = _plus(upper_product(reach, Sizes.of(b.error, np.inf)), carried)
    whole = whole_numbers(a) and whole_numbers(b)
    limit = max(size_a.largest, 1) * max(size_b.largest, 1) * terms if whole else np.inf
    total = np.asarray(_values(a.value, b.value, limit), np.float64)
    return ProductTotals(total, lambda: upper_product(size_a, size_b, whole=whole), carried, terms, limit)


class _Lossless(Bounded):
    """A product of small whole numbers. Its `error` takes a second product, which waits until a step asks for it."""

    def __init__(self, total: Array, terms: int, arithmetic: Arithmetic, bounded: Callable[[], Bounded]) -> None:
        super().__init__(total, None, arithmetic, conversion_error(total, arithmetic.step))
        self.summands, self._bounded = terms, bounded
        del self.error

    error = lazy(lambda self: self._bounded().error)


def _values(a: Array, b: Array, whole_limit: float) -> Array:
    """In float32 where that holds every partial sum exactly."""
    dtype = np.float32 if whole_limit < 2.0**24 else np.float64
    return product_of(a.astype(dtype, copy=False), b.astype(dtype, copy=False))


def _plus(total: Array, more: Array | None) -> Array:
    return total if more is None else np.asarray(np.add(total, more, dtype=np.float64))


def _of_integers(a: Array, b: Array) -> Array:
    # NumPy has no BLAS for integers, and floats are exact while no sum can outgrow their digits.
    most = float(np.abs(a).max(initial=0)) * float(np.abs(b).max(initial=0)) * a.shape[-1]
    return _values(a, b, most).astype(np.int64) if most < 2.0**53 else np.asarray(a @ b)


def _as_factor(operand: Bounded) -> Bounded:
    operand = operand if operand.is_float else operand.astype(np.float64)
    if (narrow := operand.arithmetic.factor) is None:
        return operand
    factor = operand.narrowed(narrow)
    return Bounded(factor.value, None, factor.arithmetic) if factor.is_exact else factor
