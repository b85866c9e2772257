"""The inputs and expected values that a tuning job's candidates share, as far as memory allows."""

from dataclasses import replace

from app.planning.plan import Plan
from app.worker.launch.inputs import InputSource
from ops import Case
from ops.dtypes import Array
from ops.judging import TrialInputs
from ops.threads import Threads
from ops.trials import Trial

_EXPECTED_BYTES = 16  # a value and a bound


class TrialCache(InputSource):
    def __init__(self, plan: Plan, threads: Threads, room: int) -> None:
        super().__init__(plan, threads)
        self._criterion = plan.criterion()
        self._room = room
        self._kept: dict[object, TrialInputs] = {}

    def get(self, case: Case, trial: Trial, into: dict[str, Array] | None = None) -> TrialInputs:
        key = (*case.shapes.values(), trial)
        if key not in self._kept:
            size = case.nbytes + _EXPECTED_BYTES * sum(map(case.size, case.outputs))
            if size > self._room:
                return super().get(case, trial, into)
            self._room -= size
            self._kept[key] = replace(super().get(case, trial), cached_for=self._criterion)
        return self._kept[key]
