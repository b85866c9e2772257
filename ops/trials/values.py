"""The values that an input may hold, and the distributions drawn from them."""

import enum
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from statistics import NormalDist
from typing import Any

import numpy as np

from ops.bounds import Step
from ops.case import Case
from ops.domains import Input, reads_as_signed
from ops.dtypes import Array, DType, bits, format_of, integer_range, is_float, stored_nans, widened
from ops.trials import noise

Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]

_CHUNK = 1 << 18
# Where a reference rounds, values stay between these powers of two: far past float16's range on both sides, yet a
# product of three is still a normal float32. Only a few planted values go as far as the extreme.
_LOWEST_BINADE, _HIGHEST_BINADE, _EXTREME_BINADE = -40, 18, 40
_CORE_BINADES = 8
_SAMPLES = 1024
_KEPT_MANTISSA_BITS = 3
_NEAR_TIE = 2.0
_GOLDEN = 0.618033988749895
_FEW_VALUES = 256
_WIDE_INTEGERS = 2048
LEVEL, LEVEL_SPREAD = 2.0, 1 / 8


class Values(enum.StrEnum):
    TYPICAL = enum.auto()
    WIDE = enum.auto()
    TINY = enum.auto()
    """Around the smallest normal number, subnormals included."""
    LEVEL = enum.auto()
    """All close to `LEVEL`."""
    SETTING = enum.auto()
    SMALL_INTEGERS = enum.auto()
    NONZERO_INTEGERS = enum.auto()
    SIGNS = enum.auto()


@dataclass(frozen=True, eq=False)
class Domain:
    """Made by `domain_of`, once."""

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
        (low, high), limit = integer_range(self.dtype), self.declared.integer_limit or np.inf
        return max(low, -limit), min(high, limit)

    @cached_property
    def exact_type(self) -> type[np.floating[Any]]:
        """A float that holds each of its values. On 64-bit Linux, a long double has 64 digits or more."""
        return np.float64 if self.is_float or self.dtype.itemsize < 8 else np.longdouble

    @cached_property
    def _float64_limits(self) -> tuple[float, float]:
        """Rounded towards zero."""
        low, high = (each if abs(float(each)) <= abs(each) else np.nextafter(float(each), 0) for each in self.limits)
        return float(low), float(high)

    @cached_property
    def large(self) -> float:
        """The top of the range that is drawn from."""
        if self.is_float and self.rounds:
            return min(2.0**_HIGHEST_BINADE, 2.0 ** np.floor(np.log2(self.limits[1])))
        return float(self.limits[1])

    def above(self, power_of_two: float) -> float:
        """The next value of the dtype."""
        return power_of_two * (1 + 2 * format_of(self.dtype).roundoff) if self.is_float else power_of_two + 1

    @cached_property
    def neighbours(self) -> tuple[float, float]:
        """Two values that a narrower type would take for one."""
        top = self.limits[1]
        return (_NEAR_TIE, self.above(_NEAR_TIE)) if self.is_float else (top - 1, top)

    def admit(self, values: Array, *, subnormals: bool = False) -> Array:
        """The nearest values that the input may hold, in its dtype. A NaN keeps its bits."""
        if not (self.is_float and np.count_nonzero(nans := np.isnan(values))):
            return self._nearest(values, subnormals)
        admitted = self._nearest(np.where(nans, 1, values), subnormals)
        admitted[nans] = stored_nans(values[nans], self.dtype)
        return admitted

    def _nearest(self, values: Array, subnormals: bool) -> Array:
        if self.declared.positive:
            values = np.where(values == 0, 1, np.abs(values))
        if self.declared.has_range:
            values = self._folded(values)
        if self.dtype.kind == "b":
            return np.asarray(np.clip(values > 0, *self.ends), bool)
        if not self.is_float:
            values = np.rint(np.abs(values) if self.dtype.kind == "u" else values)
            values = np.where(values == 0, self._beside_zero, values) if self._excludes_zero else values
            limits = np.array(self.limits if values.dtype == np.longdouble else self._float64_limits, values.dtype)
            return np.asarray(np.clip(values, *limits)).astype(self.dtype)
        if self.dtype.itemsize == 1:
            # Planted numbers overflow a float8, and one of the two has no infinity.
            overflows = np.isfinite(values) | (self.dtype.name == "float8_e4m3fn")
            values = np.where(overflows, np.clip(values, *self.limits), values)
        elif not subnormals:
            # A subnormal beside a large factor makes the result depend on the order of the multiplications. Those of a
            # float8 are ordinary numbers in any format that a kernel computes in.
            smallest = format_of(self.dtype).smallest_normal
            if np.count_nonzero(subnormal := (np.abs(values) < smallest) & (values != 0)):
                values = np.where(subnormal, np.clip(np.copysign(smallest, values), *self.ends), values)
        held = values.astype(self.dtype)
        return np.where(held == 0, np.array(self._beside_zero, self.dtype), held) if self._excludes_zero else held

    @cached_property
    def _excludes_zero(self) -> bool:
        return self.declared.positive or self.declared.nonzero

    @cached_property
    def _beside_zero(self) -> float:
        step = format_of(self.dtype).smallest_normal if self.is_float else 1
        low, high = self.ends
        return min(step, high) if high > 0 else max(-step, low)

    @cached_property
    def ends(self) -> tuple[float, float]:
        return self.declared.ends(self.dtype)

    def _folded(self, values: Array) -> Array:
        """Values outside the range land all over it, and the largest land on its ends."""
        low, high = self.ends
        # A setting stays near the end that was declared, though an integer dtype has two.
        floor, ceiling = (self.declared.low, self.declared.high) if self.declared.scalar else self.ends
        with np.errstate(invalid="ignore"):
            if np.isfinite(ceiling - floor):
                folded = low + np.abs(values) * _GOLDEN % 1 * (high - low)
            else:
                folded = low + np.abs(values) if np.isfinite(floor) else high - np.abs(values)
        kept = (values >= low) & (values <= high) | (np.abs(values) >= self.limits[1])
        folded = np.where(np.isfinite(folded), np.clip(folded, *self.limits), folded)
        return np.asarray(np.clip(np.where(kept, values, folded), low, high))

    @cached_property
    def holds_zero(self) -> bool:
        return not self.admit(np.zeros(1)).any()

    @cached_property
    def every_value(self) -> Array:
        """All that are finite, if they are few: an 8-bit dtype's, or a short range of integers. Otherwise none."""
        if self.dtype.itemsize == 1 and self.dtype.kind != "b":
            values = widened(np.arange(256, dtype=np.uint8).view(self.dtype)).astype(np.float64)
            return np.unique(bits(self.admit(values[np.isfinite(values)]))).view(self.dtype)
        low, high = self.ends
        is_short = self.dtype.kind in "iu" and high - low < _FEW_VALUES
        return self.admit(np.arange(low, high + 1) if is_short else np.empty(0))


