"""What a PyTorch kernel may ask to have built, and the recipe for that."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, StringConstraints

from app.backends.base import Built, Program, Recipe
from app.backends.c.backend import CBackend
from app.backends.c.flags import is_allowed
from app.backends.cuda import toolkit
from app.backends.cuda.flags import for_nvcc, own_arch
from app.backends.hosted import HostedCompiler, python_needs
from app.backends.nvcc import torch_files
from app.backends.nvcc.files import extension_headers, shim
from app.backends.nvcc.libraries import LIBRARIES
from app.backends.project import FOLDER
from app.backends.runtimes.exchange import ORDER
from app.sandbox.jail import Jail, Needs
from app.schemas.project_files import FilePath, Files, Folders
from ops.errors import SpecError, shown

_Flags = Annotated[list[Annotated[str, StringConstraints(max_length=1000)]], Field(max_length=200)]
_LINKED_ANYWAY = re.compile(
    r"-L.*|-Wl,(-rpath[,=][^,]*|--(no-)?as-needed)|-l(cuda|cudart(_static)?|cudadevrt|nvToolsExt|c10\w*|torch\w*|"
    + "|".join(name for each in LIBRARIES for name in each.files)
    + ")"
)
_NOT_FOR_THE_COMPILER = re.compile(r"-I.*|-f(PIC|pic)|-D_GLIBCXX_USE_CXX11_ABI=\d|/\w+(:.*)?")


class Extension(BaseModel):
    """As the kernel's process sends it, so none of it is trusted."""

    name: Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,199}$")]
    sources: Annotated[list[FilePath], Field(min_length=1, max_length=100)]
    files: Files
    include: Folders
    with_cuda: bool
    cflags: _Flags
    cuda_cflags: _Flags
    ldflags: _Flags
    caller: FilePath | None
    line: Annotated[int, Field(ge=1, lt=1 << 31)] | None
    """These two are where the kernel asks for it."""


class ExtensionCompiler(HostedCompiler):
    loader = "app.backends.nvcc.extension"
    distribution = "torch"
    builder_runs_source = False
    room = 5
    """Where the quick way fails, PyTorch's headers take minutes and gigabytes."""

    def __init__(self, cpp: CBackend) -> None:
        self.cpp = cpp

    @cached_property
    def identity(self) -> str:
        return f"torch {metadata.version('torch')}, {self.cpp.identity}"

    def build_needs(self, order: Mapping[str, Any]) -> Needs:
        folders = (torch_files.folder(), torch_files.python_headers(), Path(order["header"]).parent)
        return python_needs(self.loader, readable=[*map(str, folders), *self.cpp.toolchain])

    def build(self, recipe: Recipe, jail: Jail) -> Built:
        """Nearly all of its time goes to PyTorch's headers, so running out of that says nothing about the source."""
        built = super().build(recipe, jail)
        if built.error.startswith("the compiler did not finish"):
            return replace(
                built, obstacle="this worker is too slow or too busy (KVERIFY_BUILD_TIMEOUT_S sets the limit)"
            )
        return built

    def recipe(self, extension: Extension, program: Program, header: Path) -> Recipe:
        """`header` is the precompiled one. Raises `SpecError` for a flag that is not taken."""
        device = program.device
        flags = {
            "cflags": list(_checked(extension.cflags, "extra_cflags", _NOT_FOR_THE_COMPILER)),
            "cuda_cflags": for_nvcc(enumerate(extension.cuda_cflags), "extra_cuda_cflags"),
            "ldflags": list(_checked(extension.ldflags, "extra_ldflags", _LINKED_ANYWAY)),
        }
        order = extension.model_dump(include={"name", "sources", "include", "with_cuda"}) | flags
        order |= {"arch": own_arch(device), "virtual": device.is_virtual, "cxx": self.cpp.path, "header": str(header)}
        # Only its names matter, which say what file an error may be in.
        order["project"] = (program.path, dict.fromkeys(program.files, ""), ())
        files = {f"{FOLDER}/{path}": text for path, text in extension.files.items()}
        compiler = f"{self.identity}, {toolkit.nvcc_identity()}" if extension.with_cuda else self.identity
        own = {**extension_headers(), **shim(), ORDER: json.dumps(order)}
        return Recipe(compiler, tuple(each for some in flags.values() for each in some), files | own)


def _checked(flags: Sequence[str], field: str, needless: re.Pattern[str]) -> Iterator[str]:
    for flag in flags:
        if needless.fullmatch(flag):
            continue
        if not is_allowed(flag):
            raise SpecError(field, f"expected flags that start with -O, -f, -m, -W, -D, -l or -std=, got {shown(flag)}")
        yield flag
