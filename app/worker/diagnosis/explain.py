"""From a failed launch to its findings."""

import contextlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from app.schemas.result import Finding, FindingKind, TensorReport
from app.worker.diagnosis import noise, relaunches, remedies, reproducer, when
from app.worker.diagnosis.evidence import Evidence
from app.worker.diagnosis.relaunches import Cause
from app.worker.diagnosis.what import characterise
from app.worker.examination import Failure
from app.worker.launch.launcher import Launched, Launcher
from app.worker.launch.setup import Setup
from app.worker.regions import error_map, locate, share_of
from app.worker.tensor_reports import tensor_reports
from ops.dtypes import Array
from ops.errors import ReferenceFaultError
from ops.judging.compare import judge
from ops.judging.criterion import Criterion
from ops.trials.plan import Kind

# In the other trials, values are planted by position, so a pattern of positions would say nothing about the kernel.
_EVENLY_DRAWN = (Kind.TYPICAL, Kind.WIDE, Kind.DENSE, Kind.TINY, Kind.UPLOADED)


@dataclass
class Diagnosis:
    findings: list[Finding]
    """The most telling one first."""
    tensors: dict[str, TensorReport] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)


def diagnose(launcher: Launcher, failure: Failure, criterion: Criterion, *, brief: bool = False) -> Diagnosis:
    """With `brief`, only the findings' messages matter."""
    setup = failure.setup
    diagnosis = Diagnosis(list(failure.findings))
    if failure.launched and failure.excesses:
        diagnosis.findings += [noise.finding(name, each) for name, each in failure.excesses.items()]
        diagnosis.files = reproducer.tensor_files(setup, criterion, failure.launched.inputs, failure.launched.outputs)
    elif failure.launched:
        _explain_values(launcher, failure, criterion, diagnosis, brief)
    elif not brief:
        diagnosis.files = reproducer.tensor_files(setup, criterion, launcher.inputs(setup))
    for finding in diagnosis.findings:
        finding.trial = setup.name
        if setup.arrangement.name:
            finding.message = f"with {setup.arrangement.name}, {finding.message}"
    return diagnosis


def _explain_values(
    launcher: Launcher, failure: Failure, criterion: Criterion, diagnosis: Diagnosis, brief: bool
) -> None:
    launched, setup, case = failure.launched, failure.setup, failure.setup.case
    assert launched is not None
    wrong = {name: np.zeros(case.shapes[name], bool) for name in case.outputs}
    tallies = judge(
        case, criterion, launched.inputs, launched.outputs, launcher.threads, with_stats=not brief, masks=wrong
    )
    worst = {name: tally.worst for name, tally in tallies.items() if tally.wrong}
    if not brief:
        diagnosis.tensors = tensor_reports(case, launched.inputs.tensors, tallies, launcher.threads)
        diagnosis.files = reproducer.tensor_files(
            setup, criterion, launched.inputs, launched.outputs, next(iter(worst.items()))
        )

    studied = _without_unwritten(launcher, launched, criterion, wrong, worst, diagnosis)
    if not studied:
        return
    cause = relaunches.cause(launcher, setup, studied[0])
    if failure.repeat and cause is not Cause.READS_OUTPUT:
        cause = Cause.VARIES
    diagnosis.findings += _from_cause(cause, setup)
    remedy = None
    if not (diagnosis.findings or cause or brief):
        with contextlib.suppress(ReferenceFaultError):  # it may have no bound, or not take other inputs
            remedy = remedies.first_that_passes(launcher, case, remedies.candidates(studied[0], setup.trial))
    for evidence in studied:
        finding = _mismatch(evidence, wrong[evidence.name], setup, cause)
        _word(finding, share_of(wrong[evidence.name]), when.example(evidence), remedy)
        diagnosis.findings.append(finding)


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
    relaunches.keep_poisoned(launcher, launched, unwritten)
    studied = [
        Evidence.around(launched, criterion, name, wrong[name], _centre(wrong[name], unwritten[name], index))
        for name, index in worst.items()
    ]
    relaunches.confirm_unwritten(launcher, setup, unwritten)
    for name in worst:
        if unwritten[name].any():
            diagnosis.findings.append(_unwritten(name, unwritten[name]))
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


def _unwritten(name: str, marks: Array) -> Finding:
    where, count = locate(marks), int(np.count_nonzero(marks))
    parts = [name, f"{share_of(marks)} {'was' if count == 1 else 'were'} never written", where]
    return Finding(
        kind=FindingKind.UNWRITTEN_OUTPUT,
        message=": ".join(filter(None, parts)),
        tensor=name,
        count=count,
        where=where,
        error_map=error_map(marks),
    )


def _mismatch(evidence: Evidence, marks: Array, setup: Setup, cause: Cause | None) -> Finding:
    if cause is Cause.READS_OUTPUT:
        what: str | None = "they depend on what the output held before the launch (is it added to, but never cleared?)"
    else:
        what = characterise(evidence)
    return Finding(
        kind=FindingKind.MISMATCH,
        message="",
        tensor=evidence.name,
        count=int(np.count_nonzero(marks)),
        where=(locate(marks) if setup.trial.kind in _EVENLY_DRAWN else None) or when.condition(evidence),
        what=what,
        worst=evidence.worst,
        error_map=error_map(marks),
    )


def _word(finding: Finding, share: str, example: str, remedy: remedies.Remedy | None) -> None:
    parts = [example]
    if remedy:
        parts.append(f"it passes with {json.dumps(remedy.fields)[1:-1]}")
        finding.accepted_with = remedy.fields
        if "special_values" in remedy.fields:
            finding.kind, finding.what = FindingKind.SPECIAL_VALUES, finding.what or remedy.what
        else:
            finding.what = f"{finding.what} ({remedy.what})" if finding.what else remedy.what
    where = finding.where and (finding.where if finding.where.startswith("only") else f"in {finding.where}")
    head = ", ".join(filter(None, [f"{share} {'is' if finding.count == 1 else 'are'} wrong", where]))
    finding.message = "; ".join([": ".join(filter(None, [finding.tensor, head, finding.what])), *parts])


def _from_cause(cause: Cause | None, setup: Setup) -> list[Finding]:
    match cause:
        case Cause.VARIES:
            message = "the same inputs gave results that differ beyond the bound (a race, or memory never initialised?)"
        case Cause.KEEPS_STATE:
            message = "the result is wrong after earlier launches, but right in a new process (is state kept?)"
        case Cause.READS_SLACK:
            message = "the result changes with the memory around the tensors, so the kernel reads outside them"
            if setup.arrangement.strides:
                message = "the result changes with the gaps between the elements (is a stride ignored?)"
            return [Finding(kind=FindingKind.OUT_OF_BOUNDS, message=message, access="read")]
        case _:
            return []
    return [Finding(kind=FindingKind.NONDETERMINISTIC, message=message)]
