"""Putting a kernel through a case's launches, until one fails."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from app.planning.thorough import is_added, is_refusal
from app.planning.variations import arrangements
from app.worker.checked_outputs import check_findings
from app.worker.errors import KernelError, UndecidedError
from app.worker.launch.buffer_view import Digest
from app.worker.launch.buffers import Side
from app.worker.launch.inputs import is_tiny
from app.worker.launch.launcher import Launched, Launcher, Refusal
from app.worker.launch.setup import Setup
from app.worker.tensor_reports import tensor_reports
from kverify.results import Finding, FindingKind, NoiseTest, TensorReport, TrialReport
from ops import Case, Expected
from ops.judging.compare import Tally, judge
from ops.judging.criterion import Criterion
from ops.judging.noise_outcome import Excess, Outcome
from ops.judging.noise_trials import NoiseTrials
from ops.trials.plan import Trial


@dataclass
class Failure:
    setup: Setup
    findings: list[Finding]
    """Those that need no look at the values."""
    launched: Launched | None = None
    """Set if output values are wrong."""
    excesses: Mapping[str, Excess] = field(default_factory=dict)
    """By output, if all values lie within their bounds but the noise test fails."""
    repeat: bool = False
    """The same inputs had just given a right result."""


@dataclass
class Examination:
    case: Case
    criterion: Criterion
    noise: NoiseTrials
    failure: Failure | None = None
    reports: list[TrialReport] = field(default_factory=list)
    tallies: list[dict[str, Tally]] = field(default_factory=list)
    """Of the trials that can prove something."""
    quiet: set[str] = field(default_factory=set)
    """The outputs that passed a noise test which a wrong kernel would have failed."""
    tensors: dict[str, TensorReport] = field(default_factory=dict)
    elements: int = 0
    """Of the outputs, in all trials."""
    beyond_check: list[str] = field(default_factory=list)
    """The trials on which `reference.check` refuses the reference's own outputs too."""
    first_digests: list[Digest] = field(default_factory=list)
    varies: bool = False
    """Equal inputs gave unequal outputs, both within the bound."""
    ahead: dict[tuple[Case, Trial], dict[str, Expected]] = field(default_factory=dict)
    """What is expected of trials that are yet to be judged."""

    def unproven(self) -> list[str]:
        """The outputs for which neither a bound nor the noise test was narrow enough to mean anything."""
        return [
            name
            for name in self.case.compared
            if name not in self.quiet
            and not any(each[name].decisive for each in self.tallies)
            and not all(each[name].all_zero for each in self.tallies)
        ]


def setups(launcher: Launcher, case: Case, trials: Sequence[Trial]) -> Iterator[Setup]:
    """Each trial, with buffers at their end and at their start in turn. Then the first in each claimed arrangement."""
    sides = (Side.END, Side.START)
    for turn, trial in enumerate(trials):
        yield Setup(case, trial, sides[turn % 2], turn, turn)
    for turn, arrangement in enumerate(arrangements(launcher.plan, case)):
        yield Setup(case, trials[0], sides[turn % 2], turn, turn, arrangement)


def examine(
    launcher: Launcher,
    case: Case,
    trials: Sequence[Trial],
    criterion: Criterion,
    *,
    full: bool = False,
    like: Examination | None = None,
) -> Examination:
    """With `full`, also take the first trial's stats, and launch it twice to see whether results vary.

    If the first results are those of `like` to the bit, its noise has been measured, and is not pooled again.
    """
    examination = Examination(case, criterion, NoiseTrials(case, criterion, requested=case is launcher.plan.case))
    planned = list(setups(launcher, case, trials))
    if full:
        _prepare(launcher, planned[: len(trials)], examination)
    for position, setup in enumerate(planned):
        first = full and position == 0
        launched = _launch(launcher, setup, examination)
        if launcher.has_refused(case):
            return replace(examination, reports=[])
        if launched and like and position == 0 and launched.output_digests() == like.first_digests:
            examination.noise.stop_pooling()
        if launched:
            _judge(launcher, launched, examination, with_stats=first)
        if launched and first and not examination.failure:
            _repeat(launcher, launched, examination)
        _pool_noise(launcher, setup, examination)
        if position == 0 and not examination.failure:
            _probe_ends(launcher, setup, examination)
        if examination.failure:
            break
    return examination


def _prepare(launcher: Launcher, planned: Sequence[Setup], examination: Examination) -> None:
    """Between launches, a tiny reference takes twice as long, since each pushes its code out of the caches."""
    drawn, case, criterion = launcher.prepare(planned), examination.case, examination.criterion
    if is_tiny(case):
        with launcher.stopwatch.stage("judge"):
            examination.ahead = {key: criterion.expect(case, each, case.blocks[0]) for key, each in drawn.items()}


def checked_launch(launcher: Launcher, setup: Setup, examination: Examination) -> Launched | None:
    """One more launch, judged like any other. None if it failed."""
    if launched := _launch(launcher, setup, examination):
        _judge(launcher, launched, examination, with_stats=False)
    return None if examination.failure else launched


