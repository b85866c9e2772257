"""What a request judges its kernel by, beside the catalogue: a reference, its domains, uploads, a tolerance."""

from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    StrictInt,
    StringConstraints,
    ValidationInfo,
    field_validator,
)

from app.schemas.fields import Amount, Finite, Identifier, Name, Strict, UploadId, language_name
from app.schemas.project_files import Files
from ops.own.task_file import default_entry

MAX_REFERENCE_CHARACTERS = 1 << 17


class Tolerance(Strict):
    """The allclose rule: |got - expected| <= atol + rtol |expected|."""

    rtol: Amount = 0
    atol: Amount = 0


class Reference(Strict):
    """A function of the inputs and the attrs, by name. It returns an array (`out`) or a dict of them."""

    language: Annotated[Literal["python", "torch"], BeforeValidator(language_name)] = "python"
    """`python` for NumPy. With `torch`, the entry may be a module, and the source a task file."""
    source: Annotated[str, StringConstraints(min_length=1, max_length=MAX_REFERENCE_CHARACTERS)]
    entry: Identifier = Field("", validate_default=True)
    """Default: `reference`. For PyTorch, `Model` or `ref_kernel` if the source has one."""
    files: Files = Field(default_factory=dict)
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
