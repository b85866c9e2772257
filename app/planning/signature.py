"""A kernel's arguments and defines, and their values for a case."""

import ast
import contextlib
import math
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from app.backends.base import Backend
from app.planning.expressions import Tensor, evaluate
from app.schemas.kernel import Kernel
from ops import Case, SpecError
from ops.errors import shown, unknown
from ops.layout import Shape

Strides = Mapping[str, Shape]
"""In elements, for the tensors that are not contiguous."""


@lru_cache(maxsize=256)
def contiguous(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@lru_cache(maxsize=256)
def _literal(text: str) -> Any:
    """The text "8" is as good a tile size as 8."""
    with contextlib.suppress(ValueError, SyntaxError):
        return ast.literal_eval(text) if text.lstrip("-")[:1].isdigit() else text
    return text


class Scope(Mapping[str, Any]):
    """The names that an expression can use: tensors, attrs and defines, which may use each other."""

    def __init__(self, case: Case, kernel: Kernel, backend: Backend, strides: Strides | None = None) -> None:
        self._kernel = kernel
        self._evaluating: set[str] = set()
        self._defines: dict[str, Any] = {}
        self._known: dict[str, Any] = dict(case.attrs)
        for name, shape in case.shapes.items():
            steps = (strides or {}).get(name) or contiguous(shape)
            self._known[name] = Tensor(shape, case.size(name), len(shape), steps, backend.type_name(case.dtypes[name]))

    def define(self, name: str) -> bool | int | float | str:
        value, field = self._kernel.defines[name], f"kernel.defines.{name}"
        if not (isinstance(value, str) and value.startswith("=")):
            return value
        if name not in self._defines:
            if name in self._evaluating:
                raise SpecError(field, "depends on itself")
            self._evaluating.add(name)
            self._defines[name] = evaluate(value[1:], self, field)
        defined: bool | int | float | str = self._defines[name]
        return defined

    def defines(self) -> dict[str, bool | int | float | str]:
        return {name: self.define(name) for name in self._kernel.defines}

    def __getitem__(self, name: str) -> Any:
        if name in self._known:
            return self._known[name]
        value = self.define(name)
        return _literal(value) if isinstance(value, str) else value

    def __iter__(self) -> Iterator[str]:
        return iter([*self._known, *self._kernel.defines])

    def __len__(self) -> int:
        return len(self._known) + len(self._kernel.defines)


class Geometry(NamedTuple):
    grid: tuple[int, ...] = ()
    block: tuple[int, ...] = ()
    shared_bytes: int = 0


def geometry(scope: Scope, case: Case, kernel: Kernel, backend: Backend) -> Geometry:
    def whole(given: int | str, name: str, least: int) -> int:
        field = f"kernel.{name}"
        value = evaluate(given.removeprefix("="), scope, field) if isinstance(given, str) else given
        if isinstance(value, str) or not least <= value < 1 << 40 or value != int(value):
            raise SpecError(field, f"expected a whole number from {least} to 2^40, got {shown(value)}")
        return int(value)

    if "grid" not in backend.launch_fields:
        return Geometry()
    block = tuple(whole(each, f"block[{at}]", 1) for at, each in enumerate(kernel.block or backend.default_block))
    if kernel.grid is None and ("block" not in backend.launch_fields or len(block) > 1):
        raise SpecError("kernel.grid", f'is required, as in ["cdiv({case.outputs[0]}.size, 1024)"]')
    groups = kernel.grid or [-(-case.size(case.outputs[0]) // math.prod(block))]
    grid = tuple(whole(each, f"grid[{at}]", 0) for at, each in enumerate(groups))
    return Geometry(grid, block, whole(kernel.shared_bytes, "shared_bytes", 0))


def problem(case: Case, kernel: Kernel, *, dynamic: bool) -> dict[str, Any]:
    """What a back end compiles for. Under `dynamic`, sizes are names, and a dimension that inputs share has one."""
    variables = case.size_variables
    names: dict[int, str] = {}

    def size(name: str, axis: int) -> int | str:
        dim, own = case.layout[name][axis], f"{name}_{axis}"
        if not dynamic or (dim == 1 and (name, axis) not in variables):
            return case.shapes[name][axis]
        return own if isinstance(dim, int) else names.setdefault(id(dim), own)

    return {
        "inputs": [
            (name, case.dtypes[name].name, [size(name, at) for at in range(len(case.shapes[name]))])
            for name in case.inputs
        ],
        "outputs": [(name, case.dtypes[name].name, None) for name in case.outputs],
        "attrs": dict(case.attrs),
        "aliased": bool(kernel.inplace),
    }


def default_args(case: Case, *, dynamic: bool, returned: str | None = None) -> list[str]:
    args = [name for name in (*case.inputs, *case.outputs) if name != returned]
    if not dynamic:
        return args
    block_dim = f"int64:min(32, cdiv({case.inputs[0]}.size, 8192) + 1)"
    return [*args, *(f"int64:{name}.shape[{axis}]" for name, axis in case.size_variables), block_dim]


def check_inplace(case: Case, inplace: Mapping[str, str]) -> None:
    for output, source in inplace.items():
        field = f"kernel.inplace.{output}"
        if output not in case.outputs:
            raise SpecError(field, unknown("output", output, case.outputs))
        if source not in case.inputs:
            raise SpecError(field, unknown("input", source, case.inputs))
        if (case.shapes[output], case.dtypes[output]) != (case.shapes[source], case.dtypes[source]):
            raise SpecError(field, f"{output} and {source} differ in shape or dtype, so they can't share a buffer")
        if list(inplace.values()).count(source) > 1:
            raise SpecError(field, f"two outputs can't both share {source}")
