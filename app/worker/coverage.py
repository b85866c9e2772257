"""What a verdict says about the checks that `thorough` added, or could have."""

from collections.abc import Sequence

from app.planning import thorough
from app.planning.plan import Plan
from app.worker.launch.launcher import Refusal
from app.worker.launch.setup import Setup
from app.worker.regions import counted
from kverify.results import Status, Untried, Verdict


def describe(verdict: Verdict, plan: Plan, failed: Setup | None, refused: Sequence[Refusal]) -> None:
    if verdict.status is Status.PASSED:
        verdict.untried += [] if plan.request.thorough else thorough.untried(plan)
    if failed and thorough.is_added(plan, failed.case, failed.arrangement):
        verdict.notes.append(
            "thorough chose this launch; if the kernel is not meant for it, give its limits in kernel.supports, or ask "
            "for dynamic, kernel.supports.strides and sanitize one by one"
        )
    for name, leader in plan.shared_strides.items():
        verdict.notes.append(f"{name} was given the strides of {leader}, since the kernel fails where they differ")
    groups: dict[tuple[bool, bool], list[str]] = {}
    for setup, message, by_kernel in refused:
        groups.setdefault((bool(setup.arrangement.strides), by_kernel), []).append(message)
    for (is_layout, by_kernel), messages in groups.items():
        launches = counted(len(messages), "strided layout" if is_layout else "edge shape")
        if by_kernel:
            verdict.notes.append(f"the kernel refused {launches} that thorough chose: {messages[0]}")
        elif verdict.status is Status.PASSED:
            field = thorough.STRIDES if is_layout else thorough.SHAPES
            verdict.untried.append(
                Untried(what=f"{launches} that the device could not run: {messages[0]}", field=field)
            )
