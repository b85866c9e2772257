"""The loops behind `compiled_rules`. Each works through its result in tiles that fit the first-level cache.

Arrays are flat, and an empty array of errors means that there are none. No loop over a tile has a branch that LLVM
can't turn into a blend, so all of them vectorise.
"""

import enum
import math

import numpy as np

from ops.dtypes import Array
from ops.jit import compiled, compiled_on_views, inlined, slicing

Operand = tuple[Array, Array, int]
"""Values, errors and a run: broadcasting repeats each element that many times, and the whole in turn."""
Limits = tuple[float, ...]
"""A rounding's relative error and its floor, and the largest number that doesn't overflow."""

_TILE = 512
_SPARE_TILES = 5


def spare_tiles() -> Array:
    return np.zeros((_SPARE_TILES, _TILE))


class Operation(enum.IntEnum):
    ADD = 0
    SUBTRACT = 1
    MULTIPLY = 2
    DIVIDE = 3


@slicing
def _tile(flat: Array, run: int, start: int, spare: Array) -> Array:
    """An operand's elements from `start` on, in `spare` unless they already lie in a row. `spare` starts as zeros."""
    if run == 1 and start + spare.size <= flat.size:
        return flat[start : start + spare.size]
    if flat.size > 1 or (flat.size and not start):
        _repeat(flat, run, start, spare)
    return spare


@compiled_on_views
def _repeat(flat: Array, run: int, start: int, tile: Array) -> None:
    at, left, filled = start // run % flat.size, run - start % run, 0
    period = min(flat.size * run, tile.size)
    while filled < period:
        count = min(flat.size - at if run == 1 else left, period - filled)
        # Unsigned indices can't count from the end, which lets these loops vectorise.
        if run == 1:
            for i in range(count):
                tile[np.uint64(filled + i)] = flat[np.uint64(at + i)]
        else:
            repeated = flat[at]
            for i in range(count):
                tile[np.uint64(filled + i)] = repeated
        at = 0 if run == 1 or at + 1 == flat.size else at + 1
        left, filled = run, filled + count
    while filled < tile.size:  # whole periods, twice as many each time
        for i in range(min(filled, tile.size - filled)):
            tile[np.uint64(filled + i)] = tile[i]
        filled *= 2


@compiled
def _grown(value: float, carried: float, limits: Limits) -> float:
    return carried + (abs(value) + carried) * limits[0] + limits[1]


@compiled
def _is_unusual(value: float, error: float, limits: Limits) -> bool:
    return not abs(value) + error <= limits[2]


@compiled
def _is_settled(value: float, a: float, a_error: float, b: float, b_error: float, adds: bool) -> bool:
    """Whether an operand is unbounded, or else leaves the result NaN or infinite however the other one errs."""
    keeps_a, keeps_b = adds | (b_error == 0) | (abs(b) > b_error), adds | (a_error == 0) | (abs(a) > a_error)
    special = (a != a) | (b != b) | (abs(a) == np.inf) & keeps_a | (abs(b) == np.inf) & keeps_b
    return (a_error + b_error == np.inf) | special & (not abs(value) < np.inf)


@compiled_on_views
def _settle(
    a: Array,
    a_error: Array,
    b: Array,
    b_error: Array,
    adds: bool,
    limits: Limits,
    value: Array,
    error: Array,
    start: int,
    unusual: Array,
) -> int:
    """Gives the plain cases among a tile's unusual elements their errors, and lists the others."""
    left = found = 0
    for i in range(value.size):
        settled = _is_settled(value[i], a[i], a_error[i], b[i], b_error[i], adds)
        left += _is_unusual(value[i], error[i], limits) & (not settled)
        error[i] = (np.inf if a_error[i] + b_error[i] == np.inf else 0.0) if settled else error[i]
    for i in range(value.size if left else 0):
        if _is_unusual(value[i], error[i], limits) and not _is_settled(
            value[i], a[i], a_error[i], b[i], b_error[i], adds
        ):
            unusual[found] = start + i
            found += 1
    return found


