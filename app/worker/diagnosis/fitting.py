"""Finding the mistake that accounts for a whole output.

Guesses are ranked on a small block by their values alone. The best has to leave only honest noise, and to explain far
better than the reference does: lying within the bound is not enough, since in 16 bits nearly any guess does.
"""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from app.worker.diagnosis import factors, honest, slips
from app.worker.diagnosis.evidence import Evidence
from app.worker.diagnosis.slips import Change, Family, Omitted
from ops import Expected
from ops.dtypes import Array, is_float
from ops.errors import ReferenceFaultError
from ops.layout import Along

# The work is counted, so that a replay finds the same. The clock only stops a reference that is slow for its size.
_MOST_WORK, _LEAST_WORK, _MOST_SECONDS = 1 << 25, 1 << 16, 10
_RANKED_ON, _RANKED_WRONG = 4096, 256
_CONFIRMED = 3
_FITTED_LEAST = 6
_FIT_STEPS = 5
_LEAST_GAIN = 12
_LEFT_OVER = 0.5
"""The share of the reference's loss that a guess may leave."""
_HONEST_RMS = 1.5
_SHORTEST_ROW = 8
_LIBRARY_LEAN = 8  # roundings


class Explanation(NamedTuple):
    text: str
    rounds_to: str | None = None
    """Set if the formula is right, and an input is taken in this narrower format."""
    by_row: bool = False
    """It names only the errors' form, which a row's sum in too narrow a format would give too."""


class _Guess(NamedTuple):
    loss: float
    explanation: Explanation
    holds: Callable[[], bool]


