"""Back ends whose compiler is a Python library. It is imported in a fork server, and runs in a confined child."""

import json
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from app.backends import obstacles
from app.backends.base import Backend, Built, Compiler, Program, Recipe
from app.backends.devices import driver_environment, driver_folders, gpu_files
from app.backends.project import Project, at_place, left_by_child, write_files
from app.backends.runtimes import exchange
from app.sandbox.jail import Jail, Needs

_ENVIRONMENT = (
    ("PYTHONUNBUFFERED", "1"),
    ("PYTHONDONTWRITEBYTECODE", "1"),
    ("PYTHONUTF8", "1"),
    ("TRITON_DEFAULT_FP_FUSION", "1"),  # its default, which Triton 3.9 warns about unless it is named
)
_DRIVERS_PROC = tuple(f"/proc/{each}" for each in ("driver", "devices", "filesystems", "modules", "sys"))
_GENERATED_BYTES = 1 << 20


class _Outcome(BaseModel):
    error: str = ""
    line: int | None = None
    file: str | None = None
    obstacle: str | None = None


@cache
def _libraries() -> tuple[str, ...]:
    """Python's own folders. Not the working directory or a checkout, which may hold secrets."""
    folders = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    folders += [each for each in sys.path if each.endswith(("site-packages", "dist-packages"))]
    return tuple(dict.fromkeys([*folders, str(Path(sys.base_prefix, "lib")), "/proc/self", "/proc/meminfo"]))


@cache
def is_installed(distribution: str) -> bool:
    return any(True for _ in metadata.distributions(name=distribution))


def python_needs(*preload: str, environment: Mapping[str, str] | None = None, readable: Sequence[str] = ()) -> Needs:
    variables = (*_ENVIRONMENT, *driver_environment(), *(environment or {}).items())
    return Needs((*_libraries(), *readable), environment=variables, preload=preload, scratch=True)


def on_gpu(needs: Needs) -> Needs:
    """Only for a process that runs none of the submitter's code on the host."""
    readable = (*needs.readable, "/proc", "/sys", "/usr/local/nvidia", "/opt/rocm", *driver_folders())
    # NVIDIA's driver names its threads through /proc.
    return replace(needs, readable=readable, writable=(*gpu_files(), "/proc/self/task"), gpu=True)


def with_host_code_on_gpu(needs: Needs) -> Needs:
    """As `on_gpu`, but with no way to see or reach another process."""
    driven = on_gpu(needs)
    return replace(
        driven, readable=(*(each for each in driven.readable if each != "/proc"), *_DRIVERS_PROC), host_code=True
    )


class HostedCompiler(Compiler):
    loader: str
    """A module with `build()`, which reads the order among a recipe's files."""
    distribution: str
    """The package whose version decides what a build gives."""
    builder_runs_source = True
    room = 1
    """How many times a build's usual time and memory it may take."""

    def build_needs(self, order: Mapping[str, Any]) -> Needs:
        return python_needs(self.loader)

    def build(self, recipe: Recipe, jail: Jail) -> Built:
        jail = jail.with_room(self.room)
        with jail.scratch() as folder:
            write_files(folder, recipe.files)
            order = json.loads(recipe.files[exchange.ORDER])
            finished = jail.call(self.loader, folder, self.build_needs(order))
            if finished.exit_code is None:
                return obstacles.unfinished(finished, jail.timeout_s)
            built = self._collected(folder, finished.exit_code, finished.output, Project(*order["project"]))
            return built if built.artifact else obstacles.explained(built)

    def _collected(self, folder: Path, exit_code: int, log: str, project: Project) -> Built:
        try:
            ended = _Outcome.model_validate_json(left_by_child(folder / exchange.OUTCOME))
        except ValidationError:
            broken = exit_code > 0 and not self.builder_runs_source
            obstacle = f"{self.distribution} does not work ({log.strip()[-500:]})" if broken else None
            return Built(None, log, f"the compiler's process ended early, with code {exit_code}", obstacle=obstacle)
        artifact = left_by_child(folder / exchange.ARTIFACT)
        if ended.error or not artifact:
            file = ended.file if ended.file in project.files else None
            error = at_place(ended.error[:1000], ended.line, file)
            return Built(None, log, error, ended.line, obstacle=ended.obstacle and ended.obstacle[:200], file=file)
        generated = left_by_child(folder / exchange.GENERATED)[:_GENERATED_BYTES].decode(errors="replace")
        return Built(artifact, log, generated=generated.replace("\0", "") or None)


class HostedBackend(HostedCompiler, Backend):
    """The module `loader` builds as well."""

    @cached_property
    def compiler(self) -> str:
        return f"{self.distribution} {metadata.version(self.distribution)}"

    def flags(self, program: Program) -> Sequence[str]:
        return program.options

    def files(self, program: Program) -> dict[str, str]:
        return {f"kernel.{self.suffix}": program.source.removeprefix("\ufeff")}

    def needs(self, program: Program, sanitizer: str | None) -> Needs:
        return python_needs(self.loader)

    def recipe(self, program: Program) -> Recipe:
        flags = tuple(self.flags(program))
        order = json.dumps(self.order(program) | {"flags": flags})
        return Recipe(self.compiler, flags, self.files(program) | {exchange.ORDER: order})

    def order(self, program: Program) -> exchange.Order:
        device = program.device
        return {
            "entry": program.entry,
            "parameters": [(each.name, each.dtype.name, each.is_tensor) for each in program.parameters],
            "forms": program.forms,
            "returns": program.returns,
            "defines": program.defines,
            "arch": device.arch,
            "gpu": device.is_gpu,
            "address": device.address if device.api == "opencl" else "",
            "alignment": program.alignment,
            "sanitize": program.sanitize,
            "virtual": device.is_virtual,
            "specialisation": program.specialisation,
            "project": program.project,
            **program.problem,
        }
