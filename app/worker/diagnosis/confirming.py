"""Whether a guess accounts for a whole output.

It has to leave only honest noise, and to explain far better than the reference does. Lying within the bound is not
enough, since in 16 bits nearly any guess does.
"""

import math

import numpy as np

from app.worker.diagnosis import honest
from app.worker.diagnosis.evidence import FITTED_LEAST, GUESSED_LEAST, Evidence
from app.worker.diagnosis.ranking import LEAST_GAIN
from app.worker.diagnosis.slips.changes import Change, Omitted, filled
from ops import Expected
from ops.dtypes import Array
from ops.errors import ReferenceFaultError

_LEFT_OVER, _LEFT_OVER_BY_ROW = 0.5, 0.25
"""Shares of the reference's loss that a guess may leave."""
_HONEST_RMS = 1.5


def holds(evidence: Evidence, change: Change, omits: Omitted = None, fitted: int = 0) -> bool:
    """On the probe by its own noise, and on all the evidence by its own bound."""
    probe = evidence.probe

    def whole(expected: Expected, like: Evidence) -> Expected:
        unknown = np.broadcast_to(np.inf, like.got.shape)
        return Expected(filled(expected.value, omits, like.bounded.value), filled(expected.bound, omits, unknown))

    try:
        problem = change(probe.problem)
        expected = problem.expected(probe.criterion)
        with probe.patience.spending():
            noise = Expected(expected.value, honest.deviation(problem, probe.criterion, expected))
        if not _leaves_noise(probe, whole(expected, probe), whole(noise, probe).bound, fitted):
            return False
        if probe is not evidence:
            expected = change(evidence.problem).expected(evidence.criterion)
    except (ReferenceFaultError, IndexError):
        return False
    return not evidence.criterion.wrong(evidence.got, whole(expected, evidence), evidence.dtype).any()


def holds_afterwards(evidence: Evidence, factor: Array, added: Array) -> bool:
    """For a change to the result itself, which may round once more."""
    probe = evidence.probe

    def changed(expected: Expected) -> Expected:
        value = expected.value * factor + added
        return Expected(value, 2 * expected.bound * np.abs(factor) + 8 * honest.storing(value, probe.dtype))

    expected = changed(probe.bounded)
    deviation = np.hypot(probe.deviation * np.abs(factor), honest.storing(expected.value, probe.dtype))
    if not _leaves_noise(probe, expected, deviation, max(factor.size, added.size)):
        return False
    return (
        bool(factor.ndim or added.ndim)
        or not evidence.criterion.wrong(evidence.got, changed(evidence.bounded), evidence.dtype).any()
    )


def _leaves_noise(probe: Evidence, guess: Expected, deviation: Array, fitted: int) -> bool:
    if probe.criterion.wrong(probe.got, guess, probe.dtype).any():
        return False
    value = probe.bounded.value
    before, after, moved = (
        honest.deviations_off(*pair, deviation, probe.dtype)
        for pair in ((probe.got, value), (probe.got, guess.value), (guess.value, value))
    )
    touched = (moved > 0.25) | probe.wrong
    if np.isinf(deviation[probe.wrong]).mean() > 0.5 or np.count_nonzero(moved > 0.25) < GUESSED_LEAST:
        return False
    if fitted and np.unique(value[touched][: 1000 * fitted]).size < FITTED_LEAST * fitted:
        return False
    lost, left = (float(np.log1p(each[touched] ** 2).sum()) for each in (before, after))
    rms = math.sqrt(np.square(np.minimum(after[touched], 8 * _HONEST_RMS)).mean())
    return rms <= _HONEST_RMS and left <= min(
        (_LEFT_OVER_BY_ROW if fitted > 1 else _LEFT_OVER) * lost, lost - LEAST_GAIN
    )
