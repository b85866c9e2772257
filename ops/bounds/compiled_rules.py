"""The commonest elementwise rules as single passes, where NumPy would take up to ten.

Each works through its result in tiles that fit the first-level cache. Most broadcasts are made tile by tile too.
"""

import enum
import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ops.dtypes import Array, flat_doubles
from ops.jit import compiled
from ops.layout import Shape

_TILE = 1024
_EXACT = np.empty(0)

Interval = tuple[Array, Array | None]
"""Values and their errors, if they have any."""


class Operation(enum.IntEnum):
    ADD = 0
    SUBTRACT = 1
    MULTIPLY = 2
    DIVIDE = 3


class Rounding(NamedTuple):
    """What a step adds to the error that it carries."""

    relative: float
    floor: float
    largest: float


class Rounded(NamedTuple):
    value: Array
    error: Array
    unusual: Array
    """The flat places that are not finite, or may pass `largest`. The formulas don't hold there."""


def computed(operation: Operation, a: Interval, b: Interval, rounding: Rounding, regrouping: float = 0.0) -> Rounded:
    """A sum also errs by `regrouping` times its operands' sizes."""
    shape = _broadcast(a[0].shape, b[0].shape)
    value, error, unusual = np.empty(shape), np.empty(shape), np.empty(math.prod(shape), np.int64)
    operands = (*_repeating(*a, shape), *_repeating(*b, shape))
    count = _compute(operation.value, *operands, *rounding, regrouping, value.reshape(-1), error.reshape(-1), unusual)
    return Rounded(value, error, unusual[:count])


def rounded(value: Array, carried: Array | None, rounding: Rounding) -> Rounded:
    """For a step whose value and carried error are known."""
    error, unusual = np.empty(value.shape), np.empty(value.size, np.int64)
    if carried is not None and carried.shape != value.shape:
        carried = np.broadcast_to(carried, value.shape)
    flat = _EXACT if carried is None else flat_doubles(np.asarray(carried))
    count = _round(flat_doubles(value), flat, *rounding, error.reshape(-1), unusual)
    return Rounded(value, error, unusual[:count])


def highest(a: Interval, terms: tuple[Array, Array] | None, roundoff: float) -> Array:
    """The top of each interval after two more roundings, and one of each of the terms that it is the difference of."""
    shape, top = a[0].shape, np.empty(a[0].shape)
    first, first_run, second, second_run = _EXACT, 1, _EXACT, 1
    if terms:
        (first, _, first_run), (second, _, second_run) = (_repeating(each, None, shape) for each in terms)
    values, errors, _ = _repeating(*a, shape)
    _raise(values, errors, first, first_run, second, second_run, roundoff, top.reshape(-1))
    return top


def overshoot(operand: Interval, chosen: Array, sign: float) -> Array:
    """How far each interval reaches past `chosen`, upwards or downwards. A NaN reaches nowhere, unless unbounded."""
    shape = _broadcast(operand[0].shape, chosen.shape)
    reach, (extremes, _, run) = np.empty(shape), _repeating(chosen, None, shape)
    _overshoot(*_repeating(*operand, shape), extremes, run, sign, reach.reshape(-1))
    return reach


def behind(operand: Interval, shape: Shape, places: Array) -> tuple[Array, Array]:
    """An operand's values and errors at flat places of a result."""
    values, errors, run = _repeating(*operand, shape)
    own = places if values.size == math.prod(shape) else places // run % values.size
    return values.take(own), errors.take(own) if errors.size else np.zeros(places.shape)


@lru_cache(maxsize=1024)
def _broadcast(first: Shape, second: Shape) -> Shape:
    return np.broadcast_shapes(first, second)


def _repeating(value: Array, error: Array | None, shape: Shape) -> tuple[Array, Array, int]:
    """Flat values and errors, and a run: broadcasting repeats each element that many times, and the whole in turn."""
    run = _run(value.shape, shape)
    if run is None:
        return _repeating(
            np.broadcast_to(value, shape), error if error is None else np.broadcast_to(error, shape), shape
        )
    return flat_doubles(value), _EXACT if error is None else flat_doubles(error), run


@lru_cache(maxsize=1024)
def _run(own: Shape, shape: Shape) -> int | None:
    own = (1,) * (len(shape) - len(own)) + own
    kept = [axis for axis, size in enumerate(own) if size != 1]
    first, stop = (kept[0], kept[-1] + 1) if kept else (0, 0)
    return math.prod(shape[stop:]) if own[first:stop] == shape[first:stop] else None


@compiled
def _tile(flat: Array, run: int, start: int, spare: Array) -> Array:
    """An operand's elements from `start` on, in `spare` unless they already lie in a row. `spare` starts as zeros."""
    if not flat.size:
        return spare
    at, left, filled = start // run % flat.size, run - start % run, 0
    if run == 1 and at + spare.size <= flat.size:
        return flat[at : at + spare.size]
    while filled < spare.size:
        count = min(flat.size - at if run == 1 else left, spare.size - filled)
        # Unsigned indices can't count from the end, which lets these loops vectorise.
        if run == 1:
            for i in range(count):
                spare[np.uint64(filled + i)] = flat[np.uint64(at + i)]
        else:
            repeated = flat[at]
            for i in range(count):
                spare[np.uint64(filled + i)] = repeated
        at = 0 if run == 1 or at + 1 == flat.size else at + 1
        left, filled = run, filled + count
    return spare