class Fitting:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._probe = evidence, evidence.probe
        probe = self._probe
        wrong, size = np.flatnonzero(probe.wrong), probe.got.size
        # Drawn, since a stride could keep to one column.
        spread = np.random.default_rng(0).permutation(size)[:_RANKED_ON]
        self._places = np.union1d(spread, wrong[:: max(wrong.size // _RANKED_WRONG, 1)])
        self._got, self._value = self._ranked(probe.got), self._ranked(probe.bounded.value)
        self._deviation = self._ranked(np.hypot(probe.deviation, honest.storing(probe.got, probe.dtype)))
        self._evaluations_left = _MOST_WORK // max(probe.work, _LEAST_WORK) if probe.is_affordable else 0
        self._deadline = time.monotonic() + _MOST_SECONDS
        self._unexplained = self._loss(self._value)

    @cached_property
    def explanation(self) -> Explanation | None:
        for guesses in (self._guesses, self._by_row()):
            remaining = [each for each in guesses if each.loss < self._unexplained - _LEAST_GAIN]
            for _ in range(min(_CONFIRMED, len(remaining))):
                least = min(each.loss for each in remaining)
                # Of those that do about as well, the first is the plainest.
                best = next(each for each in remaining if each.loss <= _about(least))
                if best.holds():
                    return best.explanation
                remaining.remove(best)
        return None

    @property
    def is_systematic(self) -> bool:
        """Some mistake in the formula accounts for much of the error, if not for all. Rounding noise has none."""
        limit = min(self._unexplained * 0.7, self._unexplained - _LEAST_GAIN)
        if (found := self.explanation) and not found.by_row:
            return not found.rounds_to
        return any(each.loss < limit and not each.explanation.rounds_to for each in self._guesses)

    @cached_property
    def _guesses(self) -> list[_Guess]:
        if not is_float(self._probe.dtype):
            return list(self._slips())
        # The fits get their share of the work first, but a guess with nothing fitted wins a tie.
        scaled, fitted = list(self._scaled()), list(self._fitted_slips())
        named = [each for each in scaled if " = " in each.explanation.text]
        return [*named, *self._slips(), *scaled, *fitted]

    def _ranked(self, values: Array) -> Array:
        return np.asarray(values.reshape(-1)[self._places])

    def _loss(self, values: Array | None) -> float:
        """It grows only slowly with an error, so that no few elements decide."""
        if values is None:
            return math.inf
        return float(np.log1p(honest.deviations_off(self._got, values, self._deviation, self._probe.dtype) ** 2).sum())

    def _values(self, change: Change, omits: Omitted = None) -> Array | None:
        if self._evaluations_left <= 0 or time.monotonic() > self._deadline:
            return None
        try:
            problem = change(self._probe.problem)
            self._evaluations_left -= 1
            values = _filled(problem.values(), omits, self._probe.bounded.value)
        except ReferenceFaultError as error:
            self._evaluations_left *= not error.fatal
            return None
        except (ValueError, IndexError, TypeError, ArithmeticError):  # the op does not take what was made up for it
            return None
        return self._ranked(values) if values.shape == self._probe.got.shape else None

    def _slips(self) -> Iterator[_Guess]:
        for text, change, rounds_to, omits in slips.slips(self._probe.problem) if self._evaluations_left > 0 else ():
            loss = self._loss(self._values(change, omits))
            yield _Guess(loss, Explanation(text, rounds_to), partial(self._holds, change, omits))

    def _fitted_slips(self) -> Iterator[_Guess]:
        def reproduces(change: Change) -> bool:
            values = self._values(change)
            return values is not None and np.allclose(values, self._value, rtol=1e-9, atol=0, equal_nan=True)

        reserved = self._evaluations_left // 2
        for family in slips.families(self._probe.problem, reproduces):
            if self._evaluations_left <= reserved:
                return
            if found := self._fit(partial(self._member, family), family.right, family.starts, family.named):
                loss, text, number = found
                holds = partial(self._holds, partial(family.change, number), fitted=1)
                yield _Guess(loss, Explanation(family.text(text)), holds)

    def _member(self, family: Family, number: float) -> Array | None:
        return self._values(partial(family.change, number))

    def _scaled(self) -> Iterator[_Guess]:
        if found := self._fit(lambda factor: self._value * factor, 1.0, [2.0], factors.named(self._probe.case)):
            loss, text, factor = found
            holds = partial(self._holds_afterwards, np.array(factor), np.array(0.0))
            yield _Guess(loss, Explanation("the sign is flipped" if factor == -1 else f"scaled by {text}"), holds)

    def _by_row(self) -> Iterator[_Guess]:
        probe = self._probe
        value, layout = probe.bounded.value, probe.case.layout[probe.name]
        axes = tuple(axis for axis, dim in enumerate(layout) if isinstance(dim, Along)) or (value.ndim - 1,)
        if not is_float(probe.dtype) or value.ndim < 2 or math.prod(value.shape[at] for at in axes) < _SHORTEST_ROW:
            return
        errors = probe.got - value
        weights = np.nan_to_num(1 / np.hypot(probe.deviation, honest.storing(probe.got, probe.dtype)) ** 2, posinf=0)
        slope, offset = (
            np.nan_to_num(np.nansum(weights * errors * each, axes, keepdims=True))
            / np.maximum(np.nansum(weights * each * each, axes, keepdims=True), math.ulp(0))
            for each in (value, np.ones(()))
        )
        if slope.size < 2:
            return
        span = " to ".join(factors.shown(1 + float(f"{end(slope):.3g}")) for end in (np.min, np.max))
        shifts = f"{offset.min():+.3g} to {offset.max():+.3g}"
        for text, factor, added in (
            (f"each row is scaled by a factor of its own, from {span}", 1 + slope, np.array(0.0)),
            (f"each row is off by an amount of its own, from {shifts} (is a term lost?)", np.array(1.0), offset),
        ):
            holds = partial(self._holds_afterwards, factor, added)
            yield _Guess(self._loss(self._ranked(value * factor + added)), Explanation(text, by_row=True), holds)

    def _fit(
        self,
        values_at: Callable[[float], Array | None],
        right: float,
        starts: Sequence[float],
        named: Mapping[str, float],
    ) -> tuple[float, str, float] | None:
        """By secant steps. Gives the loss, text and value of the simplest number that does as well as the best."""
        points = [(self._unexplained, right, self._value)]

        def visit(number: float) -> float:
            if (values := values_at(number)) is not None:
                points.append((self._loss(values), number, values))
            return self._loss(values)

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
        loss, number, _ = min(points, key=lambda point: point[0])
        # A library's own lean is no mistake.
        is_slight = abs(number - right) < _LIBRARY_LEAN * self._probe.criterion.arithmetic.library.roundoff * abs(right)
        if is_slight or loss > self._unexplained - _LEAST_GAIN:
            return None
        for text, simple in _simplest_first(number, right, named) if loss < self._unexplained * 0.9 else ():
            if (simple_loss := visit(simple)) <= loss * 1.02 + 2:
                return simple_loss, text, simple
        return loss, f"{number:.8g}", number

    def _median_step(self, values: Array, slopes: Array) -> float:
        steps = (self._got - values) / slopes
        weights = np.abs(slopes) / (self._deviation + 1e-12 * np.abs(values))
        usable = np.isfinite(steps) & np.isfinite(weights) & (weights > 0)
        if not usable.any():
            return 0.0
        weights = np.minimum(weights[usable], np.quantile(weights[usable], 0.99))
        return float(np.quantile(steps[usable], 0.5, weights=weights, method="inverted_cdf"))

    def _holds(self, change: Change, omits: Omitted = None, fitted: int = 0) -> bool:
        """On the probe by its own noise, and on all the evidence by its own bound."""
        probe, evidence = self._probe, self._evidence

        def whole(expected: Expected, like: Evidence) -> Expected:
            unknown = np.broadcast_to(np.inf, like.got.shape)
            return Expected(_filled(expected.value, omits, like.bounded.value), _filled(expected.bound, omits, unknown))

        try:
            problem = change(probe.problem)
            expected = problem.expected(probe.criterion)
            noise = Expected(expected.value, honest.deviation(problem, probe.criterion, expected))
            if not self._leaves_noise(whole(expected, probe), whole(noise, probe).bound, fitted):
                return False
            if probe is not evidence:
                expected = change(evidence.problem).expected(evidence.criterion)
        except (ReferenceFaultError, IndexError):
            return False
        return not evidence.criterion.wrong(evidence.got, whole(expected, evidence), evidence.dtype).any()

    def _holds_afterwards(self, factor: Array, added: Array) -> bool:
        """For a change to the result itself, which may round once more."""
        probe = self._probe

        def changed(expected: Expected) -> Expected:
            value = expected.value * factor + added
            return Expected(value, 2 * expected.bound * np.abs(factor) + 8 * honest.storing(value, probe.dtype))

        expected = changed(probe.bounded)
        deviation = np.hypot(probe.deviation * np.abs(factor), honest.storing(expected.value, probe.dtype))
        if not self._leaves_noise(expected, deviation, max(factor.size, added.size)):
            return False
        whole = self._evidence
        return (
            bool(factor.ndim or added.ndim)
            or not whole.criterion.wrong(whole.got, changed(whole.bounded), whole.dtype).any()
        )

    def _leaves_noise(self, guess: Expected, deviation: Array, fitted: int) -> bool:
        probe = self._probe
        if probe.criterion.wrong(probe.got, guess, probe.dtype).any():
            return False
        value = probe.bounded.value
        before, after, moved = (
            honest.deviations_off(*pair, deviation, probe.dtype)
            for pair in ((probe.got, value), (probe.got, guess.value), (guess.value, value))
        )
        touched = (moved > 0.25) | probe.wrong
        if np.isinf(deviation[probe.wrong]).mean() > 0.5 or not (moved > 0.25).any():
            return False
        if fitted and np.unique(value[touched][: 1000 * fitted]).size < _FITTED_LEAST * fitted:
            return False
        lost, left = (float(np.log1p(each[touched] ** 2).sum()) for each in (before, after))
        rms = math.sqrt(np.square(np.minimum(after[touched], 8 * _HONEST_RMS)).mean())
        return rms <= _HONEST_RMS and left <= min(_LEFT_OVER * lost, lost - _LEAST_GAIN)


def _filled(values: Array, omits: Omitted, otherwise: Array) -> Array:
    if omits is None:
        return values
    (axis, cut), filled = omits, otherwise.copy()
    filled.swapaxes(0, axis)[np.delete(np.arange(filled.shape[axis]), cut)] = values.swapaxes(0, axis)
    return filled


def _about(loss: float) -> float:
    return loss * 1.05 + 2


def _simplest_first(number: float, right: float, named: Mapping[str, float]) -> Iterator[tuple[str, float]]:
    reach = min(abs(number - right), abs(number)) / 8
    near = [(text, value) for text, value in named.items() if abs(value - number) <= reach]
    yield from near[:4]
    rounded = dict.fromkeys([0.0, *(float(f"{number:.{digits}g}") for digits in range(1, 8))])
    for value in rounded:
        if abs(value - number) <= abs(number - right) / 4:
            yield factors.shown(value), value
