"""From the bytes that people post or save to a request."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import PurePath
from typing import Any

from app.schemas.as_typed import keep_as_typed
from app.schemas.limits import DEEPEST, MOST_VALUES, check_source, check_unparsed, measured
from kverify.languages import with_language
from kverify.projects.disk import decoded
from ops.errors import SpecError


def read_spec(
    content: bytes | str, field: str = "body", most_values: int = MOST_VALUES, as_text: Callable[[], Any] | None = None
) -> dict[str, Any]:
    """A request or a suite. If the JSON was made from another format, `as_text` reads that with its scalars as text."""
    if not content.strip():
        raise SpecError(field, 'is empty; expected JSON such as {"op": "bias_add", "shape": [8, 64]}')
    try:
        text = content if isinstance(content, str) else content.decode(json.detect_encoding(content))
        check_unparsed(text, field, most_values)
        spec = json.loads(text, object_pairs_hook=_without_repeats)
    except RecursionError:
        raise SpecError(field, f"is nested more than {DEEPEST} deep") from None
    except SpecError:
        raise
    except ValueError as error:
        raise SpecError(field, f"is not valid JSON: {error}") from None
    if not isinstance(spec, dict):
        raise SpecError(field, f"expected a JSON object, got {type(spec).__name__}")
    measured(spec, field)
    keep_as_typed(spec, as_text or partial(json.loads, text, parse_int=str, parse_float=str, parse_constant=str))
    return spec


def with_source(
    spec: dict[str, Any], content: bytes | str, file_name: str | None, holder: str = "kernel"
) -> dict[str, Any]:
    """The spec with a file as a source. That gives the language, unless the spec does. Add a reference first."""
    fields = spec.get(holder) or {}
    if not isinstance(fields, dict):
        raise SpecError(holder, "expected an object")
    if "source" in fields:
        raise SpecError(f"{holder}.source", "is given twice, in the spec and as a file")
    text = content.removeprefix("\ufeff") if isinstance(content, str) else decoded(content)
    check_source(text, f"{holder}.source")
    return spec | {holder: with_language(holder, PurePath(file_name or "").suffix, fields | {"source": text}, spec)}


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise SpecError(ascii(name)[1:-1][:100], "is given twice")
        fields[name] = value
    return fields