@compiled
def _compute(
    operation: int,
    a_values: Array,
    a_errors: Array,
    a_run: int,
    b_values: Array,
    b_errors: Array,
    b_run: int,
    relative: float,
    floor: float,
    largest: float,
    regrouping: float,
    values: Array,
    errors: Array,
    unusual: Array,
) -> int:
    spare, found = np.zeros((4, _TILE)), 0
    for start in range(0, values.size, _TILE):
        value, error = values[start : start + _TILE], errors[start : start + _TILE]
        size = value.size
        a, a_error = _tile(a_values, a_run, start, spare[0, :size]), _tile(a_errors, a_run, start, spare[1, :size])
        b, b_error = _tile(b_values, b_run, start, spare[2, :size]), _tile(b_errors, b_run, start, spare[3, :size])
        count = 0
        if operation == Operation.MULTIPLY.value:
            for i in range(size):
                result, carried = a[i] * b[i], a_error[i] * (abs(b[i]) + b_error[i]) + b_error[i] * abs(a[i])
                value[i], error[i] = result, (grown := _grown(result, carried, relative, floor))
                count += _is_unusual(result, grown, largest)
        elif operation == Operation.DIVIDE.value:
            for i in range(size):
                result, least = a[i] / b[i], abs(b[i]) - b_error[i]
                carried = (a_error[i] + b_error[i] * abs(result)) / (least if least > 0 else 0.0)
                value[i], error[i] = result, (grown := _grown(result, carried, relative, floor))
                count += _is_unusual(result, grown, largest)
        else:
            sign = 1.0 if operation == Operation.ADD.value else -1.0
            for i in range(size):
                result, carried = a[i] + sign * b[i], a_error[i] + b_error[i] + regrouping * (abs(a[i]) + abs(b[i]))
                # Exact numbers that cancel leave nothing to round.
                grown = 0.0 if (result == 0) & (carried == 0) else _grown(result, carried, relative, floor)
                value[i], error[i] = result, grown
                count += _is_unusual(result, grown, largest)
        if count:
            found += _list_unusual(value, error, largest, start, unusual[found:])
    return found


@compiled
def _round(
    values: Array, carried: Array, relative: float, floor: float, largest: float, errors: Array, unusual: Array
) -> int:
    count = 0
    for i in range(values.size):
        errors[i] = grown = _grown(values[i], carried[i] if carried.size else 0.0, relative, floor)
        count += _is_unusual(values[i], grown, largest)
    return _list_unusual(values, errors, largest, 0, unusual) if count else 0


@compiled
def _grown(value: float, carried: float, relative: float, floor: float) -> float:
    return carried + (abs(value) + carried) * relative + floor


@compiled
def _is_unusual(value: float, error: float, largest: float) -> bool:
    return not abs(value) + error <= largest


@compiled
def _list_unusual(values: Array, errors: Array, largest: float, first: int, unusual: Array) -> int:
    found = 0
    for i in range(values.size):
        if _is_unusual(values[i], errors[i], largest):
            unusual[found] = first + i
            found += 1
    return found


@compiled
def _raise(
    values: Array,
    errors: Array,
    firsts: Array,
    first_run: int,
    seconds: Array,
    second_run: int,
    roundoff: float,
    tops: Array,
) -> None:
    spare = np.zeros((3, _TILE))
    for start in range(0, values.size, _TILE):
        value, top = values[start : start + _TILE], tops[start : start + _TILE]
        error = _tile(errors, 1, start, spare[0, : top.size])
        first = _tile(firsts, first_run, start, spare[1, : top.size])
        second = _tile(seconds, second_run, start, spare[2, : top.size])
        for i in range(top.size):
            top[i] = value[i] + (error[i] + (2 * abs(value[i]) + abs(first[i]) + abs(second[i])) * roundoff)


@compiled
def _overshoot(
    values: Array, errors: Array, run: int, extremes: Array, extreme_run: int, sign: float, reaches: Array
) -> None:
    spare = np.zeros((3, _TILE))
    for start in range(0, reaches.size, _TILE):
        reach = reaches[start : start + _TILE]
        value = _tile(values, run, start, spare[0, : reach.size])
        error = _tile(errors, run, start, spare[1, : reach.size])
        extreme = _tile(extremes, extreme_run, start, spare[2, : reach.size])
        for i in range(reach.size):
            lead = 0.0 if value[i] == extreme[i] else sign * (value[i] - extreme[i])
            reach[i] = np.inf if error[i] == np.inf else (lead if lead == lead else -np.inf) + error[i]
