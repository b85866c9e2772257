"""The bound on a sum, from what its terms add up to. It holds for any order of addition."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ops.bounds.arithmetic import Arithmetic, Step, record
from ops.bounds.array import Bounded
from ops.bounds.conversion import conversion_error
from ops.dtypes import Array, Format, flat_doubles
from ops.jit import compiled, compiled_sum
from ops.layout import Shape

_UNDERFLOWS_AS_ZERO = 16
_DEVIATIONS = 4
_NOTHING = np.empty(0)


def as_good_as_zero(arithmetic: Arithmetic) -> float:
    return _UNDERFLOWS_AS_ZERO * arithmetic.accumulator.underflow


def at_random(count: int) -> float:
    """How many roundings of one sign match this many that err at random."""
    return _DEVIATIONS * math.sqrt(count)


def additions(live: Array, count: int) -> Array:
    """How many additions can round. Adding a zero doesn't, though a running mean still errs at random there."""
    return np.asarray(np.minimum(live + at_random(count), count))


class Totals(NamedTuple):
    """All that the bound needs to know of a sum's terms. The parts of a long sum add up to the whole's."""

    sums: Array
    """Of the values, their sizes and their errors, and the number of terms that are not zero, along its first axis.

    A simulation has no errors, and keeps the terms' squares in their place.
    """
    terms: int
    whole: bool

    @property
    def reach(self) -> Array:
        """The most that the terms' sizes may add up to."""
        return np.asarray(self.sums[1] + self.sums[2])

    def plus(self, other: "Totals") -> "Totals":
        return Totals(self.sums + other.sums, self.terms + other.terms, self.whole and other.whole)

    def bounded(self, arithmetic: Arithmetic) -> Bounded:
        record(Step.SUM)
        total, magnitude, carried, live = (self.sums[each, ...] for each in range(4))
        if arithmetic.simulation:
            return simulated_sum(total, carried, live, arithmetic.accumulator, arithmetic)
        return accumulated(total, magnitude, carried, self.terms, additions(live, self.terms), self.whole, arithmetic)


def totals_along(terms: Bounded, axis: Any, keepdims: bool) -> Totals:
    axes = tuple(range(terms.ndim)) if axis is None else normalize_axis_tuple(axis, terms.ndim)
    order, rows, shape = _as_rows(terms.shape, axes, keepdims)
    third = np.square(terms.value) if terms.arithmetic.simulation else terms.error
    value, error = (_NOTHING if each is None else flat_doubles(each.transpose(order)) for each in (terms.value, third))
    sums = np.zeros((4, *shape))
    _add_up(value, error, *rows, as_good_as_zero(terms.arithmetic), sums.reshape(4, math.prod(shape)))
    return Totals(sums, rows[1], whole_numbers(terms))


@lru_cache(maxsize=1024)
def _as_rows(shape: Shape, axes: Shape, keepdims: bool) -> tuple[Shape, tuple[int, int, int], Shape]:
    """An order of the axes that makes it [outer, length, inner], those three sizes, and the result's shape."""
    last = max(axes, default=-1)
    groups = [each for each in range(last) if each not in axes], sorted(axes), list(range(last + 1, len(shape)))
    outer, length, inner = (math.prod(shape[each] for each in group) for group in groups)
    result = tuple(1 if at in axes else size for at, size in enumerate(shape) if keepdims or at not in axes)
    return tuple(each for group in groups for each in group), (outer, length, inner), result


@compiled_sum
def _add_up(values: Array, errors: Array, outer: int, length: int, inner: int, zero: float, sums: Array) -> None:
    if inner == 1:
        for row in range(outer):
            total = magnitude = carried = live = 0.0
            for i in range(length):
                term = np.uint64(row * length + i)
                margin = errors[term] if errors.size else 0.0
                total += values[term]
                magnitude += abs(values[term])
                carried += margin
                live += 0.0 if abs(values[term]) + margin <= zero else 1.0
            sums[0, row], sums[1, row], sums[2, row], sums[3, row] = total, magnitude, carried, live
        return
    for line in range(outer * length):
        first = line // length * inner
        for i in range(inner):
            term, place = np.uint64(line * inner + i), np.uint64(first + i)
            margin = errors[term] if errors.size else 0.0
            sums[0, place] += values[term]
            sums[1, place] += abs(values[term])
            sums[2, place] += margin
            sums[3, place] += 0.0 if abs(values[term]) + margin <= zero else 1.0


