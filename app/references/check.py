"""A request's `reference.check`, in the reference's confined process."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from app.references.source import Source, one_line
from ops.dtypes import Array
from ops.errors import SpecError, unknown
from ops.own.case import Violation

_FIELD = "reference.check"


def names_in(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]


@dataclass(frozen=True)
class Check:
    source: Source
    function: Callable[..., Any]
    attrs: Mapping[str, Any]
    as_argument: Callable[[Array], Any]

    def outputs_among(self, inputs: Collection[str], outputs: Collection[str]) -> list[str]:
        """Those that it names. Raises `SpecError`."""
        names, known = names_in(self.function), [*inputs, *outputs, *self.attrs]
        for each in inspect.signature(self.function).parameters.values():
            if each.name in names and each.name not in known and each.default is each.empty:
                raise SpecError(_FIELD, f"it takes an {unknown('tensor or attr', each.name, known)}")
        if not (named := [name for name in outputs if name in names]):
            raise SpecError(_FIELD, f"expected it to take one of the outputs by name: {', '.join(outputs)}")
        return named

    def violation(self, tensors: Mapping[str, Array]) -> Violation | None:
        """Wrong outputs can make it raise anything, as an index that is out of range does."""
        names = names_in(self.function)
        given = {name: self.as_argument(each) for name, each in tensors.items() if name in names}
        try:
            with np.errstate(all="ignore"):
                returned = self.function(**given, **{name: each for name, each in self.attrs.items() if name in names})
        except Exception as error:
            return self._described(error)
        if returned is not None:
            raise SpecError(_FIELD, f"expected it to assert and to return nothing, got {type(returned).__name__}")
        return None

    def _described(self, error: Exception) -> Violation:
        line = self.source.line_of(error)
        statement = self.source.text.encode().splitlines()[line - 1].decode().strip() if line else ""
        cause = "" if type(error) is AssertionError and str(error) in statement else f"{type(error).__name__}: {error}"
        parts = (self.source.place_in_files(error), statement[:300], cause)
        return Violation(text=one_line(": ".join(filter(None, parts))), line=line)
