"""Validation errors, worded for the caller."""

from collections.abc import Mapping, Sequence
from typing import Any

from app.schemas.result import Problem, Refusal
from ops.errors import SpecError, shown

_MOST_LISTED = 10
_NO_VALUE_SHOWN = ("missing", "unknown_field", "too_long", "string_too_long", "extra_forbidden")
_UNION_MEMBERS = ("bool", "int", "float", "[key]")


def refusal(*problems: Problem) -> Refusal:
    return Refusal(detail="; ".join(f"{each.field}: {each.message}" for each in problems), errors=list(problems))


def from_pydantic(errors: Sequence[Mapping[str, Any]]) -> Refusal:
    problems: dict[str, Problem] = {}
    for error in errors[: 4 * _MOST_LISTED]:
        path = [part for part in error["loc"] if part not in _UNION_MEMBERS and "[" not in str(part)]
        if error["type"] == "unknown_field":
            path.append(error["ctx"]["field"])
        field = (
            "".join(f"[{part}]" if isinstance(part, int) else f".{part[:100]}" for part in path).lstrip(".") or "body"
        )
        message = {"missing": "is required", "extra_forbidden": "is unknown"}.get(error["type"], error["msg"])
        message = (message[0].lower() + message[1:]).replace("input should be", "expected")
        if error["type"] not in _NO_VALUE_SHOWN:
            message += f", got {shown(error['input'])}"
        problems[field] = Problem(field=field, message=message)
    return refusal(*list(problems.values())[:_MOST_LISTED])


def first_problem(errors: Sequence[Mapping[str, Any]]) -> SpecError:
    problem = from_pydantic(errors).errors[0]
    return SpecError(problem.field, problem.message)
