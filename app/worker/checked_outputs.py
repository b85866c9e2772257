"""The outputs that a request's `reference.check` judges, in place of the comparison."""

import numpy as np

from app.references.source import FILE
from app.worker.launch.launcher import Launched, Launcher
from app.worker.launch.unwritten import confirm_unwritten, keep_poisoned, unwritten_finding
from kverify.results import Finding, FindingKind
from ops.errors import ReferenceFaultError
from ops.own.case import OwnCase
from ops.trials.plan import Kind

_ORDINARY = (Kind.UPLOADED, Kind.TYPICAL)


def check_findings(launcher: Launcher, launched: Launched) -> list[Finding] | None:
    """None if the check means nothing on these inputs, since it refuses the reference's own outputs too.

    It may launch again.
    """
    case, names = launched.setup.case, launched.setup.case.checked
    assert isinstance(case, OwnCase) and case.evaluator is not None
    with launcher.stopwatch.stage("judge"):
        violation = case.evaluator.check(case, launched.inputs.tensors, launched.outputs)
        own = violation and case.evaluator.check(case, launched.inputs.tensors, None)
    if own and launched.setup.trial.kind in _ORDINARY:
        raise ReferenceFaultError(f"reference.check refuses the reference's own outputs: {own.text}", own.line)
    marks = {name: np.ones(case.shapes[name], bool) for name in names}
    keep_poisoned(launcher, launched, marks)
    confirm_unwritten(launcher, launched.setup, marks)
    found = [unwritten_finding(name, each) for name, each in marks.items() if each.any()]
    if violation and not own:
        message = f"{', '.join(names)}: reference.check failed at line {violation.line}: {violation.text}"
        found.append(
            Finding(kind=FindingKind.MISMATCH, message=message, tensor=names[0], line=violation.line, file=FILE)
        )
    return found or (None if own else [])
