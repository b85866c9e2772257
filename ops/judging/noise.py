"""The noise test: is a kernel's error larger than honest rounding noise, or does it lean one way?

The bound is a worst case for each element, and in 16 bits or after many steps it is far above any real kernel's error.
So on typical inputs the errors are also compared, as a whole, with those of simulated honest kernels. Most kernels err
no more than a single rounding does, which settles it with no simulation. Otherwise only the blocks that err most are
simulated, so the cost stays flat.
"""

import math
from collections.abc import Iterator, Sequence

from ops import Case
from ops.bounds import Step
from ops.judging.criterion import Criterion
from ops.judging.noise_comparison import (
    COSTLY,
    DECISIVE_BELOW,
    ENOUGH_FOR_A_CLOSE_CALL,
    LEAST_COVERED,
    TIMES_AT_ONE_ELEMENT,
    TIMES_NOISE,
    Comparison,
    Leniency,
    lean_roundoff,
)
from ops.judging.noise_outcome import Excerpt, Outcome
from ops.judging.residuals import Residuals, pooled

_ENOUGH_ELEMENTS = 256
_MOST_BLOCKS = 16


def applies(case: Case, criterion: Criterion, name: str) -> bool:
    dtype = case.dtypes[name]
    if case.has_many_answers(name):  # the simulations may have taken another than the kernel
        return False
    return not criterion.tolerance and Step.ROUNDING in case.steps and dtype.kind not in "iub" and dtype.itemsize > 1


def elements_needed(so_far: Residuals) -> int:
    noisy, leans = so_far.rms > COSTLY * so_far.least_noise, abs(so_far.lean) * so_far.size > so_far.least_noise
    return ENOUGH_FOR_A_CLOSE_CALL if noisy or leans else _ENOUGH_ELEMENTS


def examine(case: Case, criterion: Criterion, name: str, excerpts: Sequence[Excerpt], leniency: Leniency) -> Outcome:
    roundoff = lean_roundoff(case, criterion.allowance, name)
    groups = [group for group in _grouped(excerpts, roundoff) if any(each.residuals.elements for each in group)]
    shares = [_limits_used(pooled(each.residuals for each in group), roundoff, leniency) for group in groups]
    by_limit = list(zip(*shares, strict=True))
    doubtful = dict.fromkeys(each.index(max(each)) for each in by_limit if max(each) > 1)
    whole = pooled(each.residuals for each in excerpts)
    covered = whole.elements >= LEAST_COVERED * (whole.elements + whole.overflowed)
    decisive = covered and whole.least_noise < DECISIVE_BELOW * whole.size
    used = [] if doubtful else list(map(max, by_limit))
    for at in doubtful:
        outcome = Comparison(case, criterion, name, groups[at], leniency).outcome()
        if outcome.excess:
            return outcome
        decisive &= outcome.decisive
        used += [] if outcome.limit_used is None else [outcome.limit_used]
    return Outcome(None, decisive, max(used, default=None))


def _limits_used(errors: Residuals, roundoff: float, leniency: Leniency) -> tuple[float, float, float]:
    """The shares of the limits on noise, on one element's error and on lean, if the kernel may round only once."""
    lean, least = abs(errors.lean) / (roundoff / 2) / leniency.slack, errors.least_noise
    if not errors.squares:
        return 0.0, 0.0, lean
    noise, largest = errors.rms / least / TIMES_NOISE, errors.largest / least / TIMES_AT_ONE_ELEMENT
    return noise / leniency.slack, largest / leniency.slack, lean


def _grouped(excerpts: Sequence[Excerpt], roundoff: float) -> Iterator[Sequence[Excerpt]]:
    """Neighbours together, until they have enough elements."""
    wanted = _ENOUGH_ELEMENTS if roundoff == math.inf else ENOUGH_FOR_A_CLOSE_CALL
    size = min(-(-wanted // max(excerpts[0].residuals.elements, 1)), _MOST_BLOCKS)
    return (excerpts[start : start + size] for start in range(0, len(excerpts), size))
