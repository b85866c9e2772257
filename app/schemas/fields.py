"""The kinds of field that all requests are made of."""

import re
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictInt,
    StringConstraints,
    model_validator,
)
from pydantic_core import PydanticCustomError

from ops.dtypes import canonical
from ops.errors import unknown

MAX_RANK = 8

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f]")
_LANGUAGE_ALIASES = {"c++": "cpp", "cxx": "cpp", "cu": "cuda", "cl": "opencl", "py": "python", "pytorch": "torch"}


def lower(text: Any) -> Any:
    return text.strip().lower() if isinstance(text, str) else text


def language_name(text: Any) -> Any:
    return _LANGUAGE_ALIASES.get(lower(text), lower(text)) if isinstance(text, str) else text


def _dtype(text: Any) -> Any:
    return canonical(text) if isinstance(text, str) else text


def listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def label_text(value: Any) -> Any:
    """CI variables such as a build number often arrive unquoted."""
    return str(value).lower() if isinstance(value, bool | int | float) else value


def _one_line(text: str) -> str:
    if _CONTROL.search(text):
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
