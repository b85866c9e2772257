"""Launching a kernel again, under each of its language's sanitizers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from app.worker.errors import KernelError, excused
from app.worker.examination import Failure, setups
from app.worker.launch.launcher import Launcher
from app.worker.launch.launchers import Launchers
from kverify.results import FindingKind
from ops import Case
from ops.trials import Trial


@dataclass
class Sanitized:
    notes: list[str] = field(default_factory=list)
    failure: Failure | None = None
    output: tuple[str, str] = ("", "")
    """The stdout and stderr of the process that failed."""
    unfinished: str | None = None
    """Why a sanitizer could not finish, if one could not."""


def sanitize(
    plain: Launcher, launchers: Launchers, cases: Sequence[Case], trials: Callable[[Case], Sequence[Trial]]
) -> Sanitized:
    """`plain` has launched the kernel without a sanitizer."""
    plan, notes = plain.plan, list[str]()
    if launchers.device.is_virtual:
        return Sanitized(["sanitize adds no run: the virtual GPU's checks are part of every launch"])
    builds = launchers.builds_of(replace(plan, program=replace(plan.program, sanitize=True)))
    for sanitizer in plan.backend.sanitizers(launchers.device):
        launcher = launchers.make(plan, builds, sanitizer)
        try:
            for setup in (each for case in cases for each in setups(launcher, case, trials(case))):
                if not plain.has_refused(setup.case, setup.arrangement):
                    launcher.launch(setup)
            launcher.process.finish()
        except KernelError as error:
            # The kernel has built and returned without the sanitizer, so these are the sanitizer's limits.
            excuse = excused(error.finding, builds.telling.wait().obstacle or launcher.process.obstacle)
            if excuse or error.finding.kind in (FindingKind.TIMEOUT, FindingKind.BUILD_ERROR):
                why = f"the values are right, but under {sanitizer} {excuse or error.finding.message}"
                return Sanitized(notes, unfinished=why)
            finding = error.finding.model_copy(update={"trial": setup.name})
            return Sanitized(notes, Failure(setup, [finding]), launcher.process.output)
        finally:
            launcher.process.close()
        if objection := plan.backend.sanitizer_objection("\n".join(launcher.process.output)):
            why = f"the values are right, but {sanitizer} could not check them all: {objection[:500]}"
            return Sanitized(notes, unfinished=why)
        notes.append(f"{sanitizer} found nothing")
    return Sanitized(notes)
