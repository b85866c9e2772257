"""What every back end provides."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from app.sandbox.jail import Jail, Needs
from ops.dtypes import DType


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
    defines: Mapping[str, bool | int | float | str]
    options: Sequence[str]
    sanitize: bool = False


@dataclass(frozen=True)
class Recipe:
    compiler: str
    flags: tuple[str, ...]
    files: Mapping[str, str]
    """With the compiler and the flags, these decide the artifact, and so its place in the build cache."""


@dataclass(frozen=True)
class Built:
    artifact: bytes | None
    """None if the source does not build."""
    log: str
    error: str = ""
    line: int | None = None


@dataclass(frozen=True)
class SanitizerReport:
    out_of_bounds: bool
    message: str
    line: int | None
    address: int | None = None
    access: str | None = None


class Backend(Protocol):
    loader: str
    """The module whose `load(descriptor)` gives the launch function, in the kernel's process."""

    def type_name(self, dtype: DType) -> str:
        """What `.ctype` gives in an expression."""

    def check(self, program: Program) -> None:
        """Raises `SpecError` for what this back end won't build."""

    def starter(self, entry: str, parameters: Sequence[Parameter], outputs: Sequence[str]) -> str: ...

    def recipe(self, program: Program) -> Recipe: ...

    def build(self, recipe: Recipe, jail: Jail) -> Built: ...

    def needs(self, *, sanitize: bool) -> Needs:
        """What the kernel's process needs."""

    def sanitizer_report(self, stderr: str) -> SanitizerReport | None: ...
