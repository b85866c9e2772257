"""From the bytes that people post or save to a request."""

import json
import re
from pathlib import PurePath
from typing import Any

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
_DEEPEST = 16


def read_spec(content: bytes | str, field: str = "body") -> dict[str, Any]:
    if not content.strip():
        raise SpecError(field, 'is empty; expected JSON such as {"op": "bias_add", "shape": [8, 64]}')
    try:
        spec = json.loads(content, object_pairs_hook=_without_repeats)
        too_deep = _is_deeper(spec, _DEEPEST)
    except RecursionError:
        too_deep = True
    except SpecError:
        raise
    except ValueError as error:
        raise SpecError(field, f"is not valid JSON: {error}") from None
    if too_deep:
        raise SpecError(field, f"is nested more than {_DEEPEST} deep")
    if not isinstance(spec, dict):
        raise SpecError(field, f"expected a JSON object, got {type(spec).__name__}")
    return spec


def with_source(spec: dict[str, Any], content: bytes, file_name: str | None) -> dict[str, Any]:
    """The spec with a file as its kernel's source. The file's ending gives the language, unless the spec does."""
    kernel = _holding(spec, "kernel", content)
    language = _LANGUAGE_BY_SUFFIX.get(PurePath(file_name or "").suffix.lower(), "c")
    if language == "python" and (imported := _LANGUAGE_BY_IMPORT.search(kernel["source"])):
        language = imported[1]
    return spec | {"kernel": {"language": language, **kernel}}


def with_reference(spec: dict[str, Any], content: bytes) -> dict[str, Any]:
    """The spec with a file as its reference's source."""
    return spec | {"reference": _holding(spec, "reference", content)}


def _holding(spec: dict[str, Any], holder: str, content: bytes) -> dict[str, Any]:
    fields = spec.get(holder) or {}
    if not isinstance(fields, dict):
        raise SpecError(holder, "expected an object")
    if "source" in fields:
        raise SpecError(f"{holder}.source", "is given twice, in the spec and as a file")
    return fields | {"source": content.decode("utf-8-sig", errors="replace")}


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise SpecError(ascii(name)[1:-1][:100], "is given twice")
        fields[name] = value
    return fields


def _is_deeper(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    return not levels or any(
        _is_deeper(each, levels - 1) for each in (value.values() if isinstance(value, dict) else value)
    )
