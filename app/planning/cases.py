"""The case that a request describes, as far as that is known without running its reference."""

import ast
import keyword
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from app.planning.domains import narrowed_op, own_input
from app.schemas.request import Request
from ops import Case, SpecError, dtypes
from ops.errors import shown, unknown
from ops.own.case import MOST_TENSORS, OwnCase


class _Parameters(NamedTuple):
    names: tuple[str, ...] = ()
    required: tuple[str, ...] = ()
    takes_others: bool = True


def case_of(request: Request) -> Case:
    """Raises `SpecError`."""
    if request.op:
        op = narrowed_op(request.op, request)
        return Case.of(
            op, request.shape, request.dtype, shapes=request.shapes, dtypes=request.dtypes, attrs=request.attrs
        )
    if request.domains and not request.reference:
        raise SpecError("domains", "needs `op` or `reference`, since no other trials are drawn")
    shapes = _input_shapes(request)
    for name in request.domains:
        if name not in shapes:
            raise SpecError(f"domains.{name}", unknown("input", name, shapes))
    entry = request.reference.entry.lower() if request.reference else None
    return OwnCase.declared(
        "expected" if entry is None else entry if entry == "reference" else f"reference:{entry}"[:100],
        [own_input(name, request) for name in shapes],
        shapes,
        dtypes.parse(request.dtype, "dtype"),
        {name: dtypes.parse(text, f"dtypes.{name}") for name, text in request.dtypes.items()},
        {name: tuple(value) if isinstance(value, list) else value for name, value in request.attrs.items()},
    )


def input_names(request: Request) -> list[str]:
    """For a reference: its parameters that are not attrs, and have a shape or no default. Then the rest of `shapes`."""
    parameters = _parameters_of(request)
    named = [
        name
        for name in parameters.names
        if name in request.shapes or (name in parameters.required and name not in request.attrs)
    ]
    return list(dict.fromkeys([*named, *request.shapes]))


def check_taken(request: Request, field: str, names: Iterable[str]) -> None:
    """Raises `SpecError` for a name that the request's reference can't be called with."""
    parameters = _parameters_of(request)
    for name in names:
        if not name.isidentifier() or name[0] == "_" or keyword.iskeyword(name):
            raise SpecError(f"{field}.{name}", f"expected a Python name that starts with a letter, got {shown(name)}")
        if name not in parameters.names and not parameters.takes_others:
            raise SpecError(f"{field}.{name}", unknown("parameter of the reference", name, parameters.names))


def _input_shapes(request: Request) -> dict[str, tuple[int, ...]]:
    names, given = input_names(request), dict(request.shapes)
    check_taken(request, "shapes", [*given, *names])
    check_taken(request, "attrs", request.attrs)
    if not 0 < len(names) <= MOST_TENSORS:
        raise SpecError("shapes", f'expected 1 to {MOST_TENSORS} inputs by name, as in {{"x": [8, 64]}}')
    if request.shape is not None and given.setdefault(names[0], request.shape) != request.shape:
        raise SpecError("shape", f"{request.shape} disagrees with shapes.{names[0]}; give one of them")
    for name in names:
        if name not in given:
            raise SpecError(f"shapes.{name}", f"is required, or else attrs.{name}: the reference takes {name}")
        if name in request.attrs:
            raise SpecError(f"attrs.{name}", "is an input's name too")
    return {name: tuple(given[name]) for name in names}


def _parameters_of(request: Request) -> _Parameters:
    return _parameters(request.reference.source, request.reference.entry) if request.reference else _Parameters()


@lru_cache(maxsize=16)
def _parameters(source: str, entry: str) -> _Parameters:
    """Read off the text of a plain `def`. Whatever is wrong with the source, the worker reports when it runs it."""
    try:
        body = ast.parse(source.removeprefix("\ufeff")).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return _Parameters()
    found = [each for each in body if isinstance(each, ast.FunctionDef) and each.name == entry]
    if not found or found[-1].decorator_list:
        return _Parameters()
    given = found[-1].args
    required = given.args[: max(len(given.args) - len(given.defaults), 0)]
    required += [each for each, default in zip(given.kwonlyargs, given.kw_defaults, strict=True) if default is None]
    names = tuple(each.arg for each in (*given.args, *given.kwonlyargs))
    return _Parameters(names, tuple(each.arg for each in required), given.kwarg is not None)
