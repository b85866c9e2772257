"""One kernel's build, for a job or on its own."""

from concurrent.futures import Future

from app.backends.base import Built, Program
from app.planning import kept_kernels
from app.planning.plan import Plan
from app.schemas.result import BuildReport, BuildResult, Finding, FindingKind
from app.worker.kernel_process import KernelError
from app.worker.stopwatch import Stopwatch
from app.worker.workshop import Workshop


class Build:
    """Starts at once, and runs while the first inputs are drawn."""

    def __init__(self, plan: Plan, program: Program, workshop: Workshop, stopwatch: Stopwatch) -> None:
        self._language = program.language
        self._recipe = plan.backend.recipe(program)
        self._cached = workshop.builds.cached(self._recipe)
        self._pending: Future[Built] | None = None

        def build() -> Built:
            with stopwatch.stage("build"):
                return workshop.builds.build(plan.backend, self._recipe)

        if self._cached is None:
            self._pending = workshop.background.submit(build)

    def wait(self) -> Built:
        built = self._pending.result() if self._pending else self._cached
        assert built is not None
        return built

    def artifact(self) -> bytes:
        built = self.wait()
        if built.artifact is None:
            message = f"the kernel does not build: {built.error}"
            raise KernelError(Finding(kind=FindingKind.BUILD_ERROR, message=message, line=built.line))
        return built.artifact

    def report(self) -> BuildReport:
        return BuildReport(
            language=self._language,
            compiler=self._recipe.compiler,
            flags=list(self._recipe.flags),
            cached=self._cached is not None,
            log=self.wait().log,
            generated_source=self.wait().generated,
        )


def build_only(plan: Plan, workshop: Workshop) -> BuildResult:
    build = Build(plan, plan.program, workshop, Stopwatch())
    try:
        build.artifact()
    except KernelError as error:
        return BuildResult(status="failed", summary=str(error), findings=[error.finding], build=build.report())
    # With its entry, since the default depends on the op of the request.
    kernel_id = kept_kernels.keep(plan.kernel.model_copy(update={"entry": plan.program.entry}), workshop.settings)
    summary = "the kernel builds; it was not launched, so nothing is verified"
    return BuildResult(status="built", summary=summary, id=kernel_id, build=build.report())