@lru_cache(maxsize=1024)
def domain_of(declared: Input, dtype: DType, rounds: bool) -> Domain:
    return Domain(declared, dtype, rounds)


def settled(case: Case, declared: Input) -> Input:
    """The declaration with the limits that it has in this case."""
    declared = declared.settled(
        case.shapes, case.dtypes, case.attrs, case.dtypes[case.outputs[0]] if case.outputs else case.dtype
    )
    if declared.name in reads_as_signed(case.op.inputs, case.dtypes):
        return replace(declared, integer_limit=declared.integer_limit or (1 << 63) - 1)
    return declared


@lru_cache(maxsize=8)
def domains(case: Case) -> dict[str, Domain]:
    """By input."""
    rounds = Step.ROUNDING in case.steps
    return {each.name: domain_of(settled(case, each), case.dtypes[each.name], rounds) for each in case.op.inputs}


def fill(tensor: Array, values: Values, domain: Domain, key: np.uint64, mapper: Mapper = map) -> Array:
    """With independent draws."""
    flat, (entries, loose_bits) = bits(tensor).reshape(-1), _table(values, domain)

    def fill_chunk(start: int) -> None:
        noise.pick(flat[start : start + _CHUNK], key, start, entries, loose_bits)

    list(mapper(fill_chunk, range(0, tensor.size, _CHUNK)))
    return tensor


@lru_cache(maxsize=1024)
def _table(values: Values, domain: Domain) -> tuple[Array, np.uint64]:
    """Equally likely bit patterns, and the mask of the low bits that each draw sets at random."""
    entries = bits(domain.admit(_samples(values, domain), subnormals=values is Values.TINY))
    whole = not domain.is_float or values in (Values.SMALL_INTEGERS, Values.NONZERO_INTEGERS, Values.SIGNS)
    loose_bits = 0 if whole else (1 << max(format_of(domain.dtype).digits - 1 - _KEPT_MANTISSA_BITS, 0)) - 1
    while domain.declared.has_range and loose_bits:
        # Random low bits must not carry a value out of its range.
        corners = widened(np.stack([entries | loose_bits, (entries | loose_bits) ^ loose_bits]).view(domain.dtype))
        safe = ((corners >= domain.ends[0]) & (corners <= domain.ends[1])).all(0)
        if safe.mean() > 0.9:
            entries = entries[safe]
            break
        loose_bits >>= 1
    return noise.shuffled(entries, loose_bits), np.uint64(loose_bits)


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
        case Values.LEVEL:
            return LEVEL + LEVEL_SPREAD * _samples(Values.TYPICAL, domain)
        case Values.SETTING if around := domain.declared.around:
            return around[0] + around[1] * _samples(Values.TYPICAL, domain)
        case Values.SETTING:
            return np.tile(np.exp2(quantiles * 4 - 3), 2)
        case Values.SMALL_INTEGERS:
            sizes = np.resize([0.0, 0, 0, 1, 2, 3], half)
        case Values.SIGNS:
            sizes = np.full(half, np.exp2(np.rint(np.log2((domain.declared.around or (0, 1))[1]))))
        case Values.NONZERO_INTEGERS:
            sizes = np.resize([1.0, 2], half)
    return np.concatenate([sizes, 0 - sizes])


def _wide_sizes(domain: Domain, quantiles: Array) -> Array:
    """Half of them spread over the binades of the whole range, and half where most functions bend."""
    top = np.log2(domain.large)
    if not domain.is_float:
        # Random shares, since even steps would leave the same low bits in all.
        shares = noise.below(1 << 62, _WIDE_INTEGERS, noise.stream("shares")).astype(np.longdouble) / 2.0**62
        return np.concatenate([np.exp2(shares * top), shares * (1 - 2.0**-20 * shares) * domain.large])
    bottom = max(np.log2(format_of(domain.dtype).smallest_normal), _LOWEST_BINADE if domain.rounds else -np.inf)
    binades = np.concatenate([bottom + quantiles * (top - bottom), (2 * quantiles - 1) * _CORE_BINADES])
    return np.asarray(np.exp2(binades))
