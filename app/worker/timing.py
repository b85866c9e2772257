"""Timing a kernel that has passed. Every launch gets inputs that it has never seen, and is judged."""

import contextlib
import time

import numpy as np

from app.planning.baseline import about_baseline
from app.planning.plan import Plan, make_plan
from app.worker.errors import UndecidedError
from app.worker.examination import Examination, Failure, checked_launch
from app.worker.launch.buffers import Side
from app.worker.launch.kernel_process import Elapsed
from app.worker.launch.launcher import Launcher
from app.worker.launch.launchers import Launchers
from app.worker.launch.setup import Setup
from kverify.results import Timing
from ops.judging.criterion import Criterion
from ops.judging.noise_trials import NoiseTrials
from ops.trials import Trial
from ops.trials.plan import Kind

_WARM_UPS = 2
_LEAST_LAUNCHES, _MOST_LAUNCHES = 5, 25
_BUDGET_S = 1.0
_FIRST_TURN = 1000  # past those that verification uses


def time_kernel(
    launcher: Launcher, launchers: Launchers, criterion: Criterion, *, must_be_right: bool = True
) -> Timing | Failure:
    """Without `must_be_right`, wrong values are let pass. They are still judged, which keeps the caches alike."""
    with launchers.resources.locks.alone(launchers.device) as turn:
        timed = _sampled(launcher, criterion, must_be_right)
    return timed if isinstance(timed, Failure) else timed.model_copy(update={"disturbed": turn.disturbed})


def add_speedup(timing: Timing, plan: Plan, launchers: Launchers, criterion: Criterion) -> str | None:
    """Returns why the baseline failed, if it did. A reference in the kernel's dtype need not meet the bound."""
    if not plan.baseline:
        return None
    with about_baseline():
        baseline = make_plan(plan.baseline)
    launcher = launchers.make(baseline, builds := launchers.builds_of(baseline))
    with contextlib.closing(builds), contextlib.closing(launcher.process):
        try:
            other = time_kernel(launcher, launchers, criterion, must_be_right=bool(plan.request.baseline))
        except UndecidedError as error:
            return str(error)
    if isinstance(other, Failure):
        return other.findings[0].message if other.findings else "its values are wrong"
    timing.baseline_ms, timing.speedup = other.median_ms, other.median_ms / timing.median_ms
    timing.disturbed |= other.disturbed
    return None


def _sampled(launcher: Launcher, criterion: Criterion, must_be_right: bool) -> Timing | Failure:
    case, samples = launcher.plan.case, []
    examination = Examination(case, criterion, NoiseTrials(case, criterion, requested=False))
    deadline = time.monotonic() + _BUDGET_S
    for turn in range(_WARM_UPS + _MOST_LAUNCHES):
        trial = Trial(Kind.TYPICAL, _FIRST_TURN + turn, tied=True)
        setup = Setup(launcher.plan.case, trial, Side.START, turn, turn, timed=True)
        launched = checked_launch(launcher, setup, examination)
        if examination.failure and not must_be_right:
            launched = examination.failure.launched
            examination.failure = None if launched else examination.failure
        if launched is None:
            assert examination.failure is not None
            return examination.failure
        samples.append(launched.elapsed)
        if len(samples) >= _WARM_UPS + _LEAST_LAUNCHES and time.monotonic() > deadline:
            break
    return _summed_up(launcher.plan, samples[_WARM_UPS:])


def _summed_up(plan: Plan, samples: list[Elapsed]) -> Timing:
    device = plan.program.device
    # Code on the host could tamper with its own process's clock, or work outside the call.
    nanoseconds = [each.reported if device.api else each.observed for each in samples]
    least, lower, median, upper, most = np.percentile(np.maximum(nanoseconds, 1), [0, 25, 50, 75, 100]) / 1e6
    passed = {arg.parameter.name for arg in plan.args if arg.parameter.is_tensor and arg.room is None}
    moved = sum(plan.case.size(name) * plan.case.dtypes[name].itemsize for name in passed | {*plan.case.outputs})
    return Timing(
        median_ms=median,
        min_ms=least,
        max_ms=most,
        spread_ms=upper - lower,
        launches=len(samples),
        gb_per_s=moved / median / 1e6,
        clock=plan.backend.clock(device),
        self_reported_ms=None if device.api else float(np.median([each.reported for each in samples])) / 1e6,
    )
