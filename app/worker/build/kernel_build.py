"""One kernel's build, for a job or on its own."""

from concurrent.futures import Executor, Future

from app.backends.base import Backend, Built, Program
from app.schemas.result import BuildReport, Finding, FindingKind
from app.worker.build.cache import BuildCache
from app.worker.errors import KernelError
from app.worker.stopwatch import Stopwatch


class Build:
    """Starts at once, and runs while the first inputs are drawn."""

    def __init__(
        self, backend: Backend, program: Program, cache: BuildCache, background: Executor, stopwatch: Stopwatch
    ) -> None:
        self._language = program.language
        self._recipe = backend.recipe(program)
        self._cached = cache.cached(self._recipe)
        self._pending: Future[Built] | None = None

        def build() -> Built:
            with stopwatch.stage("build"):
                return cache.build(backend, self._recipe)

        if self._cached is None:
            self._pending = background.submit(build)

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
