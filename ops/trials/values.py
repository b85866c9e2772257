"""The values that an input may hold, and the distributions drawn from them."""

import enum
from dataclasses import dataclass
from functools import cache, cached_property
from statistics import NormalDist

import numpy as np

from ops.declare import Input
from ops.dtypes import Array, DType, bits, format_of, is_float
from ops.trials.noise import shuffled

# Where a reference rounds, values stay between these powers of two: far past float16's range on both sides, yet a
# product of three is still a normal float32. Only a few planted values go as far as the extreme.
_LOWEST_BINADE, _HIGHEST_BINADE, _EXTREME_BINADE = -40, 18, 40
_CORE_BINADES = 8
_SAMPLES = 1024
_KEPT_MANTISSA_BITS = 3


class Values(enum.Enum):
    TYPICAL = enum.auto()
    WIDE = enum.auto()
    TINY = enum.auto()
    """Around the smallest normal number, subnormals included."""
    SETTING = enum.auto()
    SMALL_INTEGERS = enum.auto()
    NONZERO_INTEGERS = enum.auto()
    SIGNS = enum.auto()


@dataclass(frozen=True)
class Domain:
    declared: Input
    dtype: DType
    rounds: bool
    """Whether the op computes. One that only moves or selects is tried on the dtype's whole range."""

    @cached_property
    def is_float(self) -> bool:
        return is_float(self.dtype)

    @cached_property
    def limits(self) -> tuple[float, float]:
        """The lowest and the highest value that is ever planted."""
        if self.is_float:
            highest = min(format_of(self.dtype).largest, 2.0**_EXTREME_BINADE if self.rounds else np.inf)
            return -highest, highest
        info, limit = np.iinfo(self.dtype), self.declared.integer_limit or np.inf
        # The largest int64 is no float64.
        return max(float(info.min), -limit), min(float(info.max), 2.0**63 - 1024, limit)

    @cached_property
    def large(self) -> float:
        """The top of the range that is drawn from."""
        if self.is_float and self.rounds:
            return min(2.0**_HIGHEST_BINADE, 2.0 ** np.floor(np.log2(self.limits[1])))
        return self.limits[1]

    def above(self, power_of_two: float) -> float:
        """The next value of the dtype."""
        return power_of_two * (1 + 2 * format_of(self.dtype).roundoff) if self.is_float else power_of_two + 1

    def admit(self, values: Array, *, subnormals: bool = False) -> Array:
        """The nearest values that the input may hold, in its dtype."""
        if self.declared.positive:
            values = np.where(values == 0, 1, np.abs(values))
        if not self.is_float:
            return np.clip(np.rint(values), *self.limits).astype(self.dtype)
        if not subnormals:
            # A subnormal beside a large factor makes the result depend on the order of the multiplications.
            smallest = format_of(self.dtype).smallest_normal
            values = np.where((np.abs(values) < smallest) & (values != 0), np.copysign(smallest, values), values)
        return values.astype(self.dtype)


@cache
def domain_of(declared: Input, dtype: DType, rounds: bool) -> Domain:
    return Domain(declared, dtype, rounds)


@cache
def table(values: Values, domain: Domain) -> tuple[Array, np.uint64]:
    """Equally likely bit patterns, and the mask of the low bits that each draw sets at random."""
    entries = bits(domain.admit(_samples(values, domain), subnormals=values is Values.TINY))
    whole = not domain.is_float or values in (Values.SMALL_INTEGERS, Values.NONZERO_INTEGERS, Values.SIGNS)
    loose_bits = 0 if whole else (1 << (format_of(domain.dtype).digits - 1 - _KEPT_MANTISSA_BITS)) - 1
    return shuffled(entries, loose_bits), np.uint64(loose_bits)


def _samples(values: Values, domain: Domain) -> Array:
    half = _SAMPLES // 2
    quantiles = (np.arange(half) + 0.5) / half
    match values:
        case Values.TYPICAL:
            sizes = np.array([NormalDist().inv_cdf(0.5 + each / 2) for each in quantiles]) * (
                1 if domain.is_float else 3
            )
        case Values.WIDE:
            sizes = _wide_sizes(domain, quantiles[::2])
        case Values.TINY:
            smallest = format_of(domain.dtype).smallest_normal if domain.is_float else 1
            sizes = smallest * np.exp2(quantiles * 6 - 3)
        case Values.SETTING:
            return np.tile(np.exp2(quantiles * 4 - 3), 2)
        case Values.SMALL_INTEGERS:
            sizes = np.resize([0.0, 0, 0, 1, 2, 3], half)
        case Values.SIGNS:
            sizes = np.ones(half)
        case Values.NONZERO_INTEGERS:
            sizes = np.resize([1.0, 2], half)
    return np.concatenate([sizes, 0 - sizes])


def _wide_sizes(domain: Domain, quantiles: Array) -> Array:
    """Half of them spread over the binades of the whole range, and half where most functions bend."""
    top = np.log2(domain.large)
    if not domain.is_float:
        return np.concatenate([np.exp2(quantiles * top), quantiles * domain.large])
    bottom = max(np.log2(format_of(domain.dtype).smallest_normal), _LOWEST_BINADE if domain.rounds else -np.inf)
    binades = np.concatenate([bottom + quantiles * (top - bottom), (2 * quantiles - 1) * _CORE_BINADES])
    return np.asarray(np.exp2(binades))
