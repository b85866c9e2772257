"""Whether uploaded outputs can be what the kernel is held to."""

from app.planning.plan import Plan
from ops import SpecError
from ops.judging.compare import judge
from ops.judging.criterion import TrialInputs
from ops.threads import Threads


def check_expected(plan: Plan, threads: Threads) -> None:
    """Raises `SpecError` unless they lie within the bound. A kernel that passes is then within twice that of them."""
    if not (plan.uploaded and plan.uploaded.expected) or plan.request.tolerance:
        return
    inputs = TrialInputs(plan.uploaded.inputs)
    for name, tally in judge(plan.case, plan.criterion(), inputs, plan.uploaded.expected, threads).items():
        if tally.wrong:
            raise SpecError(
                f"expected.{name}",
                f"{tally.wrong:,} of {tally.size:,} elements disagree with the reference, most at {list(tally.worst)}; "
                'check the op and its attrs, or give a "tolerance" to compare the kernel with this file instead',
            )
