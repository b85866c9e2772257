"""From a suite's defaults, cases and matrices to one named request for each combination."""

import hashlib
import itertools
import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, TypeVar

from app.schemas.limits import MOST_VALUES, Size, request_size
from ops.errors import SpecError, shown, unknown

MAX_CASES = 10_000
MOST_SUITE_CHARACTERS = 256 << 20
SOURCE_HOLDERS = ("reference", "kernel", "baseline")
"""The reference comes first, since a kernel's language may follow from it."""

Fields = dict[str, Any]
_T = TypeVar("_T")

_SUITE_FIELDS = ("name", "labels", "defaults", "matrix", "cases", "files", "fail_fast", "$schema")
_CASE_FIELDS = ("name", "group", "tags", "matrix", "xfail")
# By the path of the object that holds them: setting one of a pair drops the other.
_RIVALS = {"": {"op": "reference", "reference": "op"}} | {
    f".{holder}": {"source": "file", "file": "source"} for holder in SOURCE_HOLDERS
}
_IN_A_DEFAULT_NAME = ("op", "dtype", "dtypes", "shape", "shapes", "attrs")
_LONGEST_NAME = 300
_MOST_AXES = 100
_TOO_MANY = f"takes the suite past the limit of {MAX_CASES:,} cases; split it"
_KINDS: dict[type, str] = {dict: "an object", list: "a list", str: "text"}


@dataclass(frozen=True)
class SuiteCase:
    origin: str
    """Where the suite declares it, as in `cases[3]`."""
    group: str
    name: str
    tags: list[str]
    request: Fields
    xfail: str | None = None
    """Why it is expected to fail."""


def expand(suite: Fields, default_name: str = "suite") -> Iterator[SuiteCase]:
    """Raises `SpecError`. The requests themselves are not checked here."""
    for field in suite:
        if field not in _SUITE_FIELDS and not field.startswith("x-"):
            raise SpecError(ascii(field)[1:-1][:100], unknown("field", field, _SUITE_FIELDS))
    defaults = typed(suite, "defaults", dict, "")
    base = merged({"labels": typed(suite, "labels", dict, "")}, defaults)
    shared_axes = _axes(typed(defaults, "matrix", dict, "defaults.") | typed(suite, "matrix", dict, ""), "matrix")
    if len(typed(suite, "cases", list, "")) > MAX_CASES:
        raise SpecError("cases", _TOO_MANY)
    declared = {f"cases[{at}]": case for at, case in enumerate(typed(suite, "cases", list, ""))}
    if not declared and not shared_axes:
        raise SpecError("cases", "is empty, and a suite that runs nothing can't pass; give cases or a matrix")
    # An axis that a case overrides adds no cases, but each of its values is still looked at.
    if len(declared) * sum(map(len, shared_axes.values())) > 20 * MAX_CASES:
        raise SpecError("matrix", _TOO_MANY)
    suite_name = typed(suite, "name", str, "") or default_name
    shared_tags = _tags(defaults, "defaults")
    seen: Counter[tuple[str, str]] = Counter()
    total = values = characters = 0
    for origin, case in (declared or {"matrix": {}}).items():
        if not isinstance(case, dict):
            raise SpecError(origin, f"expected an object, got {shown(case)}")
        own_axes = _axes(typed(case, "matrix", dict, f"{origin}."), f"{origin}.matrix")
        kept = {
            path: axis
            for path, axis in shared_axes.items()
            if path not in own_axes and not all(_hides(case, value) for value in axis)
        }
        total += math.prod(len(axis) for axis in (kept | own_axes).values())
        if total > MAX_CASES:
            raise SpecError(origin, _TOO_MANY)
        tags = list(dict.fromkeys(shared_tags + _tags(case, origin)))
        for chosen in itertools.product(*kept.values(), *own_axes.values()):
            request = merged(base, *chosen[: len(kept)], case, *chosen[len(kept) :])
            size = _size(request, origin)
            values, characters = values + size.values, characters + size.characters
            if values > MOST_VALUES or characters > MOST_SUITE_CHARACTERS:
                limit = f"{MOST_VALUES:,} values and {MOST_SUITE_CHARACTERS:,} characters"
                raise SpecError(origin, f"takes the suite past the limit of {limit} in all its cases; split it")
            group = typed(request, "group", str, f"{origin}.") or suite_name
            name = _name(typed(request, "name", str, f"{origin}."), request, merged({}, *chosen))
            seen[group, name] += 1
            if (nth := seen[group, name]) > 1:
                if case.get("name") and not chosen:
                    raise SpecError(f"{origin}.name", f"{shown(name)} is an earlier case's name too")
                name = f"{name} #{nth}"
            fields = {key: value for key, value in request.items() if key not in _CASE_FIELDS}
            yield SuiteCase(origin, group, name, tags, fields, _xfail(request, origin))


