"""Validation errors, worded for the caller."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from kverify.results import Problem, Refusal
from ops.errors import SpecError, shown

_MOST_LISTED = 10
_NO_VALUE_SHOWN = {
    "missing",
    "unknown_field",
    "limit",
    "too_long",
    "string_too_long",
    "extra_forbidden",
    "project_files",
}
# What pydantic puts in a path that is no field or key: the member of a union that it tried.
_NOT_A_FIELD = re.compile(r"bool|int|float|constrained-\w+|\[key\]|(function-\w+|tuple)\[.*")


def refusal(*problems: Problem) -> Refusal:
    return Refusal(detail="; ".join(f"{each.field}: {each.message}" for each in problems), errors=list(problems))


def from_pydantic(errors: Sequence[Mapping[str, Any]]) -> Refusal:
    problems: dict[str, Problem] = {}
    typed: set[str] = set()
    for error in errors[: 4 * _MOST_LISTED]:
        path = [part for part in error["loc"] if not _NOT_A_FIELD.fullmatch(str(part))]
        if error["type"] in ("unknown_field", "limit"):
            path.append(error["ctx"]["field"])
        field = (
            "".join(f"[{part}]" if isinstance(part, int) else f".{part[:100]}" for part in path).lstrip(".") or "body"
        )
        message = {"missing": "is required", "extra_forbidden": "is unknown"}.get(error["type"], error["msg"])
        message = (message[0].lower() + message[1:]).replace("input should be", "expected")
        if error["type"] not in _NO_VALUE_SHOWN:
            message += f", got {shown(error['input'])}"
        # Of a union's members, the one whose type fits has the most to say.
        if field not in typed:
            problems[field] = Problem(field=field, message=message)
        if not error["type"].endswith(("_type", "_parsing")):
            typed.add(field)
    return refusal(*list(problems.values())[:_MOST_LISTED])


def first_problem(errors: Sequence[Mapping[str, Any]]) -> SpecError:
    problem = from_pydantic(errors).errors[0]
    return SpecError(problem.field, problem.message)
