"""How well a guess fits, by its values alone at a few places. That is cheap enough for hundreds of guesses."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from app.worker.diagnosis import factors, honest
from app.worker.diagnosis.evidence import FITTED_LEAST, Evidence
from app.worker.diagnosis.slips.changes import Change, Omitted, filled
from ops.dtypes import Array
from ops.errors import ReferenceFaultError

LEAST_GAIN = 12
"""By how much a guess has to lower the loss."""
_MOST_WORK, _LEAST_WORK = 1 << 25, 1 << 16
_RANKED_ON, _RANKED_WRONG = 4096, 256
_FIT_STEPS = 5
_NEARLY = 0.05
_LIBRARY_LEAN = 8  # roundings


class Ranking:
    def __init__(self, probe: Evidence) -> None:
        self._probe = probe
        wrong, size = np.flatnonzero(probe.wrong), probe.got.size
        # Drawn, since a stride could keep to one column.
        spread = np.random.default_rng(0).permutation(size)[:_RANKED_ON]
        self._places = np.union1d(spread, wrong[:: max(wrong.size // _RANKED_WRONG, 1)])
        self._got, self.value = self.ranked(probe.got), self.ranked(probe.bounded.value)
        self._deviation = self.ranked(np.hypot(probe.deviation, honest.storing(probe.got, probe.dtype)))
        work = max(probe.work * len(probe.case.outputs), _LEAST_WORK)  # each wrong output has its own fitting
        self.evaluations_left = _MOST_WORK // work if probe.is_affordable else 0
        self.unexplained = self.loss(self.value)

    def comes_close(self, values: Array) -> bool:
        """It takes away nearly all of nearly every wrong element's error, and spoils no right one."""
        before, after = (np.abs(self._got - each) for each in (self.value, values))
        wrong = self.ranked(self._probe.wrong)
        if (
            np.unique(self._got[wrong]).size < 2 * FITTED_LEAST
            or (after > 2 * before + 4 * self._deviation).mean() > 0.01
        ):
            return False
        return bool(np.quantile(after[wrong] / before[wrong], 0.9) < _NEARLY)

    def ranked(self, values: Array) -> Array:
        return np.asarray(values.reshape(-1)[self._places])

    def loss(self, values: Array | None) -> float:
        """It grows only slowly with an error, so that no few elements decide."""
        if values is None:
            return math.inf
        return float(np.log1p(honest.deviations_off(self._got, values, self._deviation, self._probe.dtype) ** 2).sum())

    def values_with(self, change: Change, omits: Omitted = None) -> Array | None:
        if self.evaluations_left <= 0 or self._probe.patience.has_run_out:
            return None
        try:
            problem = change(self._probe.problem)
            self.evaluations_left -= 1
            with self._probe.patience.spending():
                values = filled(problem.values(), omits, self._probe.bounded.value)
        except ReferenceFaultError as error:
            self.evaluations_left *= not error.fatal
            return None
        except (ValueError, IndexError, TypeError, ArithmeticError):  # the op does not take what was made up for it
            return None
        return self.ranked(values) if values.shape == self._probe.got.shape else None

    def fit(
        self,
        values_at: Callable[[float], Array | None],
        right: float,
        starts: Sequence[float],
        named: Mapping[str, float],
    ) -> tuple[Array, str, float] | None:
        """By secant steps. Gives the simplest number that does as well as the best, after its values and its text."""
        points = [(self.unexplained, right, self.value)]

        def visit(number: float) -> float:
            if (values := values_at(number)) is not None:
                points.append((self.loss(values), number, values))
            return self.loss(values)

        for start in starts:
            visit(start)
        for turn in range(_FIT_STEPS if len(points) > 1 else 0):
            before, number, values = min(points, key=lambda point: point[0])
            others = [point for point in points if point[1] != number]
            if not others:
                break
            _, other, other_values = min(others, key=lambda point: abs(point[1] - number))
            step = self._median_step(values, (other_values - values) / (other - number))
            if not step or (visit(number + step) > before * 0.99 and turn):
                break
        loss, number, values = min(points, key=lambda point: point[0])
        # A library's own lean is no mistake.
        is_slight = abs(number - right) < _LIBRARY_LEAN * self._probe.criterion.arithmetic.library.roundoff * abs(right)
        if is_slight or loss > self.unexplained - LEAST_GAIN:
            return None
        as_good = loss * 1.02 + 2 + min(self._places.size / 100, self.unexplained / 500)
        for text, simple in _simplest_first(number, right, named) if loss < self.unexplained * 0.9 else ():
            if visit(simple) <= as_good:
                return points[-1][2], text, simple
        return values, factors.shown(number), number

    def _median_step(self, values: Array, slopes: Array) -> float:
        steps = (self._got - values) / slopes
        weights = np.abs(slopes) / (self._deviation + 1e-12 * np.abs(values))
        usable = np.isfinite(steps) & np.isfinite(weights) & (weights > 0)
        if not usable.any():
            return 0.0
        weights = np.minimum(weights[usable], np.quantile(weights[usable], 0.99))
        return float(np.quantile(steps[usable], 0.5, weights=weights, method="inverted_cdf"))


def _simplest_first(number: float, right: float, named: Mapping[str, float]) -> Iterator[tuple[str, float]]:
    reach = min(abs(number - right), abs(number)) / 8
    near = [(text, value) for text, value in named.items() if abs(value - number) <= reach]
    yield from near[:4]
    rounded = dict.fromkeys([0.0, *(float(f"{number:.{digits}g}") for digits in range(1, 8))])
    for value in rounded:
        if abs(value - number) <= abs(number - right) / 4:
            yield factors.shown(value), value
