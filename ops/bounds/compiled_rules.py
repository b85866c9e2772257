"""The commonest elementwise rules as single passes, where NumPy would take up to ten."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ops.bounds import tiled_loops
from ops.bounds.tiled_loops import Operand, Operation, spare_tiles
from ops.dtypes import Array, flat_doubles
from ops.layout import Shape

_EXACT = np.empty(0)
_ZEROS: Operand = (_EXACT, _EXACT, 1)

Interval = tuple[Array, Array | None]
"""Values and their errors, if they have any."""


class Rounding(NamedTuple):
    """What a step adds to the error that it carries."""

    relative: float
    floor: float
    largest: float


NO_ROUNDING = Rounding(0.0, 0.0, np.inf)


class Rounded(NamedTuple):
    value: Array
    error: Array
    unusual: Array
    """The flat places where the formulas don't hold: some that are not finite, and all that may pass `largest`."""


def _filled(shape: Shape, loop: Callable[..., int], *arguments: Any) -> Rounded:
    value, error = np.empty(shape), np.empty(shape)
    unusual = np.empty(value.size, np.int64)
    return Rounded(value, error, unusual[: loop(*arguments, spare_tiles(), value.ravel(), error.ravel(), unusual)])


def computed(operation: Operation, a: Interval, b: Interval, rounding: Rounding, regrouping: float = 0.0) -> Rounded:
    """A sum also errs by `regrouping` times its operands' sizes."""
    shape = _broadcast(a[0].shape, b[0].shape)
    operands = _operand(*a, shape), _operand(*b, shape)
    return _filled(shape, tiled_loops.compute, int(operation), *operands, tuple(rounding), regrouping)


def recurred(
    decays: Interval, terms: Interval, state: Interval, *, rounding: Rounding, regroupings: Array
) -> tuple[Array, Array] | None:
    """The values and errors of `state = decays[step] * state + terms[step]`. None if any is unusual."""
    shape, width = terms[0].shape, state[0].size
    values, errors, scratch = (
        np.empty(shape),
        np.empty(shape),
        (np.empty(width), np.empty(width), np.empty(width, np.int64)),
    )
    operands = _operand(*decays, shape), _operand(*terms, shape), _operand(*state, shape[1:])
    is_usual = tiled_loops.recur(
        *operands, tuple(rounding), regroupings, spare_tiles(), scratch, values.ravel(), errors.ravel()
    )
    return (values, errors) if is_usual else None


def exponential(
    a: Interval, terms: tuple[Array, Array] | None, roundoff: float, rounding: Rounding, scale: float = 1.0
) -> Rounded:
    """exp(scale a). The argument rounds twice more, and so does each of the terms that it is the difference of once."""
    shape = a[0].shape
    parts = [_operand(each, None, shape) for each in terms] if terms else [_ZEROS] * 2
    return _filled(shape, tiled_loops.exponentiate, _operand(*a, shape), *parts, scale, roundoff, tuple(rounding))


def rounded(value: Array, carried: Array | None, rounding: Rounding) -> Rounded:
    """For a step whose value and carried error are known."""
    error, unusual = np.empty(value.shape), np.empty(value.size + 1, np.int64)
    if carried is not None and carried.shape != value.shape:
        carried = np.broadcast_to(carried, value.shape)
    flat = _EXACT if carried is None else flat_doubles(np.asarray(carried))
    count = tiled_loops.round_once(flat_doubles(value), flat, tuple(rounding), error.ravel(), unusual)
    return Rounded(value, error, unusual[:count])


def mapped(loop: Callable[..., None], *arrays: Array) -> Array:
    """What a loop makes of arrays of one shape."""
    result = np.empty(arrays[0].shape)
    loop(*map(flat_doubles, arrays), result.ravel())
    return result


def overshoot(operand: Interval, chosen: Array, sign: float) -> Array:
    """How far each interval reaches past `chosen`, upwards or downwards. A NaN reaches nowhere, unless unbounded."""
    shape = _broadcast(operand[0].shape, chosen.shape)
    reach = np.empty(shape)
    tiled_loops.overshoot(_operand(*operand, shape), _operand(chosen, None, shape), sign, spare_tiles(), reach.ravel())
    return reach


def extreme(a: Interval, b: Interval, sign: float) -> Interval:
    """The larger of two floats, or with a sign of -1 the smaller. It errs by as much as either may overshoot it."""
    shape = _broadcast(a[0].shape, b[0].shape)
    value, error = np.empty(shape), None if a[1] is None and b[1] is None else np.empty(shape)
    operands = _operand(*a, shape), _operand(*b, shape)
    tiled_loops.take_extreme(*operands, sign, spare_tiles(), value.ravel(), _EXACT if error is None else error.ravel())
    return value, error


def chosen(condition: Array, if_true: Array | None, if_false: Array | None, shape: Shape) -> Array:
    """`np.where` on floats, without its branch for each element. None stands for zeros."""
    result, run = np.empty(shape), _run(condition.shape, shape)
    truths = np.require(condition if run else np.broadcast_to(condition, shape), requirements=("C", "W")).ravel()
    (first, _, first_run), (second, _, second_run) = (
        _ZEROS if each is None else _operand(each, None, shape) for each in (if_true, if_false)
    )
    tiled_loops.choose(truths, run or 1, first, first_run, second, second_run, spare_tiles(), result.ravel())
    return result


def behind(operand: Interval, shape: Shape, places: Array) -> tuple[Array, Array]:
    """An operand's values and errors at flat places of a result."""
    values, errors, run = _operand(*operand, shape)
    own = places if values.size == math.prod(shape) else places // run % values.size
    return values.take(own), errors.take(own) if errors.size else np.zeros(places.shape)


@lru_cache(maxsize=1024)
def _broadcast(first: Shape, second: Shape) -> Shape:
    return np.broadcast_shapes(first, second)


def _operand(value: Array, error: Array | None, shape: Shape) -> Operand:
    if (run := _run(value.shape, shape)) is None:
        return _operand(np.broadcast_to(value, shape), error if error is None else np.broadcast_to(error, shape), shape)
    return flat_doubles(value), _EXACT if error is None else flat_doubles(error), run


@lru_cache(maxsize=1024)
def _run(own: Shape, shape: Shape) -> int | None:
    """None for a broadcast that no run describes."""
    own = (1,) * (len(shape) - len(own)) + own
    kept = [axis for axis, size in enumerate(own) if size != 1]
    first, stop = (kept[0], kept[-1] + 1) if kept else (0, 0)
    return math.prod(shape[stop:]) if own[first:stop] == shape[first:stop] else None
