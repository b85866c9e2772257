"""The case that a request describes, as far as that is known without running its reference."""

import ast
import json
import keyword
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from app.planning.domains import narrowed_op, own_input
from app.schemas.request import Request
from ops import Case, Op, SpecError, dtypes
from ops.errors import shown, unknown
from ops.own import task_file
from ops.own.case import MOST_TENSORS, OwnCase
from ops.own.description import MOST_MODULE_TENSORS


class _Parameters(NamedTuple):
    names: tuple[str, ...] = ()
    required: tuple[str, ...] = ()
    takes_others: bool = True


def case_of(request: Request) -> Case:
    """Raises `SpecError`."""
    _check_pytorch_fields(request)
    if request.op:
        described = [request.shape, request.dtype, request.shapes, request.dtypes, request.attrs]
        return _catalogue_case(narrowed_op(request.op, request), json.dumps(described))
    if request.domains and not request.reference:
        raise SpecError("domains", "needs `op` or `reference`, since no other trials are drawn")
    shapes = {} if is_task(request) else _input_shapes(request)
    # A module's tensors are not known yet.
    for name in () if is_pytorch(request) else request.domains:
        if name not in shapes:
            raise SpecError(f"domains.{name}", unknown("input", name, shapes))
    return OwnCase.declared(
        _title(request)[:100],
        [own_input(name, request) for name in shapes],
        shapes,
        dtypes.parse(request.dtype, "dtype"),
        {name: dtypes.parse(text, f"dtypes.{name}") for name, text in request.dtypes.items()},
        {name: tuple(value) if isinstance(value, list) else value for name, value in request.attrs.items()},
    )


@lru_cache(maxsize=8)
def _catalogue_case(op: Op, described: str) -> Case:
    """A task's kernels get the same object, and so share what is worked out from it."""
    shape, dtype, shapes, types, attrs = json.loads(described)
    return Case.of(op, shape, dtype, shapes=shapes, dtypes=types, attrs=attrs)


def is_pytorch(request: Request) -> bool:
    return request.reference is not None and request.reference.language == "torch"


def tries_special_values(request: Request) -> bool:
    """A task's kernel is written for what `get_inputs` makes, so it claims nothing about NaN."""
    return request.thorough or not is_task(request) if request.special_values is None else request.special_values


def is_task(request: Request) -> bool:
    """Its inputs are those that its reference's `get_inputs` makes."""
    if (
        not (request.reference and is_pytorch(request))
        or request.shape is not None
        or request.shapes
        or request.uploads
    ):
        return False
    return task_file.is_task(request.reference.source)


def _title(request: Request) -> str:
    if not (reference := request.reference):
        return "expected"
    if is_task(request):
        return f"task:{task_file.title(reference.source) or reference.entry.lower()}"
    return "reference" if (entry := reference.entry.lower()) == "reference" else f"reference:{entry}"


def _check_pytorch_fields(request: Request) -> None:
    if not (request.reference and is_pytorch(request)):
        for name in ("backward", "sizes"):
            if getattr(request, name):
                raise SpecError(name, 'needs a reference in PyTorch: "reference": {"language": "torch", ...}')
        return
    if request.backward and request.uploads and request.uploads.expected:
        raise SpecError("backward", "can't be combined with `expected`, since the gradients that flow in are drawn")
    variables = task_file.variables(request.reference.source) if request.sizes else []
    for name in request.sizes:
        if (variable := task_file.place_of(name)[0]) not in variables:
            raise SpecError(f"sizes.{name}", unknown("size", variable, variables))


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
    if not 0 < len(names) <= (most := MOST_MODULE_TENSORS if is_pytorch(request) else MOST_TENSORS):
        raise SpecError("shapes", f'expected 1 to {most} inputs by name, as in {{"x": [8, 64]}}')
    if request.shape is not None and given.setdefault(names[0], request.shape) != request.shape:
        raise SpecError("shape", f"{request.shape} disagrees with shapes.{names[0]}; give one of them")
    for name in names:
        if name not in given:
            raise SpecError(f"shapes.{name}", f"is required, or else attrs.{name}: the reference takes {name}")
        if name in request.attrs:
            raise SpecError(f"attrs.{name}", "is an input's name too")
    return {name: tuple(given[name]) for name in names}


def _parameters_of(request: Request) -> _Parameters:
    reference = request.reference
    return _parameters(reference.source, reference.entry, is_pytorch(request)) if reference else _Parameters()


@lru_cache(maxsize=16)
def _parameters(source: str, entry: str, is_pytorch: bool) -> _Parameters:
    """Read off the text of a plain `def`, or of a class's `forward`."""
    body = task_file.statements(source)
    if classes := [each for each in body if isinstance(each, ast.ClassDef) and each.name == entry]:
        body, entry = classes[-1].body, "forward"
    found = [each for each in body if isinstance(each, ast.FunctionDef) and each.name == entry]
    if not found or found[-1].decorator_list:
        return _Parameters()
    given = found[-1].args
    del given.args[: len(classes[:1])]  # self
    required = given.args[: max(len(given.args) - len(given.defaults), 0)]
    required += [each for each, default in zip(given.kwonlyargs, given.kw_defaults, strict=True) if default is None]
    names = tuple(each.arg for each in (*given.args, *given.kwonlyargs))
    return _Parameters(
        names, tuple(each.arg for each in required), bool(given.kwarg or classes or (given.vararg and is_pytorch))
    )
