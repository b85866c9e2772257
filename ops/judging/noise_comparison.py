"""The noise test's limits, and the comparison of a kernel's errors with simulated ones."""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ops import Case
from ops.blocks import cut_to, part
from ops.bounds import Allowance, Step
from ops.dtypes import Array, format_of, widened
from ops.errors import ReferenceFaultError
from ops.evaluation import Expected, Sample
from ops.judging.criterion import TRANSFORM_GROWTH, Criterion
from ops.judging.noise_outcome import Excerpt, Excess, Outcome, Symptom
from ops.judging.residuals import measure, typical_size

ENOUGH_FOR_A_CLOSE_CALL = 2048
TIMES_NOISE = 2.0
"""How much more than the simulation a kernel may err, in the root mean square."""
COSTLY, _TIMES_NOISE_IF_COSTLY = 3.0, 1.1
"""A kernel that errs this many times more than one in float32 has to be as good as the simulation."""
_HARMFUL = 4.5
"""And one whose plain errors, not relative ones, are this many times as large has a step that needs float32."""
TIMES_AT_ONE_ELEMENT = 10.0
_TIMES_IN_ONE_ROW, _LEAST_ROW_LEAN, _SHORTEST_ROW = 2.5, 4, 16
"""How much more than any simulated row a row may lean, and by how many roundings in any case."""
_DEVIATIONS, _CLOSE_DEVIATIONS = 6.0, 4.0
_WIDER_IF_FLIPPED = 16
_SAMPLE_COUNTS = (2, 6, 16)
_BEYOND_DOUBT = 2.0
_MANY_ELEMENTS, _MOST_ALWAYS_KEPT = 1 << 16, 1 << 18
DECISIVE_BELOW = 0.05
"""The noise, as a share of the values."""
LEAST_COVERED = 0.9
_ONLY_FLOAT64_NOISE = 2.0**24
"""Values this far below the noise are the reference's own rounding errors."""
_NARROW_DIGITS = 16
_WIDE_LEAN = 2.0**-10
_TIMES_THE_WIDEST_FLIP = 3.0


def lean_roundoff(case: Case, allowance: Allowance, name: str) -> float:
    """Float32 code may lean by many of its own roundings, as tensor cores and polynomials do."""
    form = format_of(case.dtypes[name])
    digits = min(form.digits, case.arithmetic(allowance, name).step.digits)
    if digits < _NARROW_DIGITS:
        return 2.0**-digits
    # After many layers the noise may hide a small factor, which a lean still shows.
    return _WIDE_LEAN if Step.DEEP in case.steps else math.inf


class Leniency(NamedTuple):
    capped: bool
    """Applies the limit on 16-bit steps, which only makes sense on typical inputs, at sizes that the caller chose."""
    slack: float
    """Widens every limit."""


