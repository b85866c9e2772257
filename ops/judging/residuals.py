"""A kernel's errors, summed up in one pass for the noise test.

Each error is taken relative to its element's size plus the typical size, so that neither a few large elements nor many
near zero decide alone.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ops.bounds.simulation import ROUNDING_NOISE, noise_digits
from ops.dtypes import Array, Format
from ops.jit import compiled, compiled_sum

_EXPONENT = 0x7FF << 52


class Residuals(NamedTuple):
    """Sums over the elements whose true value the output's dtype holds. Exact zeros would only dilute them."""

    elements: int
    nonzero: int
    overflowed: int
    """How many are left out because the kernel's result isn't finite."""
    squares: float
    along: float
    """Of error times value."""
    signal: float
    """Of the values' squares."""
    rounded: float
    """Of the squared errors of the true values, rounded once."""
    floor: float
    """What that is on average: the least noise that a kernel is allowed."""
    bounds: float
    """Of the bounds' squares."""
    largest: float
    """No sum, but the largest error."""

    @property
    def rms(self) -> float:
        return math.sqrt(self.squares / max(self.elements, 1))

    @property
    def least_noise(self) -> float:
        return max(math.sqrt(self.floor / max(self.elements, 1)), math.ulp(0))

    @property
    def size(self) -> float:
        """The root mean square of the true values, which is how much an output of zeros would err."""
        return math.sqrt(self.signal / max(self.elements, 1))

    @property
    def lean(self) -> float:
        """The slope of error on value: 0.01 if the kernel's results are 1% too large."""
        return self.along / self.signal if self.signal else 0.0

    @property
    def against_rounding(self) -> float | None:
        """The root mean square of the errors, over that of a result that is rounded once."""
        return math.sqrt(self.squares / self.rounded) if self.rounded else None if self.squares else 1.0


def pooled(parts: Iterable[Residuals]) -> Residuals:
    *sums, largest = zip(*parts, strict=True)
    return Residuals._make([*map(sum, sums), max(largest)])


def measure(got: Array, value: Array, bound: Array, form: Format, typical: float) -> Residuals:
    """All three are flat."""
    slack = ROUNDING_NOISE * 2.0 ** -noise_digits(form) if noise_digits(form) < form.digits else 0.0
    finest = 2 * form.roundoff * form.smallest_normal
    return Residuals(*_sum_up(got, value, bound, typical, 2 * form.roundoff, finest, form.largest, slack))


def typical_size(value: Array, form: Format) -> float:
    """No less than a size at which an underflow is as small as a rounding."""
    return max(_geometric_mean(value), form.underflow / form.roundoff)


@compiled
def _geometric_mean(value: Array) -> float:
    """Roughly, of those that have a size, from the mean of their bits."""
    total = count = 0
    for i in range(value.size):
        size = abs(value[i])
        counts = (size > 0) & (size < np.inf)
        total += (np.float64(size).view(np.int64) >> 32) * counts
        count += counts
    return float(np.int64(total // count << 32).view(np.float64)) if count else 1.0


@compiled_sum
def _sum_up(
    got: Array, value: Array, bound: Array, typical: float, at_one: float, finest: float, limit: float, slack: float
) -> tuple[int, int, int, float, float, float, float, float, float, float]:
    elements = nonzero = overflowed = 0
    squares = along = signal = rounded = floor = bounds = 0.0
    largest = np.int64(0)
    for i in range(got.size):
        fits, finite = abs(value[i]) <= limit, abs(got[i]) <= limit
        counts = fits & finite & ((value[i] != 0) | (got[i] != 0))
        true, error = (value[i], got[i] - value[i]) if counts else (0.0, 0.0)
        weight = 1 / (abs(true) + typical)
        spacing = max(np.int64(np.float64(true).view(np.int64) & _EXPONENT).view(np.float64) * at_one, finest)
        steps, error, spacing = true / spacing, error * weight, spacing * weight
        elements += counts
        nonzero += true != 0
        overflowed += fits & ~finite
        squares += error * error
        along += error * true * weight
        signal += (true * weight) ** 2
        rounded += ((np.rint(steps) - steps) * spacing) ** 2
        floor += spacing * spacing / 12 + (slack * true * weight) ** 2 if counts else 0.0
        bounds += (bound[i] * weight) ** 2 if counts else 0.0
        largest = max(largest, np.float64(abs(error)).view(np.int64))
    worst = np.int64(largest).view(np.float64)
    return elements, nonzero, overflowed, squares, along, signal, rounded, floor, bounds, worst
