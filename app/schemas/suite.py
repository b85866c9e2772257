"""What a suite holds beside its requests, and the JSON Schema for editors."""

from typing import Annotated, Any

from pydantic import Field

from app.schemas.fields import Line, Name, Strict
from app.schemas.request import VerifyRequest

_FILE = {"type": "string", "description": "In place of `source`: its path, relative to the suite file."}
_MORE_FILES = {"type": "array", "items": {"type": "string"}, "description": "Paths of more files to send with `file`."}
_COMPILE_COMMANDS = {"type": ["string", "boolean"], "description": "The path of a compile_commands.json, or false."}
_MATRIX = {
    "type": "object",
    "description": "Request fields, or dotted paths such as `attrs.axis`, each with its values. All combinations run.",
    "additionalProperties": {"anyOf": [{"type": "array", "minItems": 1}, {"$ref": "#/$defs/Matrix"}]},
}


class SuiteHead(Strict):
    name: Name = "suite"
    """Runs with the same name are compared with each other."""
    fail_fast: bool = False
    """The first failure cancels the cases that have not started."""


class CaseHead(Strict):
    name: Annotated[Line, Field(min_length=1)]
    """Its identity from commit to commit. Default: made of its op, dtype, shapes, attrs and file."""
    group: Name
    """Names are unique within a group. Default: the suite's name."""
    tags: list[Name] = Field(default_factory=list, max_length=50)
    xfail: Line | None = None
    """Why it is expected to fail. Its failure then counts as a pass of the suite, and its pass as a failure."""


def suite_schema() -> dict[str, Any]:
    """Made from the request's own model. Any field may come from `defaults` or a matrix, so none is required."""
    case = VerifyRequest.model_json_schema()
    models = case.pop("$defs")
    for model in (case, *models.values()):
        model.pop("required", None)
        if "source" in model.get("properties", ()):
            model["properties"] |= {"file": _FILE, "files": {"anyOf": [model["properties"]["files"], _MORE_FILES]}}
    models["Kernel"]["properties"]["compile_commands"] = _COMPILE_COMMANDS
    labels = case["properties"]["labels"]
    labels["additionalProperties"] = {"type": ["string", "number", "boolean"]}
    matrix = {"$ref": "#/$defs/Matrix"}
    case["properties"] |= CaseHead.model_json_schema()["properties"] | {"matrix": matrix}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "kverify suite",
        "type": "object",
        "properties": SuiteHead.model_json_schema()["properties"]
        | {
            "$schema": {"type": "string"},
            "labels": labels,
            "defaults": {"$ref": "#/$defs/Case"},
            "matrix": matrix,
            "cases": {"type": "array", "items": {"$ref": "#/$defs/Case"}},
            "files": {
                "type": "object",
                "description": "The text of each `file`, by path. `kverify run` fills this in.",
                "additionalProperties": {"type": "string"},
            },
        },
        "patternProperties": {"^x-": {"description": "Ignored: a place for YAML anchors."}},
        "additionalProperties": False,
        "$defs": models | {"Case": case | {"title": "Case"}, "Matrix": _MATRIX},
    }