def _report(setup: Setup, tallies: dict[str, Tally] | None, passed: bool, noise: Mapping[str, Outcome]) -> TrialReport:
    shape = list(setup.case.shapes[setup.case.inputs[0]])
    if not tallies:
        return TrialReport(name=setup.name, shape=shape, passed=passed)
    return TrialReport(
        name=setup.name,
        shape=shape,
        passed=passed,
        bound_used=max(each.bound_used for each in tallies.values()),
        not_judged=sum(each.unbounded for each in tallies.values()),
        decisive=all(each.decisive or (name in noise and noise[name].decisive) for name, each in tallies.items()),
        noise={name: NoiseTest(limit_used=each.limit_used, decisive=each.decisive) for name, each in noise.items()},
    )


def _launch(launcher: Launcher, setup: Setup, examination: Examination) -> Launched | None:
    try:
        return launcher.launch(setup)
    except KernelError as error:
        if is_refusal(launcher.plan, setup.case, setup.arrangement, error.finding):
            launcher.refused.append(Refusal(setup, str(error), by_kernel=True))
        else:
            _fail(examination, setup, error.finding)
    except UndecidedError as error:
        if not is_added(launcher.plan, setup.case, setup.arrangement):
            raise
        launcher.refused.append(Refusal(setup, str(error), by_kernel=False))
    return None


def _fail(examination: Examination, setup: Setup, finding: Finding) -> None:
    examination.failure = Failure(setup, [finding])
    if finding.kind is not FindingKind.BUILD_ERROR:
        examination.reports.append(_report(setup, None, passed=False, noise={}))


def _judge(launcher: Launcher, launched: Launched, examination: Examination, *, with_stats: bool) -> None:
    case, trial = launched.setup.case, launched.setup.trial
    for_noise = examination.noise.takes(trial)
    with launcher.stopwatch.stage("judge"):
        tensors = (launched.inputs, launched.outputs)
        tallies = judge(
            case,
            examination.criterion,
            *tensors,
            launcher.threads,
            with_stats=with_stats,
            with_residuals=for_noise,
            blocks=launched.inputs.sample,
            known=examination.ahead.pop((case, trial), None),
        )
        if with_stats:
            examination.tensors = tensor_reports(case, launched.inputs.tensors, tallies, launcher.threads)
        wrong = any(each.wrong for each in tallies.values())
        is_right = not (wrong or launched.findings)
        outcomes = examination.noise.add(*tensors, tallies, trial) if for_noise and is_right else {}
    excesses = {name: each.excess for name, each in outcomes.items() if each.excess}
    if wrong or excesses or launched.findings:
        examination.failure = Failure(
            launched.setup, launched.findings, launched if wrong or excesses else None, excesses
        )
    elif case.checked:
        _check(launcher, launched, examination)
    if trial.kind.can_prove:
        examination.quiet |= {name for name, each in outcomes.items() if each.decisive}
        examination.tallies.append(tallies)
    examination.elements += sum(each.size for each in tallies.values())
    examination.reports.append(_report(launched.setup, tallies, not examination.failure, outcomes))


def _check(launcher: Launcher, launched: Launched, examination: Examination) -> None:
    if findings := check_findings(launcher, launched):
        examination.failure = Failure(launched.setup, findings)
    elif findings is None:
        examination.beyond_check.append(launched.setup.name)


def _pool_noise(launcher: Launcher, setup: Setup, examination: Examination) -> None:
    while examination.noise.wants_another and not examination.failure:
        setup = setup.with_other_poison()._replace(trial=setup.trial._replace(turn=setup.trial.turn + 1))
        checked_launch(launcher, setup, examination)


def _repeat(launcher: Launcher, earlier: Launched, examination: Examination) -> None:
    with launcher.stopwatch.stage("judge"):
        before = examination.first_digests = earlier.output_digests()
    try:
        launched = launcher.launch_again(earlier)
    except KernelError as error:
        _fail(examination, earlier.setup.with_other_poison(), error.finding)
        return
    with launcher.stopwatch.stage("judge"):
        examination.varies = launched.output_digests() != before
    if examination.varies or launched.findings:
        _judge(launcher, launched, examination, with_stats=False)
        if examination.failure:
            examination.failure.repeat = True


def _probe_ends(launcher: Launcher, setup: Setup, examination: Examination) -> None:
    """Alignment leaves a few readable bytes after a buffer. Close that gap once, to catch the smallest over-read.

    The kernel was not promised such pointers, so nothing but a read or write past the end counts.
    """
    # A GPU's copies have no guard page to touch, and code that is compiled for shapes refuses such pointers.
    device = launcher.plan.program.device
    if device.is_gpu or device.is_virtual or launcher.plan.backend.compiles_for_shapes:
        return
    aligned = launcher.placement(setup._replace(side=Side.END)).buffers
    if all(each.start + each.length == each.window_length for each in aligned.values()):
        return
    flush = setup._replace(side=Side.FLUSH)
    try:
        launcher.launch(flush)
    except KernelError as error:
        if error.finding.kind is FindingKind.OUT_OF_BOUNDS and (error.finding.offset or 0) >= 0:
            _fail(examination, flush, error.finding)
