"""What a verdict says about the checks that `thorough` added, or could have."""

from collections.abc import Sequence

from app.planning import thorough
from app.planning.plan import Plan
from app.worker.launch.setup import Setup
from app.worker.regions import counted
from kverify.results import Finding, Status, Verdict


def describe(verdict: Verdict, plan: Plan, failed: Setup | None, refused: Sequence[tuple[Setup, Finding]]) -> None:
    if verdict.status is Status.PASSED:
        verdict.untried += [] if plan.request.thorough else thorough.untried(plan)
    if failed and thorough.is_added(plan, failed.case, failed.arrangement):
        verdict.notes.append(
            "thorough chose this launch; if the kernel is not meant for it, give its limits in kernel.supports, or ask "
            "for dynamic, kernel.supports.strides and sanitize one by one"
        )
    for name, leader in plan.shared_strides.items():
        verdict.notes.append(f"{name} was given the strides of {leader}, since the kernel fails where they differ")
    shapes = [(setup, finding) for setup, finding in refused if not setup.arrangement.strides]
    layouts = [(setup, finding) for setup, finding in refused if setup.arrangement.strides]
    for what, launches in (("edge shape", shapes), ("strided layout", layouts)):
        if launches:
            said = launches[0][1].message
            verdict.notes.append(f"the kernel refused {counted(len(launches), what)} that thorough chose: {said}")
