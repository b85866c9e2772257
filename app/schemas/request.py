"""What a caller posts."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    FailFast,
    Field,
    JsonValue,
    StrictInt,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticCustomError

from app.schemas.definitions import with_definition_read
from app.schemas.limits import check_request
from app.schemas.project_files import FilePath, Files, Folders
from ops.dtypes import canonical
from ops.errors import SpecError, unknown
from ops.own.task_file import default_entry

MAX_SOURCE_CHARACTERS = 1 << 20
MAX_REFERENCE_CHARACTERS = 1 << 17
MAX_RANK = 8

_STORED = "stored"
_LANGUAGE_ALIASES = {"c++": "cpp", "cxx": "cpp", "cu": "cuda", "cl": "opencl", "py": "python", "pytorch": "torch"}


def lower(text: Any) -> Any:
    return text.strip().lower() if isinstance(text, str) else text


def _language(text: Any) -> Any:
    return _LANGUAGE_ALIASES.get(lower(text), lower(text)) if isinstance(text, str) else text


def _dtype(text: Any) -> Any:
    return canonical(text) if isinstance(text, str) else text


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _label_text(value: Any) -> Any:
    """CI variables such as a build number often arrive unquoted."""
    return str(value).lower() if isinstance(value, bool | int | float) else value


def _one_line(text: str) -> str:
    if re.search(r"[\x00-\x08\x0a-\x1f]", text):
        raise PydanticCustomError("one_line", "expected one line of text, with no control characters")
    return text


Name = Annotated[str, StringConstraints(min_length=1, max_length=100), AfterValidator(_one_line)]
Line = Annotated[str, StringConstraints(max_length=1000), AfterValidator(_one_line)]
Identifier = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", max_length=100)]
SizeName = Annotated[
    str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*(\[(0|[1-9][0-9]{0,3})\])?$", max_length=100)
]
LowerName = Annotated[Name, BeforeValidator(lower)]
DTypeName = Annotated[Name, BeforeValidator(_dtype)]
Dimension = Annotated[StrictInt, Field(ge=0, le=1 << 40)]
Shape = Annotated[list[Dimension], Field(max_length=MAX_RANK)]
Precision = Annotated[Literal["float64", "float32", "tf32", "float16", "bfloat16"], BeforeValidator(_dtype)]
Define = bool | int | float | Line
Extent = Annotated[StrictInt, Field(ge=0, lt=1 << 40)] | Line
Extents = Annotated[list[Extent], Field(min_length=1, max_length=3)]
Finite = Annotated[float, Field(allow_inf_nan=False)]
UploadId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Strict(BaseModel):
    """Unknown fields are refused: a typo must not weaken a check."""

    model_config = ConfigDict(extra="forbid", ser_json_inf_nan="strings", use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_fields(cls, given: Any) -> Any:
        known = cls.model_fields
        for name in given if isinstance(given, dict) else ():
            if name not in known:
                context = {"field": ascii(name)[1:-1][:100], "problem": unknown("field", name, known)}
                raise PydanticCustomError("unknown_field", "{problem}", context)
        return given


class Supports(Strict):
    """What a kernel claims to handle. It is tested on all that it claims, and on nothing else."""

    fixed: list[Line] = Field([], max_length=32)
    """Expressions, such as `x.shape[4]`, that keep their value at every edge shape."""
    multiple_of: dict[Line, Annotated[StrictInt, Field(ge=1, le=1 << 16)]] = Field({}, max_length=32)
    """Expressions, such as `x.shape[1]` or `x.size`, and what each must be a multiple of."""
    at_most: dict[Line, Dimension] = Field({}, max_length=32)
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
    language: Annotated[Name, AfterValidator(_language)] = "c"
    id: Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}$")] | None = None
    """In place of `source`: a kernel that `POST /builds` has built. Fields beside it, unless at their default, replace
    that kernel's."""
    bundled: bool = False
    """In place of `source`: the op's bundled kernel in this language."""
    library: Annotated[list[UploadId], BeforeValidator(_listed), Field(max_length=16)] = []
    """In place of `source`, or beside it: prebuilt shared libraries, by id. The form part `library` fills this in."""
    source: Annotated[str, StringConstraints(max_length=MAX_SOURCE_CHARACTERS)] = Field("", validate_default=True)
    entry: Annotated[Line, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_:<>, ]*$")] | None = None
    """The function to call. Default: the one named `kernel`, else the one named like the op, else the only one."""
    files: Files = {}
    """Other files of the project, by their paths from its root. C-family sources among them are built too."""
    optional_files: Annotated[list[FilePath], Field(max_length=500), FailFast()] = []
    """C and C++ sources among `files` that need not compile, unless the entry reaches a symbol that is then missing."""
    path: FilePath | None = None
    """Where `source` lies among `files`, for its relative includes and imports. Default: in the root."""
    include: Folders = []
    """Folders among `files` in which to look for headers, or for Python's imports."""
    args: Annotated[list[Line | None], Field(max_length=100)] | None = None
    """A tensor's name is a pointer to it; `type:expression` is a scalar. There are also `null`, `scratch:type[size]`,
    and structs: `&{members}` by pointer, `Type{members}` by value. Default: inputs, then outputs."""
    returns: Name | None = None
    """The output that the entry returns."""
    init: Annotated[Line, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_:]*$")] | None = None
    """In C and C++: a function with no parameters, to call once before the entry."""
    zeroed: list[Name] = Field([], max_length=32)
    """Outputs that the caller promises to clear, as for atomics."""
    defines: dict[Identifier, Define] = Field({}, max_length=100)
    """Macros (Triton: constexpr arguments; Python and TVM: globals). A value that starts with `=` is an expression."""
    options: list[Line] = Field([], max_length=50)
    """Compiler flags."""
    inplace: dict[Name, Name] = {}
    """Outputs that share an input's buffer, as in `{"var_out": "var"}`."""
    overwrites: list[Name] = Field([], max_length=32)
    """Inputs that the kernel may change, and that hold no output afterwards."""
    supports: Supports = Supports()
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