def typed(fields: Fields, name: str, kind: type[_T], prefix: str) -> _T:
    """A field that may be left out."""
    value = fields.get(name)
    if value is not None and not isinstance(value, kind):
        raise SpecError(f"{prefix}{name}", f"expected {_KINDS[kind]}, got {shown(value)}")
    return kind() if value is None else value


def merged(lowest: Fields, *layers: Fields, path: str = "") -> Fields:
    """Objects merge field by field; anything else, `null` too, replaces what is below it."""
    fields, rivals = dict(lowest), _RIVALS.get(path, {})
    for layer in layers:
        for name, value in layer.items():
            if value is not None and (rival := rivals.get(name)) and rival not in layer:
                fields.pop(rival, None)
            nested = isinstance(fields.get(name), dict) and isinstance(value, dict)
            fields[name] = merged(fields[name], value, path=f"{path}.{name}") if nested else value
    return fields


def _hides(upper: Fields, lower: Fields, path: str = "") -> bool:
    """Whether merging would leave nothing of `lower`."""
    rivals = _RIVALS.get(path, {})

    def hidden(name: str, value: object) -> bool:
        if name not in upper:
            return name in rivals and upper.get(rivals[name]) is not None
        nested = isinstance(value, dict) and isinstance(upper[name], dict)
        return not nested or _hides(upper[name], lower[name], f"{path}.{name}")

    return all(itertools.starmap(hidden, lower.items()))


def _size(request: Fields, origin: str) -> Size:
    try:
        return request_size({key: value for key, value in request.items() if key != "matrix"})
    except SpecError as error:
        raise SpecError(origin if error.field == "body" else f"{origin}.{error.field}", error.message) from None


def _tags(case: Fields, origin: str) -> list[str]:
    tags = [case["tags"]] if isinstance(case.get("tags"), str) else typed(case, "tags", list, f"{origin}.")
    return [str(tag).strip().lower() for tag in tags]


def _xfail(request: Fields, origin: str) -> str | None:
    if (reason := request.get("xfail")) is None or reason is False:
        return None
    if not isinstance(reason, str) or not reason.strip():
        raise SpecError(f"{origin}.xfail", f"expected the reason why it fails, as text, got {shown(reason)}")
    return " ".join(reason.split())


def _dotted(matrix: Fields, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, values in matrix.items():
        if isinstance(values, dict):
            yield from _dotted(values, f"{prefix}{key}."[:_LONGEST_NAME])
        else:
            yield prefix + key, values


def _axes(matrix: Fields, field: str) -> dict[str, list[Fields]]:
    """By dotted path, each value as the part of a request that it sets."""
    axes: dict[str, list[Fields]] = {}
    for path, values in _dotted(matrix):
        where = f"{field}.{ascii(path[:100])[1:-1]}"
        if path.count(".") > 4 or path.partition(".")[0] == "tags" or len(path) >= _LONGEST_NAME:
            raise SpecError(where, "is no field of a request")
        if isinstance(values, list) and len(values) > MAX_CASES:
            raise SpecError(where, _TOO_MANY)
        if not isinstance(values, list) or not values:
            raise SpecError(where, f"expected a list of one or more values, got {shown(values)}")
        # A list of plain shapes or dtypes is naturally written under the plural.
        if path in ("shapes", "dtypes") and not isinstance(values[0], dict):
            path = path.removesuffix("s")
        if len(axes) == _MOST_AXES:
            raise SpecError(field, f"has more than {_MOST_AXES} axes")
        if path in axes:
            raise SpecError(where, "is given twice")
        for part in reversed(path.split(".")):
            values = [{part: value} for value in values]
        axes[path] = values
    return axes


def _name(given: str, request: Fields, chosen: Fields) -> str:
    """It leaves the source's text out, so that a case stays itself while its kernel changes."""
    if given and not chosen:
        return given
    named = chosen if given else {key: request[key] for key in _IN_A_DEFAULT_NAME if key in request} | chosen
    order = [*_IN_A_DEFAULT_NAME, *sorted(named.keys() - {*_IN_A_DEFAULT_NAME, "name", "xfail"})]
    words = [given, *(word for key in order if key in named for word in _words(key, named[key]))]
    for holder in () if given else ("kernel", "reference", "baseline"):
        if isinstance(request.get(holder), dict) and isinstance(file := request[holder].get("file"), str):
            words.append(PurePosixPath(file.replace("\\", "/")).name)
    name = re.sub(r"[\x00-\x20]+", " ", " ".join(words)).strip() or "case"
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 9]} {digest(name)[:8]}"


def _words(key: str, value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for inner in sorted(value.keys() - {"labels"}):
            yield from _words(inner, value[inner])
    elif key in ("op", "dtype"):
        yield str(value).strip().lower()
    else:
        is_shape = isinstance(value, list) and all(isinstance(each, int) for each in value)
        text = "x".join(map(str, value)) if isinstance(value, list) and is_shape else json.dumps(value).replace('"', "")
        yield text if key == "shape" else f"{key}={text}"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
