"""Finding the mistake that accounts for a whole output.

Guesses are ranked on a small block by their values alone. The best has to leave only honest noise, and to explain far
better than the reference does: lying within the bound is not enough, since in 16 bits nearly any guess does.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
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

_MOST_WORK, _LEAST_WORK = 1 << 25, 1 << 16
_RANKED_ON, _RANKED_WRONG = 4096, 256
_CONFIRMED = 3
_GUESSED_LEAST, _FITTED_LEAST = 3, 6
_FIT_STEPS = 5
_LEAST_GAIN = 12
_LEFT_OVER, _LEFT_OVER_BY_ROW, _SYSTEMATIC = 0.5, 0.25, 0.7
"""Shares of the reference's loss that a guess may leave."""
_NEARLY = 0.05
_HONEST_RMS = 1.5
_SHORTEST_ROW = 8
_LIBRARY_LEAN = 8  # roundings


class Explanation(NamedTuple):
    text: str
    rounds_to: str | None = None
    """Set if the formula is right, and an input is taken in this narrower format."""
    by_row: bool = False
    """It names only the errors' form, which a row's sum in too narrow a format would give too."""
    is_roundabout: bool = False
    """A simple pattern in the wrong values would say more."""


class _Guess(NamedTuple):
    values: Array | None
    """At the places that are ranked on. None if the reference can't be run that way."""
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
        work = max(probe.work * len(probe.case.outputs), _LEAST_WORK)  # each wrong output has its own fitting
        self._evaluations_left = _MOST_WORK // work if probe.is_affordable else 0
        self._unexplained = self._loss(self._value)

    @cached_property
    def explanation(self) -> Explanation | None:
        for guesses in (self._guesses, self._better(self._by_row())):
            if found := next((each for each in guesses[:_CONFIRMED] if each.holds()), None):
                return found.explanation
        if self._guesses and self._comes_close(best := self._guesses[0]):
            return Explanation(f"nearly, but not quite: {best.explanation.text}", is_roundabout=True)
        return None

    @property
    def is_systematic(self) -> bool:
        """Some mistake in the formula accounts for much of the error, if not for all. Rounding noise has none."""
        if (found := self.explanation) and not found.by_row:
            return not found.rounds_to
        mistakes = (each for each in self._guesses if not each.explanation.rounds_to)
        return any(self._loss(each.values) < _SYSTEMATIC * self._unexplained for each in mistakes)

    @cached_property
    def _guesses(self) -> list[_Guess]:
        if not is_float(self._probe.dtype):
            return self._better(self._slips())
        # The fits get their share of the work first, but a guess with nothing fitted wins a tie.
        (named, unnamed), fitted = self._scaled(), list(self._fitted_slips())
        return self._better([*named, *self._slips(), *unnamed, *fitted])

    def _better(self, guesses: Iterable[_Guess]) -> list[_Guess]:
        """Those that beat the reference, best first. Of those that do about as well, the earlier is the plainer."""
        losses = [
            (loss, each) for each in guesses if (loss := self._loss(each.values)) < self._unexplained - _LEAST_GAIN
        ]
        least = min((loss for loss, _ in losses), default=0)
        return [each for _, each in sorted(losses, key=lambda pair: max(pair[0], least * 1.05 + 2))]

    def _comes_close(self, guess: _Guess) -> bool:
        """It takes away nearly all of nearly every wrong element's error, and spoils no right one."""
        if guess.values is None or guess.explanation.rounds_to or not is_float(self._probe.dtype):
            return False
        before, after = (np.abs(self._got - each) for each in (self._value, guess.values))
        wrong = self._ranked(self._probe.wrong)
        if (
            np.unique(self._got[wrong]).size < 2 * _FITTED_LEAST
            or (after > 2 * before + 4 * self._deviation).mean() > 0.01
        ):
            return False
        return bool(np.quantile(after[wrong] / before[wrong], 0.9) < _NEARLY)

    def _ranked(self, values: Array) -> Array:
        return np.asarray(values.reshape(-1)[self._places])

    def _loss(self, values: Array | None) -> float:
        """It grows only slowly with an error, so that no few elements decide."""
        if values is None:
            return math.inf
        return float(np.log1p(honest.deviations_off(self._got, values, self._deviation, self._probe.dtype) ** 2).sum())

    def _values(self, change: Change, omits: Omitted = None) -> Array | None:
        if self._evaluations_left <= 0 or self._probe.patience.has_run_out:
            return None
        try:
            problem = change(self._probe.problem)
            self._evaluations_left -= 1
            with self._probe.patience.spending():
                values = _filled(problem.values(), omits, self._probe.bounded.value)
        except ReferenceFaultError as error:
            self._evaluations_left *= not error.fatal
            return None
        except (ValueError, IndexError, TypeError, ArithmeticError):  # the op does not take what was made up for it
            return None
        return self._ranked(values) if values.shape == self._probe.got.shape else None

    def _slips(self) -> Iterator[_Guess]:
        for text, change, rounds_to, omits in slips.slips(self._probe.problem) if self._evaluations_left > 0 else ():
            yield _Guess(self._values(change, omits), Explanation(text, rounds_to), partial(self._holds, change, omits))

    def _fitted_slips(self) -> Iterator[_Guess]:
        def reproduces(change: Change) -> bool:
            values = self._values(change)
            return values is not None and np.allclose(values, self._value, rtol=1e-9, atol=0, equal_nan=True)

        reserved = self._evaluations_left // 2
        for family in slips.families(self._probe.problem, reproduces):
            if self._evaluations_left <= reserved:
                return
            if found := self._fit(partial(self._member, family), family.right, family.starts, family.named):
                values, text, number = found
                holds = partial(self._holds, partial(family.change, number), fitted=1)
                yield _Guess(values, Explanation(family.text(text), is_roundabout=not family.right), holds)

    def _member(self, family: Family, number: float) -> Array | None:
        return self._values(partial(family.change, number))

    def _scaled(self) -> tuple[list[_Guess], list[_Guess]]:
        """The result times a factor: in the first list if that has a name, else in the second."""
        named = factors.named(self._probe.case)
        if not (found := self._fit(lambda factor: self._value * factor, 1.0, [2.0], named)):
            return [], []
        values, text, factor = found
        guess = _Guess(
            values, Explanation(f"scaled by {text}"), partial(self._holds_afterwards, np.array(factor), np.array(0.0))
        )
        return ([guess], []) if text in named else ([], [guess])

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
            # The smallest values weigh most, and can bend a row's fit where the large errors stay.
            if np.nansum(np.abs(probe.got - (value * factor + added))) > np.nansum(np.abs(errors)) / 2:
                continue
            holds = partial(self._holds_afterwards, factor, added)
            yield _Guess(
                self._ranked(value * factor + added), Explanation(text, by_row=True, is_roundabout=True), holds
            )

    def _fit(
        self,
        values_at: Callable[[float], Array | None],
        right: float,
        starts: Sequence[float],
        named: Mapping[str, float],
    ) -> tuple[Array, str, float] | None:
        """By secant steps. Gives the simplest number that does as well as the best, after its values and its text."""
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
        loss, number, values = min(points, key=lambda point: point[0])
        # A library's own lean is no mistake.
        is_slight = abs(number - right) < _LIBRARY_LEAN * self._probe.criterion.arithmetic.library.roundoff * abs(right)
        if is_slight or loss > self._unexplained - _LEAST_GAIN:
            return None
        as_good = loss * 1.02 + 2 + min(self._places.size / 100, self._unexplained / 500)
        for text, simple in _simplest_first(number, right, named) if loss < self._unexplained * 0.9 else ():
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

    def _holds(self, change: Change, omits: Omitted = None, fitted: int = 0) -> bool:
        """On the probe by its own noise, and on all the evidence by its own bound."""
        probe, evidence = self._probe, self._evidence

        def whole(expected: Expected, like: Evidence) -> Expected:
            unknown = np.broadcast_to(np.inf, like.got.shape)
            return Expected(_filled(expected.value, omits, like.bounded.value), _filled(expected.bound, omits, unknown))

        try:
            problem = change(probe.problem)
            expected = problem.expected(probe.criterion)
            with probe.patience.spending():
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
        if np.isinf(deviation[probe.wrong]).mean() > 0.5 or np.count_nonzero(moved > 0.25) < _GUESSED_LEAST:
            return False
        if fitted and np.unique(value[touched][: 1000 * fitted]).size < _FITTED_LEAST * fitted:
            return False
        lost, left = (float(np.log1p(each[touched] ** 2).sum()) for each in (before, after))
        rms = math.sqrt(np.square(np.minimum(after[touched], 8 * _HONEST_RMS)).mean())
        return rms <= _HONEST_RMS and left <= min(
            (_LEFT_OVER_BY_ROW if fitted > 1 else _LEFT_OVER) * lost, lost - _LEAST_GAIN
        )


def _filled(values: Array, omits: Omitted, otherwise: Array) -> Array:
    if omits is None:
        return values
    (axis, cut), filled = omits, otherwise.copy()
    filled.swapaxes(0, axis)[np.delete(np.arange(filled.shape[axis]), cut)] = values.swapaxes(0, axis)
    return filled


def _simplest_first(number: float, right: float, named: Mapping[str, float]) -> Iterator[tuple[str, float]]:
    reach = min(abs(number - right), abs(number)) / 8
    near = [(text, value) for text, value in named.items() if abs(value - number) <= reach]
    yield from near[:4]
    rounded = dict.fromkeys([0.0, *(float(f"{number:.{digits}g}") for digits in range(1, 8))])
    for value in rounded:
        if abs(value - number) <= abs(number - right) / 4:
            yield factors.shown(value), value
