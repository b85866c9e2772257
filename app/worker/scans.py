"""Single passes over a block, compiled. Extremes are taken on the bits of floats, since integer maxima vectorise."""

from typing import Any

import numpy as np

from ops.dtypes import Array
from ops.jit import compiled, compiled_sum

_EXPONENT = 0x7FF << 52
_MAGNITUDE = (1 << 63) - 1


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
def differ(first: Array, second: Array) -> bool:
    changed = np.uint8(0)
    for i in range(first.size):
        changed = np.uint8(changed | (first[i] ^ second[i]))
    return bool(changed)


@compiled
def compare(got: Array, value: Array, bound: Array) -> tuple[Array, int, int, int, float]:
    """The places of the elements that are outside their bound or not finite.

    Then the counts of those that are unbounded, that have any size, and that are known to within half of it. Last, the
    largest share of its bound that any element within it uses.
    """
    doubtful = unbounded = nonzero = sharp = 0
    share = np.int64(0)
    for i in range(got.size):
        distance, size = abs(np.float64(got[i] - value[i])), abs(np.float64(value[i]))
        within = distance <= bound[i]
        doubtful += not within
        unbounded += bound[i] == np.inf
        nonzero += bool((size > 0) & (size < np.inf))
        sharp += (2 * bound[i] < size) & (size < np.inf)
        used = distance / bound[i]
        share = max(share, _as_bits(used if used <= 1 else 0.0))
    places = np.empty(doubtful, np.int64)
    found = 0
    for i in range(got.size if doubtful else 0):
        if not abs(np.float64(got[i] - value[i])) <= bound[i]:
            places[found] = i
            found += 1
    return places, unbounded, nonzero, sharp, _as_float(share)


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
def count_beyond(got: Array, value: Array, bound: Array, shares: Array) -> Array:
    """For each share of the bound, how many elements err by more than that."""
    counts = np.zeros(shares.size, np.int64)
    for at, share in enumerate(shares):
        beyond = 0
        for i in range(got.size):
            beyond += abs(np.float64(got[i] - value[i])) > share * bound[i]
        counts[at] = beyond
    return counts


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
