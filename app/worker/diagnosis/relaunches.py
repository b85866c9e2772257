"""What launching a failed trial again, with one thing changed at a time, shows about the cause."""

import enum
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from app.worker.diagnosis.evidence import Evidence
from app.worker.errors import KernelError
from app.worker.launch.inputs import InputSource
from app.worker.launch.launcher import Launcher
from app.worker.launch.setup import Setup
from ops import Case, Expected
from ops.blocks import chunks, part
from ops.dtypes import Array, is_float, widened
from ops.judging.compare import judge
from ops.judging.criterion import TrialInputs, distance
from ops.trials.plan import Kind, Trial

# In place of an infinity: past where exp overflows, yet every dtype but float8 holds it.
_LARGE = 1024.0
_NUDGE, _MOST_CORRELATED = 1 / 16, 0.4
_FARTHEST = 10  # deviations, so that no few elements decide


class Cause(enum.Enum):
    VARIES = enum.auto()
    READS_OUTPUT = enum.auto()
    READS_SLACK = enum.auto()
    KEEPS_STATE = enum.auto()


def cause(launcher: Launcher, setup: Setup, evidence: Evidence) -> Cause | None:
    reach = (evidence.narrowed if evidence.limit else evidence.expected).bound

    def relaunched(changed: Setup) -> Array:
        output = launcher.launch(changed).outputs[evidence.name]
        return widened(part(output, evidence.block[evidence.name]))

    def differs(changed: Setup) -> bool:
        return is_other(relaunched(changed))

    def is_other(again: Array) -> bool:
        """By more than two honest results could differ, as atomics make them."""
        before = evidence.got
        alike = (distance(again, before) <= 2 * reach) | (again == before) | np.isnan(again) & np.isnan(before)
        return bool((evidence.wrong & ~alike).any())

    try:
        if differs(setup):
            return Cause.VARIES
        changes = {Cause.READS_OUTPUT: setup.with_other_poison(), Cause.READS_SLACK: setup._replace(canary_turn=None)}
        for found, changed in changes.items():
            if differs(changed):
                # A race that shows now and then would look the same once, but hardly twice.
                return found if not differs(setup) and differs(changed) else Cause.VARIES
        launcher.process.close()
        afresh = relaunched(setup)
        is_right = not evidence.criterion.wrong(afresh, Expected(evidence.expected.value, reach), evidence.dtype).any()
        return Cause.KEEPS_STATE if is_right and (not evidence.limit or is_other(afresh)) else None
    except KernelError:
        return Cause.VARIES


class _WrittenInputs(InputSource):
    """Written straight into the launch's buffers, so that they take no memory of their own."""

    def __init__(self, write: Callable[[dict[str, Array]], None]) -> None:
        self._write = write

    def get(self, case: Case, trial: Trial, into: dict[str, Array] | None = None) -> TrialInputs:
        tensors = into or {name: np.empty(case.shapes[name], case.dtypes[name]) for name in case.inputs}
        self._write(tensors)
        return TrialInputs(tensors)


def fails_when_finite(launcher: Launcher, setup: Setup, evidence: Evidence) -> bool:
    """Whether it still fails with a large number for each infinity and a typical one for each NaN."""

    def write(tensors: dict[str, Array]) -> None:
        typical = launcher.inputs(setup._replace(trial=Trial(Kind.TYPICAL)), tensors).tensors
        for each in setup.case.op.inputs:
            failed = evidence.whole_inputs.tensors[each.name]
            for finite, values, usual in chunks(tensors[each.name], failed, typical[each.name], writing=True):
                finite[...] = np.where(np.isfinite(values), values, usual)
                if not each.has_range and failed.itemsize > 1:
                    finite[np.isinf(values)] = np.sign(widened(values[np.isinf(values)])) * _LARGE

    try:
        launched = launcher.with_source(_WrittenInputs(write)).launch(setup)
    except KernelError:
        return True
    tallies = judge(setup.case, evidence.criterion, launched.inputs, launched.outputs, launcher.threads)
    return any(each.wrong for each in tallies.values())


def errs_at_random(launcher: Launcher, setup: Setup, evidence: Evidence) -> bool:
    """Inputs that are a few percent smaller give quite other rounding errors, but leave a mistake's nearly as is."""

    def write(tensors: dict[str, Array]) -> None:
        random = np.random.default_rng(0)
        for name, tensor in tensors.items():
            tensor[...] = evidence.whole_inputs.tensors[name]
            if is_float(tensor.dtype) and (values := evidence.inputs[name]).size:
                ends = widened(np.array([values.min(), values.max()]))
                for (nudged,) in chunks(part(tensor, evidence.block[name]), writing=True):
                    nudged[...] = np.clip(widened(nudged) * random.uniform(1 - _NUDGE, 1, nudged.shape), *ends)

    try:
        launched = launcher.with_source(_WrittenInputs(write)).launch(setup)
    except KernelError:
        return False
    got = widened(part(launched.outputs[evidence.name], evidence.block[evidence.name]))
    value = replace(evidence, whole_inputs=launched.inputs).problem.values()
    before, after = (
        np.nan_to_num(np.clip(errors / evidence.deviation, -_FARTHEST, _FARTHEST))
        for errors in (evidence.got - evidence.bounded.value, got - value)
    )
    return bool((before * after).sum() <= _MOST_CORRELATED * np.sqrt((before**2).sum() * (after**2).sum()))