def whole_numbers(terms: Bounded) -> bool:
    if terms.size and not float(terms.value.flat[terms.size // 2]).is_integer():  # the first may be padding
        return False
    return terms.is_exact and not _fractions(flat_doubles(terms.value.ravel("K")))


@compiled
def _fractions(values: Array) -> int:
    count = 0
    for i in range(values.size):
        count += values[i] != np.floor(values[i])
    return count


def simulated_sum(
    total: Array, squares: Array, count: Array | int, accumulator: Format, arithmetic: Arithmetic
) -> Bounded:
    simulation = arithmetic.simulation
    assert simulation is not None
    added_up = simulation.accumulated(total, squares, count, accumulator)
    result = Bounded(simulation.rounded(added_up, arithmetic.step), None, arithmetic)
    result.summands = int(np.max(count, initial=0))
    return result


def accumulated(
    total: Array,
    magnitude: Array,
    carried: Array | None,
    count: int,
    additions: Array | int,
    whole: bool,
    arithmetic: Arithmetic,
    accumulator: Format | None = None,
) -> Bounded:
    """The bound on a sum of `count` terms, whose absolute values add up to `magnitude`."""
    record(Step.ROUNDING)
    accumulator, step = accumulator or arithmetic.accumulator, arithmetic.step
    error = np.empty(total.shape)
    roundings = (accumulator.roundoff, count * accumulator.underflow + step.underflow, step.roundoff)
    _sum_error(
        flat_doubles(total),
        *_flat_alike(np.asarray(magnitude), carried),
        flat_doubles(np.asarray(additions)),
        *roundings,
        accumulator.largest,
        error.reshape(-1),
    )
    result = Bounded(total, error, arithmetic)
    result.summands = count
    if not whole:
        return result
    # No partial sum, in any order, is larger than the sum of the terms of one sign.
    lossless = (magnitude + np.abs(total) <= 2 * 2.0**accumulator.digits) & (carried is None or carried == 0)
    stored = conversion_error(total, step)
    result.result_error = stored if lossless.all() else np.where(lossless, stored, error)
    return result


def _flat_alike(magnitude: Array, carried: Array | None) -> tuple[Array, Array]:
    """As `flat_doubles`, but float32 stays as it is if both have it."""
    carried = np.empty(0, magnitude.dtype) if carried is None else np.asarray(carried)
    if magnitude.dtype == carried.dtype == np.float32:
        return magnitude.ravel(), carried.ravel()
    return flat_doubles(magnitude), flat_doubles(carried)


@compiled
def _sum_error(
    total: Array,
    magnitude: Array,
    carried: Array,
    additions: Array,
    adding: float,
    floor: float,
    storing: float,
    largest: float,
    error: Array,
) -> None:
    """`adding` and `storing` are the unit roundoffs of each addition and of the result."""
    usual = additions[0] if additions.size else 0.0
    usual_spread = _DEVIATIONS * math.sqrt(usual)
    for i in range(total.size):
        inherited = np.float64(carried[i]) if carried.size else 0.0
        count = additions[i] if additions.size > 1 else usual
        spread = _DEVIATIONS * math.sqrt(count) if additions.size > 1 else usual_spread
        size, terms = abs(total[i]) + inherited, magnitude[i] + inherited
        # Terms of mixed sign err at random, which grows with the root of their number. Others may all err one way.
        summing = adding * min(count * terms, count * size + spread * terms)
        bound = inherited + summing + (size + summing) * storing + floor
        # A partial sum may overflow although the total fits.
        bound = bound if terms <= largest else np.inf
        beside_special = 0.0 if inherited < np.inf else np.inf
        error[i] = bound if abs(total[i]) < np.inf else beside_special