class Tolerance(Strict):
    """The allclose rule: |got - expected| <= atol + rtol |expected|."""

    rtol: Amount = 0
    atol: Amount = 0


class Reference(Strict):
    """A function of the inputs and the attrs, by name. It returns an array (`out`) or a dict of them."""

    language: Annotated[Literal["python", "torch"], BeforeValidator(_language)] = "python"
    """`python` for NumPy. With `torch`, the entry may be a module, and the source a task file."""
    source: Annotated[str, StringConstraints(min_length=1, max_length=MAX_REFERENCE_CHARACTERS)]
    entry: Identifier = Field("", validate_default=True)
    """Default: `reference`. For PyTorch, `Model` or `ref_kernel` if the source has one."""
    files: Files = {}
    """Other files that `source` imports, by their paths beside it."""
    check: Identifier | None = None
    """A function of the inputs and outputs, by name, that asserts. It replaces the comparison for those outputs."""

    @field_validator("entry", mode="before")
    @classmethod
    def _default_entry(cls, entry: Any, info: ValidationInfo) -> Any:
        if entry != "":
            return entry
        return default_entry(info.data.get("source", "")) if info.data.get("language") == "torch" else "reference"


_Whole = Annotated[StrictInt, Field(ge=-(1 << 63), lt=1 << 63)]
_Limit = Annotated[StrictInt, Field(ge=0, le=1 << 62)] | Name | tuple[Name, StrictInt | Name]


class Domain(Strict):
    """The values that an input may hold."""

    positive: bool = False
    low: Finite | None = None
    high: Finite | None = None
    """Both ends are included."""
    below: _Limit | None = None
    """Indices from 0 up to a number, an attr, or a tensor's axis, as in `["table", 0]`."""
    also: tuple[_Whole, ...] = Field((), max_length=8)
    """Sentinels beside those indices, such as -100. They may repeat under `distinct`."""
    offsets: _Limit | None = None
    """Rising along the last axis from 0 to this size, with empty and very uneven runs."""
    distinct: bool = False
    """No index or offset occurs twice along the last axis."""
    finite: bool = False
    """Never NaN or Inf."""
    nonzero: bool = False
    integer_limit: Annotated[StrictInt, Field(ge=1, le=1 << 62)] | None = None
    """Integers stay within plus and minus this, so that no result overflows."""
    scalar: bool = False
    """A setting such as a learning rate, always of an ordinary size."""
    given: bool = False
    """The uploaded tensor is used in every trial."""


class Uploads(Strict):
    """Stored tensor files, by id. Posting the form parts `inputs` and `expected` fills this in."""

    inputs: UploadId
    expected: UploadId | None = None


