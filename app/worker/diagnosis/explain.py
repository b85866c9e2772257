"""From a failed launch to its findings."""

import json
from dataclasses import dataclass, field

import numpy as np

from app.schemas.result import Finding, FindingKind, TensorReport
from app.worker import reproducer
from app.worker.diagnosis import remedies, when
from app.worker.diagnosis.evidence import Evidence
from app.worker.diagnosis.relaunches import Causes, investigate
from app.worker.diagnosis.what import characterise
from app.worker.diagnosis.where import error_map, locate, share_of
from app.worker.examination import Failure
from app.worker.judge import judge, tensor_reports
from app.worker.rig import Rig, Setup
from app.worker.standard import Standard
from ops.dtypes import Array
from ops.trials.plan import Kind

# In the other trials, values are planted by position, so a pattern of positions would say nothing about the kernel.
_EVENLY_DRAWN = (Kind.TYPICAL, Kind.WIDE, Kind.DENSE, Kind.TINY)


@dataclass
class Diagnosis:
    findings: list[Finding]
    """The most telling one first."""
    tensors: dict[str, TensorReport] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)


def diagnose(rig: Rig, failure: Failure, standard: Standard, *, brief: bool = False) -> Diagnosis:
    """With `brief`, only the findings' messages matter."""
    setup = failure.setup
    diagnosis = Diagnosis(list(failure.findings))
    if failure.launched:
        _explain_values(rig, failure, standard, diagnosis, brief)
    elif not brief:
        diagnosis.files = reproducer.tensor_files(setup, standard, rig.inputs(setup))
    for finding in diagnosis.findings:
        finding.trial = setup.name
        if setup.arrangement.name:
            finding.message = f"with {setup.arrangement.name}, {finding.message}"
    return diagnosis


def _explain_values(rig: Rig, failure: Failure, standard: Standard, diagnosis: Diagnosis, brief: bool) -> None:
    assert failure.launched is not None
    setup, case, inputs = failure.setup, failure.setup.case, failure.launched.inputs
    outputs = {name: rig.copy(output) for name, output in failure.launched.outputs.items()}
    marks = {name: np.zeros(output.shape, bool) for name, output in outputs.items()}
    tallies = judge(case, standard, inputs, outputs, rig.threads, with_stats=True, masks=marks)
    failed = [name for name in case.outputs if tallies[name].wrong]
    if not brief:
        diagnosis.tensors = tensor_reports(case, inputs, tallies, rig.threads)
        diagnosis.files = reproducer.tensor_files(
            setup, standard, inputs, outputs, (failed[0], tallies[failed[0]].worst)
        )

    causes = investigate(rig, setup, standard, outputs, marks)
    causes.varies |= failure.repeat and not causes.reads_output
    unwritten = [_unwritten(name, causes.unwritten[name]) for name in failed if causes.unwritten[name].any()]
    mismatches = []
    candidates: list[remedies.Remedy] = []
    for name in failed:
        wrong = np.asarray(marks[name] & ~causes.unwritten[name])
        if wrong.any():
            index = tallies[name].worst if wrong[tallies[name].worst] else np.unravel_index(wrong.argmax(), wrong.shape)
            evidence = Evidence.around(case, standard, inputs, name, outputs[name], wrong, tuple(map(int, index)))
            mismatches.append((_mismatch(evidence, wrong, setup, causes), share_of(wrong), when.example(evidence)))
            candidates = candidates or remedies.candidates(evidence, setup.trial)

    others = [*diagnosis.findings, *unwritten, *_from_causes(causes)]
    remedy = None if others or brief else remedies.first_that_passes(rig, case, candidates)
    for finding, share, example in mismatches:
        _word(finding, share, example, remedy)
    diagnosis.findings = others + [finding for finding, _, _ in mismatches]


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


def _mismatch(evidence: Evidence, marks: Array, setup: Setup, causes: Causes) -> Finding:
    if causes.reads_output:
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
        finding.accepted_with = remedy.fields
        parts.append(f"it passes with {json.dumps(remedy.fields)[1:-1]}")
        if "special_values" in remedy.fields:
            finding.kind = FindingKind.SPECIAL_VALUES
        finding.what = f"{finding.what} ({remedy.what})" if finding.what else remedy.what
    where = finding.where and (finding.where if finding.where.startswith("only") else f"in {finding.where}")
    head = ", ".join(filter(None, [f"{share} {'is' if finding.count == 1 else 'are'} wrong", where]))
    finding.message = "; ".join([": ".join(filter(None, [finding.tensor, head, finding.what])), *parts])


def _from_causes(causes: Causes) -> list[Finding]:
    if causes.varies:
        message = (
            "the same inputs gave different results, beyond the bound (a race, uninitialised memory or kept state?)"
        )
        return [Finding(kind=FindingKind.NONDETERMINISTIC, message=message)]
    if causes.stale:
        message = (
            "the result depends on earlier launches: it is wrong here, but right in a new process (is state kept?)"
        )
        return [Finding(kind=FindingKind.NONDETERMINISTIC, message=message)]
    if causes.reads_slack:
        message = "the result changes with the memory around the tensors, so the kernel reads outside them"
        return [Finding(kind=FindingKind.OUT_OF_BOUNDS, message=message, access="read")]
    return []