@compiled_on_views
def compute(
    operation: int,
    first: Operand,
    second: Operand,
    limits: Limits,
    regrouping: float,
    spare: Array,
    values: Array,
    errors: Array,
    unusual: Array,
) -> int:
    found = 0
    for start in range(0, values.size, _TILE):
        value, error = values[start : start + _TILE], errors[start : start + _TILE]
        size, count = value.size, 0
        a, a_error = (
            _tile(first[0], first[2], start, spare[0, :size]),
            _tile(first[1], first[2], start, spare[1, :size]),
        )
        b = _tile(second[0], second[2], start, spare[2, :size])
        b_error = _tile(second[1], second[2], start, spare[3, :size])
        if operation == Operation.MULTIPLY.value:
            for i in range(size):
                result, carried = a[i] * b[i], a_error[i] * (abs(b[i]) + b_error[i]) + b_error[i] * abs(a[i])
                value[i], error[i] = result, (grown := _grown(result, carried, limits))
                count += _is_unusual(result, grown, limits)
        elif operation == Operation.DIVIDE.value:
            for i in range(size):
                result, least = a[i] / b[i], abs(b[i]) - b_error[i]
                carried = (a_error[i] + b_error[i] * abs(result)) / (least if least > 0 else 0.0)
                value[i], error[i] = result, (grown := _grown(result, carried, limits))
                count += _is_unusual(result, grown, limits)
        else:
            sign = 1.0 if operation == Operation.ADD.value else -1.0
            for i in range(size):
                result, carried = a[i] + sign * b[i], a_error[i] + b_error[i] + regrouping * (abs(a[i]) + abs(b[i]))
                # Exact numbers that cancel leave nothing to round.
                grown = 0.0 if (result == 0) & (carried == 0) else _grown(result, carried, limits)
                value[i], error[i] = result, grown
                count += _is_unusual(result, grown, limits)
        if count:
            adds = operation <= Operation.SUBTRACT.value
            found += _settle(a, a_error, b, b_error, adds, limits, value, error, start, unusual[found:])
    return found


@compiled_on_views
def recur(
    decays: Operand,
    terms: Operand,
    state: Operand,
    limits: Limits,
    regroupings: Array,
    spare: Array,
    scratch: tuple[Array, Array, Array],
    values: Array,
    errors: Array,
) -> bool:
    product, product_error, unusual = scratch
    # Not constants, for each of which Numba would compile `compute` again.
    run, times, plus = terms[2], int(np.int64(Operation.MULTIPLY.value)), int(np.int64(Operation.ADD.value))
    for step in range(regroupings.size):
        now = slice(step * product.size, (step + 1) * product.size)
        decay, term = (decays[0][now], decays[1][now], run), (terms[0][now], terms[1][now], run)
        if compute(times, decay, state, limits, 0.0, spare, product, product_error, unusual):
            return False
        state, decayed = (values[now], errors[now], run), (product, product_error, run)
        if compute(plus, decayed, term, limits, regroupings[step], spare, state[0], state[1], unusual):
            return False
    return True


@compiled
def round_once(values: Array, carried: Array, limits: Limits, errors: Array, unusual: Array) -> int:
    count = found = 0
    for i in range(values.size):
        errors[i] = grown = _grown(values[i], carried[i] if carried.size else 0.0, limits)
        count += _is_unusual(values[i], grown, limits)
    for i in range(values.size if count else 0):
        unusual[found] = i
        found += _is_unusual(values[i], errors[i], limits)
    return found


# Below this, exp is 0 in float64.
_VANISHING = -746.0
# ln 2 in two parts, of which the first is short enough to be multiplied exactly.
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
# Adding this rounds to a whole number, and leaves that in the lowest bits, with two exponents' biases.
_TO_WHOLE = 1.5 * 2.0**52 + 2 * 1023
_TAYLOR = tuple(1 / math.factorial(power) for power in range(14))
_SMALL_REACH = 1 / 32


