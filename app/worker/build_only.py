"""A request that is built and not launched."""

from typing import Literal

from app.planning import kept_kernels
from app.planning.plan import Plan
from app.worker.errors import KernelError, excused
from app.worker.resources import Resources
from app.worker.stopwatch import Stopwatch
from kverify.results import BuildResult


def build_only(plan: Plan, resources: Resources) -> BuildResult:
    build = resources.start_build(plan.backend, plan.program, Stopwatch())
    try:
        build.artifact()
    except KernelError as error:
        excuse = excused(error.finding, build.wait().obstacle)
        status: Literal["error", "failed"] = "error" if excuse else "failed"
        return BuildResult(status=status, summary=excuse or str(error), findings=[error.finding], build=build.report())
    # With its entry, since the default depends on the op of the request.
    kernel = plan.kernel.model_copy(update={"entry": plan.program.entry})
    kernel_id = None if plan.launches else kept_kernels.keep(kernel, resources.settings)
    summary = "the kernel builds; it was not launched, so nothing is verified"
    return BuildResult(status="built", summary=summary, id=kernel_id, build=build.report())