class Request(Strict):
    """What to compute, and with which kernel."""

    reference: Reference | None = None
    """In place of `op`: your own."""
    uploads: Uploads | None = None
    op: LowerName | None = Field(None, validate_default=True)
    shape: Shape | None = None
    """The first input's shape."""
    shapes: dict[Name, Shape] = {}
    """By input name, the shapes that don't follow from the first."""
    dtype: DTypeName = "float32"
    dtypes: dict[Name, DTypeName] = {}
    """Overrides by tensor name."""
    attrs: dict[Name, JsonValue] = {}
    domains: dict[Name, Domain] = {}
    """By input name, the values that the trials keep to."""
    sizes: dict[SizeName, Dimension] = Field({}, max_length=100)
    """For a task file: other values for its module-level sizes. One in a tuple is named like `input_shape[0]`."""
    backward: bool = False
    """Verifies the gradients too, against the reference's autograd."""
    kernel: Kernel | None = None
    """Left out: the op's bundled kernel."""
    dynamic: bool = False
    """The kernel takes its sizes at launch, so one build is also verified at edge shapes."""
    precision: Precision | None = None
    """The arithmetic that the kernel is allowed. Default: float32, or float64 for float64 tensors."""
    strict: bool = False
    """The kernel claims float32 inside: only its outputs and a matrix product's operands may round to 16 bits."""
    allow: list[Annotated[Literal["fast_math", "transforms"], BeforeValidator(lower)]] = Field([], max_length=2)
    """`fast_math`: a GPU's approximate instructions. `transforms`: errors relative to the largest output, as in FFT and
    Winograd convolutions."""
    tolerance: Tolerance | None = None
    """Replaces the derived bound."""
    special_values: bool | None = None
    """False leaves NaN and Inf out of the inputs. Default: true, except for a task file that is not `thorough`."""
    sanitize: bool = False
    """Adds a run under the language's sanitizer: ASan and UBSan, Oclgrind, or compute-sanitizer."""
    benchmark: bool = False
    """Times the kernel once it has passed."""
    baseline: Kernel | None = None
    """What `benchmark` times beside the kernel. Default: a PyTorch reference itself."""
    thorough: bool = False
    """Turns on every check that applies to this kernel. Without it, a pass lists them in `untried`."""
    tune: dict[Identifier, Annotated[list[Define], Field(min_length=1, max_length=1000), FailFast()]] = Field(
        {}, max_length=32
    )
    """Each combination is added to `kernel.defines`, verified and timed."""
    restrictions: list[Line] = Field([], max_length=32)
    """Expressions, such as `TILE * UNROLL <= 256`, that a combination must meet."""
    budget: Annotated[StrictInt, Field(ge=1, le=1000)] = 64
    """The most combinations to try. From more, a seeded sample is taken."""
    seed: Annotated[StrictInt, Field(ge=0, lt=1 << 64)] | None = None
    """Default: derived from the task, whatever the kernel."""
    device: LowerName | None = None
    """`cpu`, `gpu`, `cuda`, `opencl`, `virtual`, or one device such as `cuda:1`. Default: a GPU if the language can
    use one; for CUDA and Triton, else the virtual GPU."""
    timeout_s: Annotated[float, Field(gt=0, le=3600)] = 30
    """The limit for one launch."""
    labels: dict[Name, Annotated[Line, BeforeValidator(_label_text)]] = Field({}, max_length=50)

    @classmethod
    def stored(cls, text: str) -> Self:
        """It may date from before a limit, so those on what is posted don't apply."""
        return cls.model_validate_json(text, context=_STORED)

    @model_validator(mode="before")
    @classmethod
    def _within_limits(cls, given: Any, info: ValidationInfo) -> Any:
        """Before any field, since pydantic would word an error for each item of a huge one."""
        try:
            if isinstance(given, dict) and info.context != _STORED:
                check_request(given)
                return with_definition_read(given)
        except SpecError as error:
            raise PydanticCustomError("limit", "{problem}", {"field": error.field, "problem": error.message}) from None
        return given

    @field_validator("op")
    @classmethod
    def _one_standard(cls, op: str | None, info: ValidationInfo) -> str | None:
        # A field that is missing here was invalid, and has its own error.
        reference, uploads = (info.data.get(name, ...) for name in ("reference", "uploads"))
        if op and isinstance(reference, Reference):
            raise PydanticCustomError("one_standard", "expected only one of op and reference")
        if not (op or reference or (uploads and getattr(uploads, "expected", True))):
            raise PydanticCustomError("missing", "is required")
        return op

    @property
    def upload_ids(self) -> list[str]:
        """The files in the uploads folder that this request needs."""
        tensors = self.uploads.model_dump(exclude_none=True).values() if self.uploads else ()
        libraries = (each for kernel in (self.kernel, self.baseline) if kernel for each in kernel.library)
        return list(dict.fromkeys([*tensors, *libraries]))


class VerifyRequest(Request):
    """A request whose kernel is built, launched and judged."""


class BuildRequest(Request):
    """A request whose kernel is built and not launched."""

    arch: Annotated[LowerName, StringConstraints(pattern=r"^sm_[0-9]{2,3}[af]?$")] | None = None
    """For CUDA and Triton. Default: that of this machine's GPU, or else `sm_90`."""