@inlined
def _exp(x: float) -> float:
    """To within an ULP. NumPy's own vectorises only with AVX-512, and is ten times slower where it underflows."""
    near = 0.0 if x < _VANISHING else 710.0 if x > 710 else x
    shifted = np.float64(near * (1 / math.log(2)) + _TO_WHOLE)
    r = near - (shifted - _TO_WHOLE) * _LN2_HIGH - (shifted - _TO_WHOLE) * _LN2_LOW
    c, r2 = _TAYLOR, r * r
    low = c[2] + r * c[3] + r2 * (c[4] + r * c[5])
    middle = c[6] + r * c[7] + r2 * (c[8] + r * c[9])
    high = c[10] + r * c[11] + r2 * (c[12] + r * c[13])
    fraction = 1 + (r + r2 * (low + r2 * r2 * (middle + r2 * r2 * high)))
    # The power of two comes in halves, since the whole may be out of range.
    exponents = shifted.view(np.int64) & 0xFFF
    half, rest = np.int64(exponents >> 1 << 52), np.int64(exponents - (exponents >> 1) << 52)
    return 0.0 if x < _VANISHING else fraction * half.view(np.float64) * rest.view(np.float64)


@compiled_on_views
def exponentiate(
    argument: Operand,
    minuend: Operand,
    subtrahend: Operand,
    scale: float,
    roundoff: float,
    limits: Limits,
    spare: Array,
    values: Array,
    errors: Array,
    unusual: Array,
) -> int:
    found = 0
    for start in range(0, values.size, _TILE):
        value, error = values[start : start + _TILE], errors[start : start + _TILE]
        size, count, far = value.size, 0, 0
        x, x_error = (
            _tile(argument[0], argument[2], start, spare[0, :size]),
            _tile(argument[1], argument[2], start, spare[1, :size]),
        )
        first = _tile(minuend[0], minuend[2], start, spare[2, :size])
        second, reach = _tile(subtrahend[0], subtrahend[2], start, spare[3, :size]), spare[4, :size]
        for i in range(size):
            rounding = (2 * abs(x[i]) + abs(first[i]) + abs(second[i])) * roundoff
            reach[i] = up = (x_error[i] + (0.0 if x[i] == -np.inf else rounding)) * scale
            far += (up > _SMALL_REACH) & (not x[i] * scale + up < _VANISHING)
        for i in range(size):
            value[i] = _exp(x[i] * scale)
        for i in range(size):
            up = reach[i]
            error[i] = value[i] * up * (1 + up * (0.5 + up * 0.17))  # just over expm1(up)
        for i in range(size if far else 0):
            error[i] = _exp(x[i] * scale + reach[i]) - value[i] if reach[i] > _SMALL_REACH else error[i]
        for i in range(size):
            error[i] = grown = _grown(value[i], error[i], limits)
            count += _is_unusual(value[i], grown, limits)
        if count:
            found += _settle(x, x_error, x, x_error, True, limits, value, error, start, unusual[found:])
    return found


@compiled
def carry_through_tanh(arguments: Array, errors: Array, values: Array, carried: Array) -> None:
    """It is steeper towards zero, so that end of an interval moves it most."""
    far = 0
    for i in range(values.size):
        size, error = abs(values[i]), errors[i]
        carried[i] = error * (1 - size * size) / (1 - size * error)  # the addition formula, with tanh(error) <= error
        far += error > _SMALL_REACH
    for i in range(values.size if far else 0):
        lowest = 1 - 2 / (_exp(2 * (abs(arguments[i]) - errors[i])) + 1)
        moved = np.inf if errors[i] == np.inf else abs(abs(values[i]) - lowest)
        carried[i] = moved if errors[i] > _SMALL_REACH else carried[i]


_ERF_STEPS, _ERF_END = 128, 6
_ERF_TABLE = np.array([math.erf(step / _ERF_STEPS) for step in range(_ERF_END * _ERF_STEPS + 1)])


@inlined
def _erf_slope(x: float) -> float:
    return _exp(-x * x) * (2 / math.sqrt(math.pi))


