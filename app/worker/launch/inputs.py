"""Where a job's inputs come from, and where what is expected of them is kept."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from app.caches.reference_cache import Scope
from app.planning.calling import own_calling
from app.planning.plan import Plan
from app.planning.seeds import kernel_seed_of
from app.worker.launch.buffer_view import digest
from ops import Case, trials
from ops.case import OpCase
from ops.dtypes import Array, bits
from ops.judging import TrialInputs
from ops.memo import Memo, afresh
from ops.threads import Threads
from ops.trials import unseen
from ops.trials.plan import Kind, Trial
from ops.trials.planting import work
from ops.trials.repetition import repetition_of

_TINY_ELEMENTS = 1 << 12


def is_tiny(case: Case) -> bool:
    """Whether its reference is one block, which takes about as long to compute as to look up."""
    return isinstance(case, OpCase) and work(case) < _TINY_ELEMENTS


class InputSource:
    def __init__(self, plan: Plan, threads: Threads, task_cache: Scope | None = None) -> None:
        self._plan = plan
        self._kernel_seed = kernel_seed_of(plan.request, plan.seed)
        self._threads = threads
        self._task_cache = task_cache
        self._memos: dict[tuple[Case, Trial], Memo] = {}

    def get(self, case: Case, trial: Trial, into: dict[str, Array] | None = None) -> TrialInputs:
        """Tensors that have to be drawn may be drawn `into` those arrays."""
        seed, uploaded = self._kernel_seed if trial.tied else self._plan.seed, self._plan.uploaded
        own, expected = {}, {}
        if uploaded and trial.kind is Kind.UPLOADED:
            own, expected = dict([uploaded.inputs, *uploaded.others][trial.turn]), dict(uploaded.expected)
        if (memo := self._memos.get((case, trial))) is None:
            memo = self._memos[case, trial] = self._memo(case, trial, seed, own)
        # Stopping a process does not stop its GPU, which could change what other kernels' expected values come from.
        into = None if memo is not afresh and self._plan.program.device.is_gpu else into
        drawn = trials.draw(case, trial, seed, into, self._threads.map) if len(own) < len(case.inputs) else {}
        return TrialInputs(
            {name: (own if name in own else drawn)[name] for name in case.inputs},
            expected,
            memo,
            repetition_of(case, trial, seed),
            unseen.sample(case, trial, seed),
        )

    def _memo(self, case: Case, trial: Trial, seed: int, own: dict[str, Array]) -> Memo:
        if not self._task_cache or is_tiny(case):
            return afresh
        # No other request meets a tied trial, but this one's other kernels do.
        if trial.tied and not (self._plan.candidates or self._plan.baseline):
            return afresh
        steps = sorted(each.name for each in case.steps)
        described = (case.op.inputs, case.layout, case.dtypes, case.attrs, steps, own_calling(case), self._given)
        # A task's `get_inputs` may make other tensors each time, so they are told by their content.
        return self._task_cache.within(described, trial, seed, fingerprint(own, self._threads))

    @cached_property
    def _given(self) -> list[object]:
        return fingerprint(self._plan.case.given, self._threads)


def fingerprint(tensors: Mapping[str, Array], threads: Threads) -> list[object]:
    """Stands for tensors in a key. Workers that share the cache also share the digest's secret."""

    def content(tensor: Array) -> object:
        raw = bits(tensor).ravel().view(np.uint8)
        words, rest = np.split(raw, [raw.size // 8 * 8])
        return digest(np.require(words.view(np.uint64), requirements=("A", "W")), threads), rest.tobytes()

    return [(name, each.shape, each.dtype.name, content(each)) for name, each in tensors.items()]
