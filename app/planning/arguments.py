"""Reading `kernel.args`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from app.backends.base import Backend, Parameter
from app.backends.forms import Form, Struct
from app.planning.expressions import evaluate
from app.planning.signature import Scope
from app.schemas.fields import MAX_RANK
from app.schemas.kernel import Kernel
from ops import Case, SpecError, dtypes
from ops.dtypes import DType
from ops.errors import shown, unknown
from ops.layout import Shape

_UNSIGNED_SCALARS = ("uint8", "uint16", "uint32", "uint64", "bool")
_SCALAR_ALIASES = {"int": "int32", "long": "int64", "size_t": "uint64"}
_STRUCT = re.compile(r"(?P<pointer>&)?\s*+(?P<type>[A-Za-z_](?:[\w<>, ]|::)*+)?\{(?P<members>.*)\}")
_ARRAY = re.compile(r"(?P<type>\w+)\s*\[(?P<sizes>.*)\]")
_DEEPEST_STRUCT = 8
_MOST_PARAMETERS = 1000
_MOST_SCRATCH = 32


@dataclass(frozen=True)
class Arg:
    """One scalar or tensor: an argument, or a member of one."""

    parameter: Parameter
    field: str
    expression: str | None = None
    """None for a tensor."""
    room: tuple[str, ...] | None = None
    """For scratch, an expression for each size."""
    zeroed: bool = False

    def scalar(self, scope: Scope) -> int | float:
        assert self.expression is not None
        value, dtype = evaluate(self.expression, scope, self.field), self.parameter.dtype
        if isinstance(value, str):
            raise SpecError(self.field, f"expected a number, got {shown(value)}")
        if dtypes.is_float(dtype):
            with np.errstate(over="ignore"):
                return float(dtype.type(float(value)))
        if isinstance(value, float) and not value.is_integer():
            raise SpecError(self.field, f"expected a whole number for {dtype}, got {value}; // and cdiv divide whole")
        low, high = dtypes.integer_range(dtype)
        if not low <= value <= high:
            raise SpecError(self.field, f"{shown(self.expression)} is {int(value)}, which does not fit {dtype}")
        return int(value)

    def shape(self, scope: Scope) -> Shape:
        assert self.room is not None
        sizes = [evaluate(each, scope, self.field) for each in self.room]
        for size in sizes:
            if isinstance(size, str) or not 0 <= size < 1 << 40 or size != int(size):
                raise SpecError(self.field, f"expected sizes that are whole numbers from 0 to 2^40, got {shown(size)}")
        return tuple(map(int, sizes))


def parse_args(
    texts: Sequence[str | None], case: Case, kernel: Kernel, backend: Backend
) -> tuple[tuple[Arg, ...], tuple[Form, ...]]:
    """The scalars and tensors, and how each argument is made from them. An output that is returned comes last."""
    args, forms = _read(tuple(texts), tuple(case.dtypes.items()), case.outputs, kernel.returns, backend)
    passed = {arg.parameter.name for arg in args if arg.parameter.is_tensor}
    for output in case.outputs:
        if output not in passed and kernel.inplace.get(output) not in passed:
            raise SpecError("kernel.args", f'expected the output "{output}" among them, or else in kernel.inplace')
    for position, name in enumerate(kernel.zeroed):
        if name not in case.outputs:
            raise SpecError(f"kernel.zeroed[{position}]", unknown("output", name, case.outputs))
        if name in kernel.inplace:
            raise SpecError(f"kernel.zeroed[{position}]", f"{name} is in place, so it starts as {kernel.inplace[name]}")
    return args, forms


@lru_cache(maxsize=16)
def _read(
    texts: tuple[str | None, ...],
    tensors: tuple[tuple[str, DType], ...],
    outputs: tuple[str, ...],
    returned: str | None,
    backend: Backend,
) -> tuple[tuple[Arg, ...], tuple[Form, ...]]:
    """It goes by no size, so a suite's cases share it."""
    reader = _Reader(dict(tensors), backend)
    forms = tuple(reader.form(text, f"kernel.args[{position}]") for position, text in enumerate(texts))
    if returned:
        if returned not in outputs:
            raise SpecError("kernel.returns", unknown("output", returned, outputs))
        reader.returned(returned)
    return tuple(reader.args), forms


