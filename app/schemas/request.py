"""What a caller posts."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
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
from app.schemas.fields import (
    Define,
    Dimension,
    DTypeName,
    Identifier,
    Line,
    LowerName,
    Name,
    Precision,
    Shape,
    SizeName,
    Strict,
    label_text,
    lower,
)
from app.schemas.kernel import Kernel
from app.schemas.limits import check_request
from app.schemas.reference import Domain, Reference, Tolerance, Uploads
from ops.errors import SpecError

_STORED = "stored"


class Request(Strict):
    """What to compute, and with which kernel."""

    reference: Reference | None = None
    """In place of `op`: your own."""
    uploads: Uploads | None = None
    op: LowerName | None = Field(None, validate_default=True)
    shape: Shape | None = None
    """The first input's shape."""
    shapes: dict[Name, Shape] = Field(default_factory=dict)
    """By input name, the shapes that don't follow from the first."""
    dtype: DTypeName = "float32"
    dtypes: dict[Name, DTypeName] = Field(default_factory=dict)
    """Overrides by tensor name."""
    attrs: dict[Name, JsonValue] = Field(default_factory=dict)
    domains: dict[Name, Domain] = Field(default_factory=dict)
    """By input name, the values that the trials keep to."""
    sizes: dict[SizeName, Dimension] = Field(default_factory=dict, max_length=100)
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
    allow: list[Annotated[Literal["fast_math", "transforms"], BeforeValidator(lower)]] = Field(
        default_factory=list, max_length=2
    )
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
        default_factory=dict, max_length=32
    )
    """Each combination is added to `kernel.defines`, verified and timed."""
    restrictions: list[Line] = Field(default_factory=list, max_length=32)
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
    labels: dict[Name, Annotated[Line, BeforeValidator(label_text)]] = Field(default_factory=dict, max_length=50)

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