@compiled
def erf(arguments: Array, values: Array) -> None:
    """A Taylor series from the nearest entry of a table. SciPy's takes one number at a time."""
    steps = np.empty(_TILE, np.uint32)
    for start in range(0, values.size, _TILE):
        x, value = arguments[start : start + _TILE], values[start : start + _TILE]
        for i in range(x.size):
            steps[i] = np.int32((abs(x[i]) if abs(x[i]) < _ERF_END else _ERF_END) * _ERF_STEPS + 0.5)
        for i in range(x.size):
            value[i] = _ERF_TABLE[steps[i]]
        for i in range(x.size):
            r = np.int32(steps[i]) / _ERF_STEPS
            d, r2 = (_ERF_END if abs(x[i]) > _ERF_END else abs(x[i])) - r, r * r
            last = (r2 * (4 * r2 - 12) + 3) * (1 / 30) - d * r * (r2 * (4 * r2 - 20) + 15) * (1 / 90)
            series = d - d * d * (r - d * ((2 * r2 - 1) * (1 / 3) - d * (r * (2 * r2 - 3) * (1 / 6) - d * last)))
            value[i] = math.copysign(value[i] + _erf_slope(r) * series, x[i])


@compiled
def carry_through_erf(arguments: Array, errors: Array, carried: Array) -> None:
    for i in range(carried.size):
        nearest_zero = abs(arguments[i]) - errors[i]
        carried[i] = errors[i] * _erf_slope(0.0 if nearest_zero < 0 else nearest_zero)


@compiled
def _overshoot(value: float, error: float, extreme: float, sign: float) -> float:
    lead = 0.0 if value == extreme else sign * (value - extreme)
    return np.inf if error == np.inf else (lead if lead == lead else -np.inf) + error


@compiled_on_views
def overshoot(operand: Operand, chosen: Operand, sign: float, spare: Array, reaches: Array) -> None:
    for start in range(0, reaches.size, _TILE):
        reach = reaches[start : start + _TILE]
        value = _tile(operand[0], operand[2], start, spare[0, : reach.size])
        error = _tile(operand[1], operand[2], start, spare[1, : reach.size])
        extreme = _tile(chosen[0], chosen[2], start, spare[2, : reach.size])
        for i in range(reach.size):
            reach[i] = _overshoot(value[i], error[i], extreme[i], sign)


@compiled_on_views
def take_extreme(first: Operand, second: Operand, sign: float, spare: Array, values: Array, errors: Array) -> None:
    for start in range(0, values.size, _TILE):
        value, error = values[start : start + _TILE], errors[start : start + _TILE]
        size = value.size
        a, a_error = (
            _tile(first[0], first[2], start, spare[0, :size]),
            _tile(first[1], first[2], start, spare[1, :size]),
        )
        b = _tile(second[0], second[2], start, spare[2, :size])
        b_error = _tile(second[1], second[2], start, spare[3, :size])
        for i in range(size):
            left, right = a[i], b[i]
            value[i] = left if (sign * left > sign * right) | (left != left) else right
        for i in range(error.size):
            reaches = _overshoot(a[i], a_error[i], value[i], sign), _overshoot(b[i], b_error[i], value[i], sign)
            error[i] = max(reaches[0], reaches[1], 0.0)


@compiled_on_views
def choose(
    conditions: Array,
    run: int,
    first: Array,
    first_run: int,
    second: Array,
    second_run: int,
    spare: Array,
    chosen: Array,
) -> None:
    spare_conditions = spare[2].view(np.bool_)
    for start in range(0, chosen.size, _TILE):
        result = chosen[start : start + _TILE]
        condition = _tile(conditions, run, start, spare_conditions[: result.size])
        a, b = (
            _tile(first, first_run, start, spare[0, : result.size]),
            _tile(second, second_run, start, spare[1, : result.size]),
        )
        for i in range(result.size):
            left, right = a[i], b[i]
            result[i] = left if condition[i] else right
