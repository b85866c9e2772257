"""From the bytes that people post or save to a request."""

import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import PurePath
from typing import Any

from app.schemas.as_typed import keep_as_typed
from app.schemas.limits import DEEPEST, MOST_VALUES, check_source, check_unparsed, measured
from ops.errors import SpecError

_LANGUAGE_BY_SUFFIX = {
    ".c": "c",
    ".cc": "cpp",
    ".cpp": "cpp",
    ".cxx": "cpp",
    ".cu": "cuda",
    ".cl": "opencl",
    ".py": "python",
}
_LANGUAGE_BY_IMPORT = re.compile(r"^(?:import|from) (triton|tvm)\b", re.MULTILINE)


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


def source_text(content: bytes | str, field: str) -> str:
    """From UTF-8, or from UTF-16 as Windows saves it. Raises `SpecError` for a binary file."""
    text = content if isinstance(content, str) else content.decode(json.detect_encoding(content), errors="replace")
    check_source(text, field)
    return text.removeprefix("\ufeff")


def with_source(spec: dict[str, Any], content: bytes | str, file_name: str | None) -> dict[str, Any]:
    """The spec with a file as its kernel's source. The file's ending gives the language, unless the spec does."""
    kernel = _holding(spec, "kernel", content)
    language = _LANGUAGE_BY_SUFFIX.get(PurePath(file_name or "").suffix.lower(), "c")
    if language == "python" and (imported := _LANGUAGE_BY_IMPORT.search(kernel["source"])):
        language = imported[1]
    return spec | {"kernel": {"language": language, **kernel}}


def with_reference(spec: dict[str, Any], content: bytes) -> dict[str, Any]:
    """The spec with a file as its reference's source."""
    return spec | {"reference": _holding(spec, "reference", content)}


def _holding(spec: dict[str, Any], holder: str, content: bytes | str) -> dict[str, Any]:
    fields = spec.get(holder) or {}
    if not isinstance(fields, dict):
        raise SpecError(holder, "expected an object")
    if "source" in fields:
        raise SpecError(f"{holder}.source", "is given twice, in the spec and as a file")
    return fields | {"source": source_text(content, f"{holder}.source")}


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise SpecError(ascii(name)[1:-1][:100], "is given twice")
        fields[name] = value
    return fields
