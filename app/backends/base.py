"""What every back end provides."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from app.backends.devices import Device, cpu
from app.backends.forms import Form
from app.backends.project import Project
from app.sandbox.jail import Jail, Needs
from ops.dtypes import DType, name_of
from ops.errors import SpecError, shown

LAUNCH_FIELDS = ("args", "grid", "block", "shared_bytes", "returns", "init", "library", "optional_files")

Define = bool | int | float | str
Specialisation = tuple[str, ...]
"""What a build may assume of each argument, in its back end's own words. Empty where one build serves every launch."""


@dataclass(frozen=True)
class Parameter:
    name: str
    dtype: DType
    is_tensor: bool


@dataclass(frozen=True)
class Program:
    """Everything that a build depends on."""

    language: str
    source: str
    entry: str
    parameters: tuple[Parameter, ...]
    defines: Mapping[str, Define]
    options: Sequence[str]
    device: Device
    alignment: int
    """Of every pointer, at the least."""
    problem: Mapping[str, Any] = field(default_factory=dict)
    """For a back end that compiles for shapes and attrs: `inputs`, `outputs`, `attrs` and `aliased`."""
    sanitize: bool = False
    specialisation: Specialisation = ()
    files: Mapping[str, str] = field(default_factory=dict)
    include: Sequence[str] = ()
    path: str = ""
    """Of the source, among `files`."""
    forms: Sequence[Form] = ()
    """How each argument is made from `parameters`."""
    returns: bool = False
    """The last parameter is no argument, but the output that takes the entry's return value."""
    init: str | None = None
    optional_files: Sequence[str] = ()
    libraries: Sequence[Path] = ()

    @property
    def project(self) -> Project:
        return Project(self.path, self.files, self.include)


@dataclass(frozen=True)
class Recipe:
    compiler: str
    flags: tuple[str, ...]
    files: Mapping[str, str]
    """With the compiler and the flags, these decide the artifact, and so its place in the build cache."""
    binaries: Mapping[str, bytes | Path] = field(default_factory=dict)
    """More files, each with a name that says what it holds."""
    parts: Mapping[str, "Recipe"] = field(default_factory=dict)
    """Built first and cached on their own, from the same files. Their artifacts join `binaries` under these names."""
    source_path: str = ""
    entry: str = ""
    """These two are for messages."""
    is_optional: bool = False
    """For a part: the whole is built without it if its source has an error."""
    left_out: "Built | None" = None
    """The first such part that had one."""


@dataclass(frozen=True)
class Built:
    artifact: bytes | None
    """None if the source does not build."""
    log: str
    error: str = ""
    line: int | None = None
    generated: str | None = None
    """The source that the compiler made on the way, such as PTX."""
    obstacle: str | None = None
    """What this host lacks or forbids, if that is why it does not build."""
    file: str | None = None
    """The one of the project's other files in which `line` lies."""


@dataclass(frozen=True)
class SanitizerReport:
    out_of_bounds: bool
    message: str
    line: int | None
    address: int | None = None
    access: str | None = None
    race: bool = False
    file: str | None = None
    """In the project, which may be the source itself."""


class Compiler(ABC):
    @abstractmethod
    def build(self, recipe: Recipe, jail: Jail) -> Built: ...


class Backend(Compiler):
    language: str
    suffix: str
    """Of a source file."""
    loader: str
    """The module whose `open_device` gives the launch function, in the kernel's process."""
    types: Mapping[str, str]
    """What `.ctype` gives in an expression, for each dtype that the language has."""
    launch_fields: tuple[str, ...] = ("args",)
    """Those of `LAUNCH_FIELDS` that mean something here."""
    argument_kinds: tuple[str, ...] = ()
    """Those of `null`, `scratch` and `struct` that `args` may hold."""
    default_block: tuple[int, ...] = ()
    compiles_for_shapes = False
    takes_tensors = False
    """Its kernels get tensors that know their own sizes and strides, and return their outputs."""
    returns_one_element = False
    sanitizer_slowdown = 5
    has_runtime = False
    """A driver or an interpreter stands between the kernel and the device, and may fail by no fault of the kernel."""
    passes_shapes = False
    """Its kernels get arrays, and so know every size whatever `args` holds."""
    owns_errno = False
    """Nothing but the kernel sets `errno` during a launch, so that tells what it was refused."""

    def devices(self) -> Sequence[Device]:
        """Where its kernels can run on this machine, the default first."""
        return [cpu()]

    def offline_device(self, arch: str | None) -> Device | None:
        """What to build for when nothing is to be launched, if that needs no device."""
        return None

    def for_program(self, program: Program, *, has_grid: bool) -> "Backend":
        """Another, where a language has more than one kind of entry."""
        return self

    def runs_on(self, device: Device) -> str:
        return f"{device.name}: {device.description}"

    def loader_on(self, device: Device) -> str:
        return self.loader

    def runs_host_code(self, program: Program) -> bool:
        """Whether the submitter's code drives the device from the kernel's process."""
        return False

    def clock(self, device: Device) -> str:
        return "device events" if device.api else "monotonic, from outside the kernel's process"

    def specialisation(self, parameters: Sequence[Parameter], values: Iterable[int | float]) -> Specialisation:
        """Which build a launch with these scalars and addresses takes."""
        return ()

    def has_fast_math(self, program: Program) -> bool:
        """Whether its flags swap the library's functions for a GPU's approximate instructions."""
        return any(each.lstrip("-") in ("use_fast_math", "cl-fast-relaxed-math") for each in program.options)

    def type_name(self, dtype: DType) -> str:
        if (name := name_of(dtype)) not in self.types:
            raise SpecError("dtype", f"{self.language} has no {name}; it has {', '.join(self.types)}")
        return self.types[name]

    @abstractmethod
    def check(self, program: Program) -> None:
        """Raises `SpecError` for what this back end won't build."""

    @abstractmethod
    def starter(self, entry: str, parameters: Sequence[Parameter], outputs: Sequence[str]) -> dict[str, Any]:
        """A kernel's `source`, and any other fields that it needs."""

    @abstractmethod
    def recipe(self, program: Program) -> Recipe: ...

    @abstractmethod
    def needs(self, program: Program, sanitizer: str | None) -> Needs:
        """What the kernel's process needs."""

    def sanitizers(self, device: Device) -> Sequence[str]:
        """The runs that `sanitize` adds. Raises `SpecError` if there can be none."""
        raise SpecError("sanitize", f"there is no sanitizer for {self.language} on {device.name}; leave it out")

    def sanitizer_report(self, output: str) -> SanitizerReport | None:
        return None

    def sanitizer_objection(self, output: str) -> str | None:
        """Why a sanitizer that reported no fault has not checked the whole run, if it has not."""
        return None


def check_options(program: Program, allowed: str, expected: str) -> None:
    for position, option in enumerate(program.options):
        if not re.fullmatch(allowed, option):
            raise SpecError(f"kernel.options[{position}]", f"expected {expected}, got {shown(option)}")
