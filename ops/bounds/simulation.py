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
        draws = self._random.standard_normal(values.shape, np.float32)
        return np.asarray(values + np.where(np.isfinite(values), deviation * 2.0**self._lost_digits * draws, 0))

    def accumulated(self, total: Array, squares: Array, count: Array | int, accumulator: Format) -> Array:
        """A sum that is added up in order, from its true value and the sum of its terms' squares."""
        roundoff = 2.0 ** -(noise_digits(accumulator) + accumulator.truncates)
        partial_sums = np.sqrt(np.maximum(count - 1, 0) * (squares / 2 + total * total / 3))
        magnitude = np.sqrt(count * squares)  # at least the sum of the terms' sizes
        if self.takes_other_form:
            one_signed = np.abs(total) / np.maximum(magnitude, math.ulp(0))
            lean = _SUM_LEAN * 2.0 ** -(accumulator.digits + accumulator.truncates) * count * one_signed
            total = total * (1 - np.where(lean < 1, lean, 0.5))
        total = self.disturbed(np.asarray(total), ROUNDING_NOISE * roundoff * partial_sums)
        return np.where((magnitude > self._largest) & np.isfinite(total), np.nan, total)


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
