"""Building the extensions that a PyTorch kernel asks for while it runs.

The kernel's process only sends sources and flags. So what the cache holds under a recipe is what that recipe gives.
"""

from pydantic import ValidationError

from app.backends.base import Built, Program
from app.backends.c.backend import CBackend
from app.backends.cuda.extensions import Extension, ExtensionCompiler
from app.backends.project import at_place
from app.backends.registry import installed
from app.settings import Settings
from app.worker.build.cache import BuildCache
from app.worker.build.precompiled import PrecompiledHeader
from app.worker.errors import KernelError, UndecidedError
from kverify.projects.disk import MOST_FILES_CHARACTERS
from kverify.results import BuildReport, Finding, FindingKind, Status
from ops.errors import SpecError

_MOST_EXTENSIONS, _MOST_REQUESTS = 32, 1000
_MOST_BYTES = 6 * MOST_FILES_CHARACTERS  # as JSON may write them


class Extensions:
    """For one job."""

    def __init__(self, program: Program, cache: BuildCache, settings: Settings) -> None:
        self._program = program
        self._cache = cache
        self._settings = settings
        self._order = bytearray()
        self._asked = 0
        self._reports: dict[int, BuildReport] = {}

    def added_to(self, report: BuildReport) -> BuildReport:
        """That of the kernel's Python."""
        if not self._reports:
            return report
        built = self._reports.values()
        return report.model_copy(
            update={
                "compiler": max((each.compiler for each in built), key=len),
                "flags": [flag for each in built for flag in each.flags],
                "cached": all(each.cached for each in built),
                "log": report.log + "".join(each.log for each in built),
            }
        )

    def add_part(self, part: bytes) -> None:
        self._order += part[: _MOST_BYTES - len(self._order)]

    def library(self) -> bytes:
        """For the order whose parts have come. Raises `KernelError` and `UndecidedError`."""
        order, self._order = self._order, bytearray()
        try:
            extension = Extension.model_validate_json(order)
        except ValidationError as error:
            first = error.errors()[0]
            raise _refused(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
        try:
            built = self._built(extension)
        except SpecError as error:
            raise _refused(str(error)) from None
        if built.artifact is not None:
            return built.artifact
        line, file, problem = built.line, built.file, built.error
        if not line:
            line, file = extension.line, extension.caller if extension.caller in self._program.files else None
            problem = at_place(problem, line, file)
        message = f"the extension {extension.name} does not build: {problem}"
        if built.obstacle:
            raise UndecidedError(Status.ERROR, f"{built.obstacle}: {message}")
        raise KernelError(Finding(kind=FindingKind.BUILD_ERROR, message=message, line=line, file=file))

    def _built(self, extension: Extension) -> Built:
        cpp, device = installed(self._settings).get("cpp"), self._program.device
        if not isinstance(cpp, CBackend):
            raise _refused("this worker lacks a C++ compiler: apt install g++")
        if extension.with_cuda and not (device.is_gpu or device.is_virtual):
            raise _refused(f'it is in CUDA, and the device is {device.name}; leave `device` out, or ask for "virtual"')
        compiler = ExtensionCompiler(cpp)
        header = PrecompiledHeader(self._settings.headers_dir, compiler)
        recipe = compiler.recipe(extension, self._program, header.path)
        built = cached = self._cache.cached(recipe)
        self._asked += 1
        if self._asked > _MOST_REQUESTS or len(self._reports) >= _MOST_EXTENSIONS:
            raise _refused("it asks for too many; load each once, when the source is imported")
        if built is None:
            header.make(self._settings.build_timeout_s * compiler.room)
            built = self._cache.build(compiler, recipe)
        report = BuildReport(
            language="cpp", compiler=recipe.compiler, flags=list(recipe.flags), cached=bool(cached), log=built.log
        )
        self._reports.setdefault(hash(tuple(recipe.files.values())), report)
        return built


def _refused(problem: str) -> UndecidedError:
    return UndecidedError(Status.ERROR, f"the kernel's extension can't be built here: {problem}")