class _Reader:
    def __init__(self, tensors: Mapping[str, DType], backend: Backend) -> None:
        self.args: list[Arg] = []
        self._tensors = tensors
        self._backend = backend

    def form(self, given: str | None, field: str, depth: int = 0) -> Form:
        text = "null" if given is None else given.strip()
        head, colon, rest = (part.strip() for part in text.partition(":"))
        if text in self._tensors:
            return self._add(Arg(Parameter(text, self._tensors[text], is_tensor=True), field))
        if text == "null":
            self._check_offered("null", field)
            return None
        if struct := _STRUCT.fullmatch(text):
            return self._struct(struct, field, depth)
        if not colon:
            problem = unknown("tensor", head, self._tensors)
            raise SpecError(field, f'{problem} (a scalar is written as "int64:x.size")')
        if head in ("scratch", "zeroed"):
            return self._scratch(rest, field, zeroed=head == "zeroed")
        return self._add(Arg(Parameter(rest, _dtype(head, field), is_tensor=False), field, rest))

    def returned(self, output: str) -> None:
        if any(arg.parameter.is_tensor and arg.parameter.name == output for arg in self.args):
            raise SpecError("kernel.returns", f"{output} is among kernel.args too; leave it out there")
        self.form(output, "kernel.returns")

    def _add(self, arg: Arg) -> int:
        if len(self.args) >= _MOST_PARAMETERS + len(self._tensors):
            raise SpecError(arg.field, f"passes the limit of {_MOST_PARAMETERS:,} arguments and members in all")
        self.args.append(arg)
        return len(self.args) - 1

    def _check_offered(self, kind: str, field: str) -> None:
        if kind not in self._backend.argument_kinds:
            raise SpecError(field, f"a {self._backend.language} kernel can't be passed a {kind} argument")

    def _struct(self, struct: re.Match[str], field: str, depth: int) -> Struct:
        self._check_offered("struct", field)
        if depth == _DEEPEST_STRUCT:
            raise SpecError(field, f"structs are nested more than {_DEEPEST_STRUCT} deep")
        members: list[Form] = []
        for text in _items(struct["members"]):
            head, colon, value = text.partition(":")
            if colon and (array := _ARRAY.fullmatch(head.strip())):
                if not array["sizes"].isdecimal() or not int(array["sizes"]):
                    raise SpecError(field, f'expected an array such as "float32[8]:0.5", got {shown(text)}')
                members += [self.form(f"{array['type']}:{value}", field) for _ in range(int(array["sizes"]))]
            else:
                members.append(self.form(text, field, depth + 1))
        if not members:
            raise SpecError(field, 'expected a struct with members, such as "&{float32:0.5, x}"')
        return Struct(tuple(members), bool(struct["pointer"]), (struct["type"] or "").strip())

    def _scratch(self, text: str, field: str, *, zeroed: bool) -> int:
        self._check_offered("scratch", field)
        array = _ARRAY.fullmatch(text)
        if not array or not 0 < len(sizes := tuple(_items(array["sizes"]))) <= MAX_RANK:
            raise SpecError(field, f'expected a type and sizes, as in "scratch:float32[x.shape[0]]", got {shown(text)}')
        if (number := 1 + sum(arg.room is not None for arg in self.args)) > _MOST_SCRATCH:
            raise SpecError(field, f"passes the limit of {_MOST_SCRATCH} scratch arguments")
        parameter = Parameter(f"scratch {number}", _dtype(array["type"], field), is_tensor=True)
        return self._add(Arg(parameter, field, room=sizes, zeroed=zeroed))


def _dtype(text: str, field: str) -> DType:
    name = dtypes.canonical(_SCALAR_ALIASES.get(text, text).removesuffix("_t"))
    return np.dtype(name) if name in _UNSIGNED_SCALARS else dtypes.parse(name, field)


def _items(text: str) -> Iterator[str]:
    """What lies between the commas that are in no bracket."""
    depth = start = 0
    for at, character in enumerate(text):
        depth += (character in "([{") - (character in ")]}")
        if character == "," and not depth:
            yield text[start:at].strip()
            start = at + 1
    if last := text[start:].strip():
        yield last
