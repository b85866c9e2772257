"""From a failed launch to its findings."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from app.planning.calling import own_calling
from app.worker.diagnosis import noise, relaunches, remedies, reproducer
from app.worker.diagnosis.containment import Patience, optional
from app.worker.diagnosis.evidence import Evidence
from app.worker.diagnosis.mismatch import Mismatch
from app.worker.diagnosis.relaunches import Cause
from app.worker.examination import Failure
from app.worker.launch.launcher import Launched, Launcher
from app.worker.launch.setup import Setup
from app.worker.launch.unwritten import confirm_unwritten, keep_poisoned, unwritten_finding
from app.worker.tensor_reports import tensor_reports
from kverify.results import Finding, FindingKind, TensorReport
from ops.dtypes import Array
from ops.judging.compare import judge
from ops.judging.criterion import Criterion


@dataclass
class Diagnosis:
    findings: list[Finding]
    """The most telling one first."""
    tensors: dict[str, TensorReport] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)


def diagnose(launcher: Launcher, failure: Failure, criterion: Criterion, *, brief: bool = False) -> Diagnosis:
    """With `brief`, only the findings' messages matter. It gives a finding whatever goes wrong on the way."""
    diagnosis = Diagnosis(list(failure.findings))
    with optional("its findings"), np.errstate(all="ignore"):
        if failure.launched and failure.excesses:
            shown = noise.launch_that_shows(launcher, failure.launched, next(iter(failure.excesses.values())))
            failure = replace(failure, setup=shown.setup, launched=shown)
        if failure.launched:
            _explain_values(launcher, failure, criterion, diagnosis, brief)
        elif not brief:
            diagnosis.files = reproducer.tensor_files(failure.setup, criterion, launcher.inputs(failure.setup))
    diagnosis.findings = diagnosis.findings or _unexplained(failure)
    for finding in diagnosis.findings:
        finding.trial = failure.setup.name
        if failure.setup.arrangement.name:
            finding.message = f"with {failure.setup.arrangement.name}, {finding.message}"
    return diagnosis


def _unexplained(failure: Failure) -> list[Finding]:
    messages = [f"{name}: {noise.symptom(each)}" for name, each in failure.excesses.items()]
    return [Finding(kind=FindingKind.MISMATCH, message=each) for each in messages or ["some output values are wrong"]]


def _explain_values(
    launcher: Launcher, failure: Failure, criterion: Criterion, diagnosis: Diagnosis, brief: bool
) -> None:
    launched, setup, case = failure.launched, failure.setup, failure.setup.case
    assert launched is not None
    wrong = {name: np.zeros(case.shapes[name], bool) for name in case.outputs}
    tallies = judge(
        case, criterion, launched.inputs, launched.outputs, launcher.threads, with_stats=not brief, masks=wrong
    )
    noisy = {name: noise.mark(launcher, launched, criterion, name, each) for name, each in failure.excesses.items()}
    wrong |= {name: each.marks for name, each in noisy.items()}
    worst = {name: tally.worst for name, tally in tallies.items() if tally.wrong}
    worst |= {name: each.worst for name, each in noisy.items()}
    if not brief:
        diagnosis.tensors = tensor_reports(case, launched.inputs.tensors, tallies, launcher.threads)
        diagnosis.files = reproducer.tensor_files(
            setup, criterion, launched.inputs, launched.outputs, next(iter(worst.items()))
        )

    studied = _without_unwritten(launcher, launched, criterion, wrong, worst, diagnosis)
    if not studied:
        return
    studied = [replace(each, limit=noisy[each.name].limit) if each.name in noisy else each for each in studied]
    cause = relaunches.cause(launcher, setup, studied[0])
    if failure.repeat and cause is not Cause.READS_OUTPUT:
        cause = Cause.VARIES
    diagnosis.findings += _from_cause(cause, setup)
    mismatches = [
        Mismatch(each, wrong[each.name], setup.trial, cause, failure.excesses.get(each.name), noisy.get(each.name))
        for each in studied
    ]
    remedy = None
    if not (diagnosis.findings or cause or brief):
        with optional("a remedy"):
            remedy = remedies.find(launcher, setup, mismatches)
    diagnosis.findings += [each.finding(remedy) for each in mismatches]


def _without_unwritten(
    launcher: Launcher,
    launched: Launched,
    criterion: Criterion,
    wrong: Mapping[str, Array],
    worst: Mapping[str, tuple[int, ...]],
    diagnosis: Diagnosis,
) -> list[Evidence]:
    """Moves the elements that were never written from `wrong` to findings, and gives evidence on the others."""
    setup = launched.setup
    unwritten = {name: wrong[name].copy() for name in worst}
    keep_poisoned(launcher, launched, unwritten)
    patience = Patience()
    studied = [
        Evidence.around(launched, criterion, name, wrong[name], _centre(wrong[name], unwritten[name], index), patience)
        for name, index in worst.items()
    ]
    confirm_unwritten(launcher, setup, unwritten)
    for name in worst:
        if unwritten[name].any():
            diagnosis.findings.append(unwritten_finding(name, unwritten[name]))
            wrong[name][...] ^= unwritten[name]  # in place, since the evidence holds a view
    del unwritten  # before the inputs take their room
    if not (studied := [each for each in studied if each.count]):
        return []
    inputs = launcher.inputs(setup)  # the launch's own don't outlast the next one
    return [replace(each, whole_inputs=inputs) for each in studied]


def _centre(wrong: Array, poisoned: Array, worst: tuple[int, ...]) -> tuple[int, ...]:
    """The worst element, unless it may never have been written and another wrong one was."""
    if not poisoned[worst] or np.count_nonzero(poisoned) == np.count_nonzero(wrong):
        return worst
    return tuple(map(int, np.unravel_index(np.argmax(wrong > poisoned), wrong.shape)))


def _from_cause(cause: Cause | None, setup: Setup) -> list[Finding]:
    match cause:
        case Cause.VARIES:
            message = "the same inputs gave results that differ beyond the bound (a race, or memory never initialised?)"
        case Cause.KEEPS_STATE:
            message = "the result is wrong after earlier launches, but right in a new process (is state kept?)"
            if (calling := own_calling(setup.case)) and calling.state:
                message += "; the parameters change between calls too, so a copy of one must not be kept"
        case Cause.READS_SLACK:
            message = "the result changes with the memory around the tensors, so the kernel reads outside them"
            if setup.arrangement.strides:
                message = "the result changes with the gaps between the elements (is a stride ignored?)"
            return [Finding(kind=FindingKind.OUT_OF_BOUNDS, message=message, access="read")]
        case _:
            return []
    return [Finding(kind=FindingKind.NONDETERMINISTIC, message=message)]
