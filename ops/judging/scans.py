"""Single passes over a block, compiled. Extremes are taken on the bits of floats, since integer maxima vectorise."""

import sys
from typing import Any

import numpy as np

from ops.dtypes import Array
from ops.jit import compiled, compiled_sum

_EXPONENT = 0x7FF << 52
_MAGNITUDE = (1 << 63) - 1
_TILE = 512
_LARGEST = sys.float_info.max
_LEAST_SHARE = 2.0**-60  # not 0, which times an infinite bound is NaN


@compiled
def _as_bits(value: float) -> Any:
    return np.float64(value).view(np.int64)


@compiled
def _as_float(pattern: np.int64) -> Any:
    return np.int64(pattern).view(np.float64)


@compiled
def _ordered(pattern: np.int64) -> Any:
    """Maps a float's bits to an integer of the same order, and back."""
    return pattern ^ ((pattern >> 63) & _MAGNITUDE)


@compiled
def _is_same_special(got: float, value: float) -> Any:
    return (got != got) & (value != value) | (got == value) & (abs(np.float64(value)) == np.inf)


@compiled
def compare(got: Array, value: Array, bound: Array) -> tuple[Array, int, int, int, float]:
    """The places of the elements that are outside their bound or not finite, but for a NaN or an infinity that is
    expected.

    Then the counts of those that are unbounded, that have any size, and that are known to within half of it. Last, the
    largest share of its bound that any element within it uses.
    """
    places = np.empty(got.size, np.int64)
    doubtful = unbounded = nonzero = sharp = 0
    share = 0.0
    for start in range(0, got.size, _TILE):
        gots, values, bounds = got[start : start + _TILE], value[start : start + _TILE], bound[start : start + _TILE]
        notable, usual = 0, max(share, _LEAST_SHARE)
        for i in range(gots.size):
            distance, size = abs(np.float64(gots[i] - values[i])), abs(np.float64(values[i]))
            notable += not (distance <= min(usual * bounds[i], _LARGEST)) | _is_same_special(gots[i], values[i])
            unbounded += bounds[i] == np.inf
            nonzero += bool((size > 0) & (size < np.inf))
            sharp += (2 * bounds[i] < size) & (size < np.inf)
        # Few tiles set a record, so few need a division.
        for i in range(gots.size if notable else 0):
            distance = abs(np.float64(gots[i] - values[i]))
            if _is_same_special(gots[i], values[i]):
                continue
            if not distance <= min(bounds[i], _LARGEST):
                places[doubtful] = start + i
                doubtful += 1
            elif share * bounds[i] < distance:
                share = distance / bounds[i]
    return places[:doubtful], unbounded, nonzero, sharp, share


@compiled
def largest_errors(got: Array, value: Array, spacing_at_one: float, finest: float) -> tuple[float, float, float]:
    """Absolute, relative and in ULPs, over the elements where both are finite."""
    absolute = relative = ulps = np.int64(0)
    for i in range(got.size):
        distance, size = abs(np.float64(got[i] - value[i])), abs(np.float64(value[i]))
        distance = distance if distance < np.inf else np.float64(0)
        spacing = _as_float(_as_bits(size) & _EXPONENT) * spacing_at_one
        absolute = max(absolute, _as_bits(distance))
        relative = max(relative, _as_bits(distance / (size if size > 0 else np.inf)))
        ulps = max(ulps, _as_bits(distance / (spacing if spacing > finest else finest)))
    return _as_float(absolute), _as_float(relative), _as_float(ulps)


@compiled
def count_beyond(got: Array, value: Array, bound: Array, shares: tuple[float, ...]) -> tuple[int, int, int, int]:
    """For each of four shares of the bound, how many elements err by more than that."""
    first = second = third = fourth = 0
    for i in range(got.size):
        distance = abs(np.float64(got[i] - value[i]))
        first += distance > shares[0] * bound[i]
        second += distance > shares[1] * bound[i]
        third += distance > shares[2] * bound[i]
        fourth += distance > shares[3] * bound[i]
    return first, second, third, fourth


@compiled_sum
def moments(values: Array) -> tuple[int, int, int, float, float, float, float]:
    """Counts of finite, NaN and infinite elements; then the finite ones' min, max, mean and squared deviations."""
    finite = nans = 0
    lowest, highest = np.int64(_MAGNITUDE), np.int64(-_MAGNITUDE)
    total = squares = 0.0
    for i in range(values.size):
        value = np.float64(values[i])
        counts = bool(abs(value) < np.inf)
        rank = _ordered(_as_bits(value))
        finite += counts
        nans += value != value
        lowest = min(lowest, rank if counts else np.int64(_MAGNITUDE))
        highest = max(highest, rank if counts else np.int64(-_MAGNITUDE))
        total += value if counts else 0.0
    mean = total / max(finite, 1)
    for i in range(values.size):
        value = np.float64(values[i])
        squares += (value - mean) * (value - mean) if abs(value) < np.inf else 0.0
    return (
        finite,
        nans,
        values.size - finite - nans,
        _as_float(_ordered(lowest)),
        _as_float(_ordered(highest)),
        mean,
        squares,
    )