class Comparison:
    """Of the kernel's errors in some excerpts with simulated ones."""

    def __init__(
        self, case: Case, criterion: Criterion, name: str, excerpts: Sequence[Excerpt], leniency: Leniency
    ) -> None:
        self._case, self._name, self._excerpts = case, name, excerpts
        self._allowance, self._form = criterion.allowance, format_of(case.dtypes[name])
        self._growth = max(2 * TRANSFORM_GROWTH * criterion.transforms, leniency.slack)
        self._strict = self._allowance._replace(strict=True)
        self._capped = leniency.capped and case.arithmetic(self._strict, name) != case.arithmetic(self._allowance, name)
        self._samples: dict[Allowance, list[Array]] = {self._allowance: [], self._strict: []}
        for each in excerpts:
            each.evaluations.expected = each.evaluations.expected or criterion.expect(case, each.inputs, each.block)
        expected = [each.evaluations.expected[name] for each in excerpts]
        value, bound = (_joined(each) for each in zip(*expected, strict=True))
        got = _joined([widened(part(each.outputs[name], each.block[name])) for each in excerpts])
        self._usable = (np.abs(value) <= self._form.largest) & np.isfinite(got)
        self._hides_flips = False
        """A choice may have gone the other way, and the bounds don't show where. Only the simulations' own flips do."""
        if Step.CHOICE in case.steps:  # an element whose bound stands out may have gone the other way
            width = bound / (np.abs(value) + typical_size(value, self._form))
            usual = max(np.median(width[self._usable]), self._form.roundoff)
            unflipped = self._usable & np.isfinite(bound) & (width <= _WIDER_IF_FLIPPED * usual)
            is_layered = Step.PRODUCT in case.steps and unflipped.mean() < LEAST_COVERED
            self._hides_flips = is_layered or Expected(value, bound).says_nothing
            self._usable = self._usable if self._hides_flips else unflipped
        self._covered = bool(self._usable.mean() >= LEAST_COVERED)
        self._usable &= (value != 0) | (got != 0)
        self._row_length = expected[0].value.shape[-1] if expected[0].value.ndim else 1
        self._value, self._bound, got = map(self._where_usable, (value, bound, got))
        self._typical = typical_size(self._value, self._form)
        self._scale = np.abs(self._value) + self._typical
        self._errors = (got - self._value) / self._scale
        self._residuals = measure(got, self._value, self._bound, self._form, self._typical)

    def outcome(self) -> Outcome:
        """More samples are taken for as long as the kernel looks wrong."""
        if not self._residuals.nonzero:
            return Outcome(None, decisive=False)
        for count in _SAMPLE_COUNTS:
            try:
                symptom, share, noise = self._worst_symptom(count)
                if share <= 1:
                    return Outcome(None, self._covered and self._is_sharp(noise, count), share)
            except (IndexError, ReferenceFaultError):  # the roundings led it where the true values never do
                return Outcome(None, decisive=False)
            settled = share > _BEYOND_DOUBT or (count > _SAMPLE_COUNTS[0] and self._value.size >= _MANY_ELEMENTS)
            if (
                settled
                and not self._hides_flips
                and symptom is not Symptom.OUTLIERS
                and self._value.size >= ENOUGH_FOR_A_CLOSE_CALL
            ):
                break
        times = self._residuals.rms / noise
        if (
            symptom is not Symptom.OUTLIERS
            and self._residuals.lean * self._residuals.along > self._residuals.squares / 2
        ):
            symptom = Symptom.LEANS  # that is most of the error
        excess = Excess(symptom, times, self._residuals.lean, noise, self._typical, self._excerpts)
        return Outcome(excess, decisive=True, limit_used=share)

    def _where_usable(self, flat: Array) -> Array:
        return flat if self._usable.all() else flat[self._usable]

    def _worst_symptom(self, count: int) -> tuple[Symptom, float, float]:
        """With the share of its limit that the kernel takes, and the noise that it is measured by."""
        samples = self._simulated(self._allowance, count)
        noise = self._level(samples)
        if (share := self._lean_share(count, noise)) > 1:
            return Symptom.LEANS, share, noise
        if (overall := self._rms_share(TIMES_NOISE * noise)) > 1:
            return Symptom.TOO_LARGE, overall, noise
        if self._capped and self._rms_share(COSTLY * self._residuals.least_noise) > 1:
            in_float32 = self._simulated(self._strict, count)
            least = self._level(in_float32)
            if self._rms_share(COSTLY * least) > 1:
                if (share := self._harm_share(in_float32)) > 1:
                    return Symptom.HARMFUL_STEPS, share, least
                if (share := self._close_share(samples, noise)) > 1:
                    return Symptom.TOO_LARGE, share, noise
        return Symptom.OUTLIERS, max(overall, self._outlier_share(samples, noise), self._row_share(samples)), noise

    def _is_sharp(self, noise: float, count: int) -> bool:
        if noise > _ONLY_FLOAT64_NOISE * self._residuals.size:
            return True  # the terms cancel to zero, as in the gradient of a bias before a norm, and so did the kernel's
        wanted = DECISIVE_BELOW * self._residuals.size
        return noise < wanted or self._harmless_noise(count) < wanted

    def _harmless_noise(self, count: int) -> float:
        """Where the simulated 16-bit steps are far past their limit: the most noise that it lets through."""
        if not self._capped:
            return math.inf
        samples, in_float32 = (self._simulated(each, count) for each in (self._allowance, self._strict))
        if _rms(samples * self._scale) <= TIMES_NOISE * self._harm_limit(in_float32):
            return math.inf
        return max(_HARMFUL * self._level(in_float32), self._residuals.rms)

    def _simulated(self, allowance: Allowance, count: int) -> Array:
        """The errors of this many honest kernels."""
        samples = self._samples[allowance]
        samples += [self._sample(allowance, seed) for seed in range(len(samples) + 1, count + 1)]
        return np.array(samples)

    def _sample(self, allowance: Allowance, seed: int) -> Array:
        """Where it overflows, it errs by the element's whole size."""
        results = self._where_usable(_joined([self._simulate(each, allowance, seed) for each in self._excerpts]))
        stored = widened(results.astype(self._case.dtypes[self._name]))
        errors = (stored - self._value) / self._scale
        if not np.isfinite(errors).all():
            np.nan_to_num(errors, copy=False, nan=1, posinf=1, neginf=-1)
        return np.asarray(errors * self._growth)

    def _simulate(self, excerpt: Excerpt, allowance: Allowance, seed: int) -> Array:
        case, block = self._case, excerpt.block
        if not (results := excerpt.evaluations.simulated.get((allowance, seed))):
            tensors, region = cut_to(excerpt.inputs.tensors, block), block[case.outputs[0]]
            simulate = partial(case.simulate, tensors, allowance, region, Sample(seed))
            results = excerpt.inputs.memo((Sample(seed), allowance, block), simulate)
        if seed <= _SAMPLE_COUNTS[0] or sum(each.size for each in results.values()) <= _MOST_ALWAYS_KEPT:
            excerpt.evaluations.simulated[allowance, seed] = results
        return results[self._name]

    def _level(self, samples: Array) -> float:
        """The root mean square in the noisier of the two forms. A few huge errors don't raise it."""
        sizes = np.abs(samples)
        usual = max(map(_last_percentile, sizes)) if self._hides_flips else _last_percentile(sizes[:2].ravel())
        sizes = np.minimum(sizes, 8 * max(usual, self._residuals.least_noise))
        return max(_rms(sizes[::2]), _rms(sizes[1::2]), self._residuals.least_noise * self._growth)

    def _rms_share(self, limit: float) -> float:
        """A few huge errors don't count in full here either, and the fewer the elements, the more chance is allowed."""
        limit *= 1 + 2 / math.sqrt(self._residuals.nonzero)
        return _rms(np.minimum(np.abs(self._errors), 4 * limit)) / limit

    def _harm_share(self, in_float32: Array) -> float:
        """Of the errors themselves, so that results too small to matter don't count."""
        limit = self._harm_limit(in_float32)
        return _rms(np.minimum(np.abs(self._errors) * self._scale, 4 * limit)) / limit

    def _harm_limit(self, in_float32: Array) -> float:
        limit = _HARMFUL * max(_rms(in_float32 * self._scale), self._residuals.least_noise * self._typical)
        return limit * (1 + 2 / math.sqrt(self._residuals.nonzero))

    def _close_share(self, samples: Array, noise: float) -> float:
        """With this little slack, chance is taken from how far the samples differ among themselves."""
        own, levels = (np.sqrt(np.minimum(each**2, (8 * noise) ** 2).mean(-1)) for each in (self._errors, samples))
        usual = max(levels[::2].mean(), levels[1::2].mean())
        chance = _CLOSE_DEVIATIONS * _spread(levels)
        # A kernel is hardly both as far from the simulation as its form allows, and as unlucky as chance allows.
        return float(own / max(_TIMES_NOISE_IF_COSTLY * usual + chance / 2, usual + chance))

    def _lean_share(self, count: int, noise: float) -> float:
        roundoff = lean_roundoff(self._case, self._allowance, self._name)
        if abs(self._residuals.lean) <= roundoff / 2:
            return 0.0
        allowance, factor = self._allowance, 1.0
        if noise > TIMES_NOISE * _HARMFUL * self._residuals.least_noise:
            harmless = self._harmless_noise(count)
            if noise > TIMES_NOISE * harmless:  # no kernel may be that noisy, so it excuses no lean
                allowance, factor, noise = self._strict, _HARMFUL, harmless
        limit = 4 * TIMES_NOISE * noise
        errors, samples = (
            np.clip(each, -limit, limit) for each in (self._errors, factor * self._simulated(allowance, count))
        )
        own, slopes = errors @ self._direction, samples @ self._direction
        # Errors that a row shares make the slope vary more than independent ones would.
        scatter = float(np.linalg.norm((errors - own * self._value / self._scale) * self._direction))
        chance = _DEVIATIONS * max(_spread(slopes), scatter, noise * float(np.linalg.norm(self._direction)))
        if abs(own) <= max(roundoff / 2, np.abs(slopes).max() + chance):
            return 0.0
        # Roundings to the format's own numbers can lean where scaled ones don't, as just below a whole number.
        plain = np.clip(factor * self._sample(allowance, seed=0), -limit, limit) @ self._direction
        return float(abs(own) / max(roundoff / 2, max(abs(plain), *np.abs(slopes)) + chance))

    def _row_share(self, samples: Array) -> float:
        """A few rows that lean add little to the whole, and none of their elements need stand out."""
        least = _LEAST_ROW_LEAN * lean_roundoff(self._case, self._allowance, self._name)
        if self._row_length < _SHORTEST_ROW or least == math.inf:
            return 0.0
        rows, relative = np.flatnonzero(self._usable) // self._row_length, self._value / self._scale
        signals = np.bincount(rows, relative**2)
        signals = np.maximum(signals, signals.mean())
        own, *simulated = (np.abs(np.bincount(rows, each * relative) / signals) for each in (self._errors, *samples))
        return float(
            own.max() / max(_TIMES_IN_ONE_ROW * np.max(simulated), _DEVIATIONS * _rms(np.array(simulated)), least)
        )

    @cached_property
    def _direction(self) -> Array:
        return np.asarray(self._value / self._scale / self._residuals.signal)

    def _outlier_share(self, samples: Array, noise: float) -> float:
        """An element has to stand out from its own noise, and also take far more of its bound than the samples do."""
        if self._hides_flips:
            noise = max(noise, np.abs(samples).max() * _TIMES_THE_WIDEST_FLIP / TIMES_AT_ONE_ELEMENT)
        shares = np.abs(self._errors) / np.maximum(np.sqrt(np.square(samples).mean(0)), noise)
        bounded = np.isfinite(self._bound) & (self._bound > 0)
        if shares.max() > TIMES_AT_ONE_ELEMENT and bounded.any():
            per_bound = self._scale[bounded] / self._bound[bounded]
            of_bound = (
                np.abs(self._errors[bounded]) * per_bound / max(_rms(samples[:, bounded] * per_bound), math.ulp(0))
            )
            shares[bounded] = np.minimum(shares[bounded], of_bound)
        return float(shares.max()) / TIMES_AT_ONE_ELEMENT


def _joined(parts: Sequence[Array]) -> Array:
    return np.concatenate([np.ravel(each) for each in parts]) if parts[1:] else np.ravel(parts[0])


def _last_percentile(sizes: Array) -> float:
    """As `np.quantile` gives it. That asks for several ranks at once, which NumPy finds ten times more slowly."""
    rank, between = divmod(0.99 * (sizes.size - 1), 1)
    largest = np.partition(sizes, int(rank))[int(rank) :]
    return float(largest[0] + between * (largest[1:].min() - largest[0]) if between else largest[0])


def _spread(of_samples: Array) -> float:
    """The standard deviation within each of the simulation's two forms."""
    return _rms(np.concatenate([each - each.mean() for each in (of_samples[::2], of_samples[1::2])]))


def _rms(values: Array) -> float:
    return math.sqrt(np.square(values).mean())
