"""Finding the mistake that accounts for a whole output. Guesses are ranked on a small block, and the best confirmed."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from app.worker.diagnosis import factors, honest
from app.worker.diagnosis.confirming import holds, holds_afterwards
from app.worker.diagnosis.evidence import Evidence
from app.worker.diagnosis.ranking import LEAST_GAIN, Ranking
from app.worker.diagnosis.slips import slips
from app.worker.diagnosis.slips.changes import Change
from app.worker.diagnosis.slips.families import Family, families
from ops.dtypes import Array, is_float
from ops.layout import Along

_CONFIRMED = 3
_SYSTEMATIC = 0.7
"""The share of the reference's loss that a mistake leaves at most."""
_SHORTEST_ROW = 8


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
        self._ranking = Ranking(evidence.probe)

    @cached_property
    def explanation(self) -> Explanation | None:
        for guesses in (self._guesses, self._better(self._by_row())):
            if found := next((each for each in guesses[:_CONFIRMED] if each.holds()), None):
                return found.explanation
        for values, best, _ in self._guesses[:1] if is_float(self._probe.dtype) else ():
            if values is not None and not best.rounds_to and self._ranking.comes_close(values):
                return Explanation(f"nearly, but not quite: {best.text}", is_roundabout=True)
        return None

    @property
    def is_systematic(self) -> bool:
        """Some mistake in the formula accounts for much of the error, if not for all. Rounding noise has none."""
        if (found := self.explanation) and not found.by_row:
            return not found.rounds_to
        mistakes = (each for each in self._guesses if not each.explanation.rounds_to)
        return any(self._ranking.loss(each.values) < _SYSTEMATIC * self._ranking.unexplained for each in mistakes)

    @cached_property
    def _guesses(self) -> list[_Guess]:
        if not is_float(self._probe.dtype):
            return self._better(self._slips())
        # The fits get their share of the work first, but a guess with nothing fitted wins a tie.
        (named, unnamed), fitted = self._scaled(), list(self._fitted_slips())
        return self._better([*named, *self._slips(), *unnamed, *fitted])

    def _better(self, guesses: Iterable[_Guess]) -> list[_Guess]:
        """Those that beat the reference, best first. Of those that do about as well, the earlier is the plainer."""
        limit = self._ranking.unexplained - LEAST_GAIN
        losses = [(loss, each) for each in guesses if (loss := self._ranking.loss(each.values)) < limit]
        least = min((loss for loss, _ in losses), default=0)
        return [each for _, each in sorted(losses, key=lambda pair: max(pair[0], least * 1.05 + 2))]

    def _slips(self) -> Iterator[_Guess]:
        for text, change, rounds_to, omits in slips(self._probe.problem) if self._ranking.evaluations_left > 0 else ():
            yield _Guess(
                self._ranking.values_with(change, omits),
                Explanation(text, rounds_to),
                partial(holds, self._evidence, change, omits),
            )

    def _fitted_slips(self) -> Iterator[_Guess]:
        def reproduces(change: Change) -> bool:
            values = self._ranking.values_with(change)
            return values is not None and np.allclose(values, self._ranking.value, rtol=1e-9, atol=0, equal_nan=True)

        reserved = self._ranking.evaluations_left // 2
        for family in families(self._probe.problem, reproduces):
            if self._ranking.evaluations_left <= reserved:
                return
            if found := self._ranking.fit(partial(self._member, family), family.right, family.starts, family.named):
                values, text, number = found
                confirm = partial(holds, self._evidence, partial(family.change, number), fitted=1)
                yield _Guess(values, Explanation(family.text(text), is_roundabout=not family.right), confirm)

    def _member(self, family: Family, number: float) -> Array | None:
        return self._ranking.values_with(partial(family.change, number))

    def _scaled(self) -> tuple[list[_Guess], list[_Guess]]:
        """The result times a factor: in the first list if that has a name, else in the second."""
        named = factors.named(self._probe.case)
        if not (found := self._ranking.fit(lambda factor: self._ranking.value * factor, 1.0, [2.0], named)):
            return [], []
        values, text, factor = found
        guess = _Guess(
            values,
            Explanation(f"scaled by {text}"),
            partial(holds_afterwards, self._evidence, np.array(factor), np.array(0.0)),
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
            confirm = partial(holds_afterwards, self._evidence, factor, added)
            yield _Guess(
                self._ranking.ranked(value * factor + added),
                Explanation(text, by_row=True, is_roundabout=True),
                confirm,
            )
