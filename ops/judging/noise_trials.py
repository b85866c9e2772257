"""Gathering a kernel's trials for the noise test."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from ops import Case, parts
from ops.bounds import Step
from ops.dtypes import Array
from ops.judging import noise
from ops.judging.compare import Tally
from ops.judging.criterion import Criterion, TrialInputs
from ops.judging.noise_comparison import Leniency
from ops.judging.noise_outcome import Evaluations, Excerpt, Outcome
from ops.judging.residuals import pooled
from ops.trials.plan import Kind, Trial

_MOST_ROUNDS = 16
_MOST_POOLED_BYTES = 16 << 20
# The bound on a single rounding is 2.4 times its noise. One about that narrow leaves the test little to find.
_NARROW_BOUND = 3.2
# The simulation's steps are like a kernel's on typical inputs. On others, honest algorithms differ more.
_SLACK_UNLESS_TYPICAL = 8


class NoiseTrials:
    """An output with few elements shows too little in one trial, so its errors are pooled over more."""

    def __init__(self, case: Case, criterion: Criterion, *, requested: bool) -> None:
        """`requested` is false at an edge shape, where the test is milder and gets no more rounds."""
        self._case = case
        self._criterion = criterion
        self._requested = requested
        self.outputs = [name for name in case.compared if noise.applies(case, criterion, name)]
        self._waiting: defaultdict[str, list[Excerpt]] = defaultdict(list)
        draws_anew = requested and len(case.given) < len(case.inputs)
        self._rounds_left = min(_MOST_ROUNDS, _MOST_POOLED_BYTES // max(case.nbytes, 1)) if draws_anew else 0

    def stop_pooling(self) -> None:
        self._rounds_left = 0

    @property
    def wants_another(self) -> bool:
        return bool(self._waiting)

    def takes(self, trial: Trial) -> bool:
        """Where no bound can judge the other trials, they get the test too, with wide limits. So does `unseen`, since
        a bound may be too wide to show a guess."""
        has_no_bound = Step.DEEP in self._case.steps and (trial.kind.can_prove or trial.kind is Kind.SENTINELS)
        return bool(self.outputs) and (trial.kind in (Kind.TYPICAL, Kind.UNSEEN) or has_no_bound)

    def add(
        self, inputs: TrialInputs, outputs: Mapping[str, Array], tallies: Mapping[str, Tally], trial: Trial
    ) -> dict[str, Outcome]:
        """Gives the outcome for each output that now has enough elements."""
        typical, outcomes = trial.kind is Kind.TYPICAL, {}
        self._rounds_left -= typical
        few = [name for name in self.outputs if typical and self._needs_more(name, tallies[name])]
        leniency = Leniency(capped=self._requested and typical, slack=1 if typical else _SLACK_UNLESS_TYPICAL)
        if few:  # these have to outlast the launch
            inputs = replace(inputs, tensors={name: each.copy() for name, each in inputs.tensors.items()})
            outputs = {name: outputs[name].copy() for name in self.outputs}
        case, transforms = self._case, self._criterion.transforms
        judged = [
            (each, Evaluations())
            for block in inputs.sample or case.blocks
            for each in parts.of_block(case, block, transforms=transforms)
        ]
        for name in self.outputs:
            blocks, evaluations = zip(*(each for each in judged if name in parts.given(case, each[0])), strict=True)
            by_block = zip(blocks, tallies[name].residuals, evaluations, strict=True)
            self._waiting[name] += [Excerpt(inputs, outputs, *each) for each in by_block]
            if name not in few:
                excerpts = self._waiting.pop(name)
                outcomes[name] = noise.examine(self._case, self._criterion, name, excerpts, leniency)
                if outcomes[name].excess:  # simulating is slow, and one finding is enough
                    break
        if typical and not few:
            self._rounds_left = 0
        return outcomes

    def _needs_more(self, name: str, tally: Tally) -> bool:
        if self._rounds_left <= 0 or self._case.dtypes[name].itemsize > 2:
            return False
        so_far = pooled([*tally.residuals, *(each.residuals for each in self._waiting.get(name, ()))])
        return so_far.elements < noise.elements_needed(so_far) and not so_far.bounds <= _NARROW_BOUND**2 * so_far.floor
