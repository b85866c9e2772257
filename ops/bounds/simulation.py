"""One evaluation of a reference with rounding errors like an honest kernel's, to measure their size.

Each step is rounded after a scaling of its own. So every seed gives other errors, yet equal values err alike, and an
error that a whole row shares stays shared. Odd seeds take the other of two common forms, and lean as truncation does.
"""

import math

import numpy as np

from ops.dtypes import Array, Format, flat_doubles
from ops.jit import compiled

# Honest float32 code varies by many ULP from library to library, and errors that small are the bound's business.
_WIDE_SLACK_DIGITS = 4
_WIDE_DIGITS = 24
# A rounding's root mean square, and a truncation's mean, over all places in a binade and in units of the roundoff.
ROUNDING_NOISE, _TRUNCATION_LEAN = 0.42, 0.72
# Measured on an H100's tensor cores, each addition of terms of one sign loses up to this much of a roundoff.
_SUM_LEAN = 0.3


def noise_digits(form: Format) -> int:
    return form.digits - _WIDE_SLACK_DIGITS * (form.digits >= _WIDE_DIGITS)


class Simulation:
    def __init__(self, seed: int, lost_digits: int, largest: float) -> None:
        """`lost_digits` makes every rounding coarser. A value past `largest` becomes NaN, which then spreads."""
        self.takes_other_form = seed % 2 == 1
        self._scales = seed > 0
        self._random = np.random.default_rng(seed)
        self._lost_digits = lost_digits
        self._largest = largest

    def rounded(self, values: Array, form: Format) -> Array:
        scale = 2 ** self._random.random() if self._scales else 1.0
        digits = noise_digits(form) + form.truncates - self._lost_digits
        result = _to_digits(values, digits, scale, form, self._largest)
        return result * (1 - _TRUNCATION_LEAN * 2.0**-digits) if form.truncates and self.takes_other_form else result

    def constant(self, value: Array, form: Format) -> Array:
        """It errs the same way in every kernel that rounds it."""
        return _to_digits(value, noise_digits(form), 1.0, form, self._largest)

    def disturbed(self, values: Array, deviation: Array | float) -> Array:
        result, deviations = np.empty(values.shape), np.broadcast_to(deviation, values.shape)
        _disturb(
            flat_doubles(values), flat_doubles(deviations), 2.0**self._lost_digits, self._key(), result.reshape(-1)
        )
        return result

    def accumulated(self, total: Array, squares: Array, count: Array | int, accumulator: Format) -> Array:
        """A sum that is added up in order, from its true value and the sum of its terms' squares."""
        noise = ROUNDING_NOISE * 2.0 ** (self._lost_digits - noise_digits(accumulator) - accumulator.truncates)
        lean = _SUM_LEAN * 2.0 ** -(accumulator.digits + accumulator.truncates) * self.takes_other_form
        counts = np.broadcast_to(count, total.shape) if np.ndim(count) else np.asarray(count)
        result, sums = np.empty(total.shape), (flat_doubles(total), flat_doubles(np.asarray(squares)))
        _accumulate(*sums, flat_doubles(counts), noise, lean, self._largest, self._key(), result.reshape(-1))
        return result

    def _key(self) -> np.uint64:
        return np.uint64(self._random.bit_generator.random_raw())


@compiled
def _draw(key: np.uint64, place: int) -> float:
    """With mean 0 and deviation 1: the sum of two uniform numbers from a hash, which is SplitMix64's."""
    bits = key + np.uint64(place) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return (float(np.int32(bits >> np.uint64(32))) + float(np.int32(bits))) * (math.sqrt(6) / 2**32)


@compiled
def _disturb(values: Array, deviations: Array, factor: float, key: np.uint64, result: Array) -> None:
    for i in range(values.size):
        result[i] = values[i] + deviations[i] * factor * _draw(key, i) if abs(values[i]) < np.inf else values[i]


@compiled
def _accumulate(
    totals: Array,
    squares: Array,
    counts: Array,
    noise: float,
    lean: float,
    largest: float,
    key: np.uint64,
    result: Array,
) -> None:
    for i in range(totals.size):
        total, count = totals[i], counts[i if counts.size > 1 else 0]
        magnitude = math.sqrt(count * squares[i])  # at least the sum of the terms' sizes
        lost = min(lean * count * abs(total) / magnitude, 0.5) if magnitude > 0 else 0.0
        partial_sums = math.sqrt(max(count - 1, 0) * (squares[i] / 2 + total * total / 3))
        added_up = total * (1 - lost) + noise * partial_sums * _draw(key, i)
        result[i] = (added_up if magnitude <= largest else np.nan) if abs(total) < np.inf else total


def _to_digits(values: Array, digits: int, scale: float, form: Format, largest: float) -> Array:
    result = np.empty(np.shape(values))
    limits = (form.smallest_normal, form.underflow, largest)
    _round(flat_doubles(np.asarray(values)), 53 - max(digits, 1), scale, *limits, result.reshape(-1))
    return result


@compiled
def _round(
    values: Array, spare: int, scale: float, smallest_normal: float, underflow: float, largest: float, rounded: Array
) -> None:
    half, kept, per_underflow = (1 << spare >> 1) - 1, -1 << spare, 1 / underflow
    for i in range(values.size):
        value = values[i]
        pattern = np.float64(value * scale).view(np.int64)
        normal = np.int64((pattern + half + (pattern >> spare & 1)) & kept).view(np.float64) / scale
        result = normal if abs(value) >= smallest_normal else np.rint(value * per_underflow) * underflow
        rounded[i] = result if abs(value) <= largest else (value if abs(value) == np.inf else np.nan)
