"""Where a job's inputs come from."""

from app.planning.plan import Plan
from ops import Case, trials
from ops.dtypes import Array
from ops.judging import TrialInputs
from ops.threads import Threads
from ops.trials.plan import Kind, Trial


class InputSource:
    def __init__(self, plan: Plan, threads: Threads) -> None:
        self._seed = plan.seed
        self._uploaded = plan.uploaded
        self._threads = threads

    def get(self, case: Case, trial: Trial, into: dict[str, Array] | None = None) -> TrialInputs:
        """Tensors that have to be drawn are drawn `into` those arrays, or else into new ones."""
        if trial.kind is not Kind.UPLOADED:
            return TrialInputs(trials.draw(case, trial, self._seed, into, self._threads.map))
        assert self._uploaded is not None
        tensors = [self._uploaded.inputs, *self._uploaded.others][trial.turn]
        if len(tensors) < len(case.inputs):
            tensors = {**trials.draw(case, trial, self._seed, into, self._threads.map), **tensors}
        return TrialInputs({name: tensors[name] for name in case.inputs}, self._uploaded.expected)
