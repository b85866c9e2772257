"""A request's kernel, and what it claims to handle."""

from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    FailFast,
    Field,
    StrictInt,
    StringConstraints,
    ValidationInfo,
    field_validator,
)
from pydantic_core import PydanticCustomError

from app.schemas.fields import (
    Define,
    Dimension,
    Extent,
    Extents,
    Identifier,
    Line,
    Name,
    Strict,
    UploadId,
    language_name,
    listed,
)
from app.schemas.project_files import FilePath, Files, Folders

MAX_SOURCE_CHARACTERS = 1 << 20


class Supports(Strict):
    """What a kernel claims to handle. It is tested on all that it claims, and on nothing else."""

    fixed: list[Line] = Field(default_factory=list, max_length=32)
    """Expressions, such as `x.shape[4]`, that keep their value at every edge shape."""
    multiple_of: dict[Line, Annotated[StrictInt, Field(ge=1, le=1 << 16)]] = Field(default_factory=dict, max_length=32)
    """Expressions, such as `x.shape[1]` or `x.size`, and what each must be a multiple of."""
    at_most: dict[Line, Dimension] = Field(default_factory=dict, max_length=32)
    """Expressions, and the largest value of each."""
    empty: bool = False
    """Dimensions of 0."""
    strides: bool = False
    """Padded and transposed tensors, as far as `args` pass their strides."""
    alignment: Literal[1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096] = 64
    """The kernel needs its pointers aligned to this many bytes, and no more."""
    reads_past_end: Annotated[StrictInt, Field(ge=0, le=4096)] = 0
    """It may read this many bytes after each input. It may not write there, or give results that depend on them."""


class Kernel(Strict):
    language: Annotated[Name, AfterValidator(language_name)] = "c"
    id: Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}$")] | None = None
    """In place of `source`: a kernel that `POST /builds` has built. Fields beside it, unless at their default, replace
    that kernel's."""
    bundled: bool = False
    """In place of `source`: the op's bundled kernel in this language."""
    library: Annotated[list[UploadId], BeforeValidator(listed), Field(max_length=16)] = Field(default_factory=list)
    """In place of `source`, or beside it: prebuilt shared libraries, by id. The form part `library` fills this in."""
    source: Annotated[str, StringConstraints(max_length=MAX_SOURCE_CHARACTERS)] = Field("", validate_default=True)
    entry: Annotated[Line, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_:<>, ]*$")] | None = None
    """The function to call. Default: the one named `kernel`, else the one named like the op, else the only one."""
    files: Files = Field(default_factory=dict)
    """Other files of the project, by their paths from its root. C-family sources among them are built too."""
    optional_files: Annotated[list[FilePath], Field(max_length=500), FailFast()] = Field(default_factory=list)
    """C and C++ sources among `files` that need not compile, unless the entry reaches a symbol that is then missing."""
    path: FilePath | None = None
    """Where `source` lies among `files`, for its relative includes and imports. Default: in the root."""
    include: Folders = Field(default_factory=list)
    """Folders among `files` in which to look for headers, or for Python's imports."""
    args: Annotated[list[Line | None], Field(max_length=100)] | None = None
    """A tensor's name is a pointer to it; `type:expression` is a scalar. There are also `null`, `scratch:type[size]`,
    and structs: `&{members}` by pointer, `Type{members}` by value. Default: inputs, then outputs."""
    returns: Name | None = None
    """The output that the entry returns."""
    init: Annotated[Line, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_:]*$")] | None = None
    """In C and C++: a function with no parameters, to call once before the entry."""
    zeroed: list[Name] = Field(default_factory=list, max_length=32)
    """Outputs that the caller promises to clear, as for atomics."""
    defines: dict[Identifier, Define] = Field(default_factory=dict, max_length=100)
    """Macros (Triton: constexpr arguments; Python and TVM: globals). A value that starts with `=` is an expression."""
    options: list[Line] = Field(default_factory=list, max_length=50)
    """Compiler flags."""
    inplace: dict[Name, Name] = Field(default_factory=dict)
    """Outputs that share an input's buffer, as in `{"var_out": "var"}`."""
    overwrites: list[Name] = Field(default_factory=list, max_length=32)
    """Inputs that the kernel may change, and that hold no output afterwards."""
    supports: Supports = Field(default_factory=Supports)
    grid: Extents | None = None
    """How many groups to launch, as numbers or expressions. Default: a thread for each element of the first output."""
    block: Extents | None = None
    """How many threads each group has."""
    shared_bytes: Extent = 0
    """CUDA's dynamic shared memory, or the size of each `__local` parameter in OpenCL."""

    @field_validator("source")
    @classmethod
    def _one_origin(cls, source: str, info: ValidationInfo) -> str:
        origins = sum(map(bool, (source, info.data.get("id"), info.data.get("bundled"))))
        if origins > 1:
            raise PydanticCustomError("one_origin", "expected only one of source, id and bundled")
        if info.data.get("library") and info.data.get("bundled"):
            raise PydanticCustomError("one_origin", "expected only one of library and bundled")
        if not (origins or info.data.get("library", True)) and "id" in info.data:
            raise PydanticCustomError("missing", "is required")
        return source

    @property
    def is_submitted(self) -> bool:
        return bool(self.source or self.library)

    def with_defines(self, defines: dict[str, Define]) -> "Kernel":
        return self.model_copy(update={"defines": self.defines | defines})

    def changed_by(self, other: "Kernel") -> "Kernel":
        """With the fields that `other` sets. Its defines are added to these."""
        changed = other.model_dump(exclude_defaults=True, exclude={"id", "bundled", "defines"})
        return self.model_copy(update={name: getattr(other, name) for name in changed}).with_defines(other.defines)
