"""An op's attributes, read off its reference's keyword-only parameters."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import Field, TypeAdapter, ValidationError

from ops.errors import SpecError, shown, unknown

Integer = Annotated[int, Field(strict=True, description="an integer")]
Epsilon = Annotated[float, Field(ge=0, allow_inf_nan=False, description="a number, 0 or more")]

Count = Annotated[int, Field(strict=True, ge=1, le=1 << 30, description="an integer, 1 or more")]
Number = Annotated[float, Field(allow_inf_nan=False, description="a finite number")]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False, description="a number above 0")]
Fraction = Annotated[float, Field(ge=0, lt=1, description="a number from 0 up to 1")]
Integers = Annotated[tuple[Integer, ...], Field(max_length=64, description="a list of integers")]

_TYPE_NAMES: dict[object, str] = {bool: "true or false", int: "an integer", float: "a number"}


def _words(annotation: object) -> Iterator[str]:
    for argument in get_args(annotation):
        if get_origin(annotation) is Literal:
            yield argument
        else:
            yield from _words(argument)


class Attr:
    def __init__(self, parameter: inspect.Parameter) -> None:
        self.name = parameter.name
        self.required = parameter.default is parameter.empty
        self.default = None if self.required else parameter.default
        self._annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
        self._adapter: TypeAdapter[Any] = TypeAdapter(self._annotation)
        self._words = {word.lower(): word for word in _words(self._annotation)}

    @property
    def words(self) -> list[str]:
        """The texts that it may be."""
        return list(self._words.values())

    @property
    def schema(self) -> dict[str, Any]:
        return self._adapter.json_schema()

    @property
    def expected(self) -> str:
        described = self.schema.get("description") or _TYPE_NAMES.get(self._annotation)
        return described or " or ".join(map(shown, self._words.values())) or "a value"

    def parse(self, value: object) -> Any:
        try:
            return self._adapter.validate_python(
                self._words.get(value.lower(), value) if isinstance(value, str) else value
            )
        except ValidationError:
            raise SpecError(f"attrs.{self.name}", f"expected {self.expected}, got {shown(value)}") from None


def parse_attrs(declared: Mapping[str, Attr], given: Mapping[str, object]) -> dict[str, Any]:
    """Every attribute's value, with defaults filled in."""
    for name in given:
        if name not in declared:
            raise SpecError(f"attrs.{name}", unknown("attr", name, declared))
    for name, attr in declared.items():
        if attr.required and name not in given:
            raise SpecError(f"attrs.{name}", f"is required; expected {attr.expected}")
    return {name: attr.parse(given[name]) if name in given else attr.default for name, attr in declared.items()}
