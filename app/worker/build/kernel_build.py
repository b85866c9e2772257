"""One kernel's build, for a job or on its own."""

from collections.abc import Callable
from concurrent.futures import Executor, Future, wait
from dataclasses import replace

from app.backends.base import Backend, Built, Program, Specialisation
from app.worker.build.cache import BuildCache
from app.worker.errors import KernelError
from app.worker.stopwatch import Stopwatch
from kverify.results import BuildReport, Finding, FindingKind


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

    @property
    def is_cached(self) -> bool:
        return self._cached is not None

    def wait(self) -> Built:
        built = self._pending.result() if self._pending else self._cached
        assert built is not None
        return built

    def abandon(self) -> None:
        if self._pending and not self._pending.cancel():
            wait([self._pending])

    def artifact(self) -> bytes:
        built = self.wait()
        if built.artifact is None:
            message = f"the kernel does not build: {built.error}"
            raise KernelError(Finding(kind=FindingKind.BUILD_ERROR, message=message, line=built.line, file=built.file))
        return built.artifact

    def report(self) -> BuildReport:
        return BuildReport(
            language=self._language,
            compiler=self._recipe.compiler,
            flags=list(self._recipe.flags),
            cached=self.is_cached,
            log=self.wait().log,
            generated_source=self.wait().generated,
        )


class Builds:
    """A program's builds: its own, which starts at once, and one for each other specialisation that a launch needs."""

    def __init__(self, program: Program, start: Callable[[Program], Build]) -> None:
        self._program = program
        self._start = start
        self.first = self._latest = start(program)
        self._started = {program.specialisation: self.first}

    def start(self, specialisation: Specialisation) -> Build:
        if specialisation not in self._started:
            self._started[specialisation] = self._start(replace(self._program, specialisation=specialisation))
        return self._started[specialisation]

    def is_cached(self, specialisation: Specialisation) -> bool:
        return self.start(specialisation).is_cached

    def artifact(self, specialisation: Specialisation) -> bytes:
        build = self.start(specialisation)
        if self._latest.wait().artifact:
            self._latest = build
        return build.artifact()

    @property
    def telling(self) -> Build:
        """The first that a launch needed and that failed, or else the program's own."""
        return self.first if self._latest.wait().artifact else self._latest

    def close(self) -> None:
        """So that no compiler runs on into the next job."""
        for build in reversed(self._started.values()):
            if build is not self.first:
                build.abandon()
