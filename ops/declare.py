"""The `@op` declaration, and the catalogue that it fills."""

import importlib
import inspect
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ops.answers import Nearest
from ops.attrs import Attr, parse_attrs
from ops.domains import Input as Input
from ops.dtypes import FLOATS, Array, as_operand
from ops.errors import SpecError, unknown
from ops.layout import Layout, Shape, free, sizes


@dataclass(frozen=True)
class Output:
    name: str = "out"
    dtype: Callable[[str], str] = str
    """This output's dtype, from the main one."""
    saturates: bool = False
    """Integer and float8 results clamp to the dtype's range. Otherwise they wrap or overflow."""
    nearest: Nearest | None = None
    """For an output with many right answers: see `ops.answers`."""


def typed(dtype: str, name: str = "out", **more: Any) -> Output:
    return Output(name, lambda _: dtype, **more)


@dataclass(frozen=True, eq=False)
class Signature(ABC):
    """What an op takes and gives."""

    inputs: tuple[Input, ...]
    outputs: tuple[Output, ...]

    @property
    @abstractmethod
    def name(self) -> str: ...

    @cached_property
    @abstractmethod
    def attrs(self) -> dict[str, Attr]: ...

    @cached_property
    @abstractmethod
    def sized_inputs(self) -> tuple[str, ...]:
        """The inputs whose shapes a spec gives. The other shapes follow from them."""


@dataclass(frozen=True, eq=False)
class Op(Signature):
    reference: Callable[..., Any]
    dtypes: tuple[str, ...]
    layout_rule: Callable[..., Layout] | None
    positions: bool | tuple[int, ...]
    example: Mapping[str, Any] = field(repr=False)
    aliases: tuple[str, ...] = ()
    in_parts: bool = False

    @property
    def name(self) -> str:
        return self.reference.__name__

    @property
    def description(self) -> str:
        return " ".join((self.reference.__doc__ or "").split())

    @property
    def conventions(self) -> str:
        """What its module says of the whole family."""
        return " ".join((getattr(inspect.getmodule(self.reference), "__doc__", None) or "").split())

    @cached_property
    def attrs(self) -> dict[str, Attr]:
        return {each.name: Attr(each) for each in _parameters(self.reference) if each.kind is each.KEYWORD_ONLY}

    @cached_property
    def sized_inputs(self) -> tuple[str, ...]:
        if self.layout_rule is None:
            return (self.inputs[0].name,)
        return tuple(each.name for each in self._shape_parameters)

    @cached_property
    def required_shapes(self) -> tuple[str, ...]:
        """Those of `sized_inputs` that have no default."""
        optional = [each.name for each in self._shape_parameters if each.default is None]
        return tuple(name for name in self.sized_inputs if name not in optional)

    @cached_property
    def _shape_parameters(self) -> list[inspect.Parameter]:
        parameters = _parameters(self.layout_rule) if self.layout_rule else []
        return [each for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]

    @cached_property
    def _layout_attrs(self) -> tuple[str, ...]:
        parameters = _parameters(self.layout_rule) if self.layout_rule else []
        if any(each.kind is each.VAR_KEYWORD for each in parameters):
            return tuple(self.attrs)
        return tuple(each.name for each in parameters if each.kind is each.KEYWORD_ONLY)

    def layout(self, shapes: Mapping[str, Shape], attrs: Mapping[str, Any]) -> Layout:
        given = [shapes.get(name) for name in self.sized_inputs]
        if self.layout_rule is not None:
            return self.layout_rule(*given, **{name: attrs[name] for name in self._layout_attrs})
        dims = free(shapes[self.inputs[0].name])
        return {each.name: (1,) if each.scalar else dims for each in self.inputs} | {
            each.name: dims for each in self.outputs
        }

    def reads_position(self, axis: int) -> bool:
        return self.positions if isinstance(self.positions, bool) else axis in self.positions

    @np.errstate(all="ignore")
    def evaluate(self, inputs: Sequence[Any], attrs: Mapping[str, Any], region: Sequence[slice]) -> tuple[Any, ...]:
        """Run the reference on the inputs that lie under `region` of the first output."""
        grid = np.ogrid[tuple(region)] if self.positions else ()
        positions = [each if self.reads_position(axis) else None for axis, each in enumerate(grid)]
        results = self.reference(*inputs, *positions, **attrs)
        return results if isinstance(results, tuple) else (results,)

    def __call__(self, *inputs: Array, **attrs: object) -> Any:
        """The reference on whole arrays, in float64 or int64. `Case.expect` also applies the output's dtype."""
        arrays = {each.name: as_operand(np.asarray(array)) for each, array in zip(self.inputs, inputs, strict=True)}
        parsed = parse_attrs(self.attrs, attrs)
        layout = self.layout({name: array.shape for name, array in arrays.items()}, parsed)
        whole = [slice(0, size) for size in sizes(layout[self.outputs[0].name])]
        results = self.evaluate(list(arrays.values()), parsed, whole)
        return results[0] if len(results) == 1 else results


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    return list(inspect.signature(function).parameters.values())


_CATALOGUE: dict[str, Op] = {}
_ALIASES: dict[str, str] = {}


def op(
    inputs: Sequence[str | Input] = ("x",),
    outputs: Sequence[str | Output] = ("out",),
    *,
    dtypes: Sequence[str] = FLOATS,
    layout: Callable[..., Layout] | None = None,
    positions: bool | tuple[int, ...] = False,
    example: Mapping[str, Any] | None = None,
    name: str | None = None,
    also: Sequence[str] = (),
    in_parts: bool = False,
) -> Callable[[Callable[..., Any]], Op]:
    """Declare an op by its reference: plain NumPy, with attrs as keyword-only parameters.

    `layout` maps shapes, and the attrs that it names, to a `Layout`; without one the op is elementwise. With
    `positions`, the reference also gets the output's index along each axis, or only along those that it lists.
    `example` is part of a valid request. `name` is for an op whose name Python has taken, and `also` lists other names
    that it goes by. `in_parts` promises that no large tensor is ever widened whole, however large a block is: see
    `ops.parts`.
    """

    def declare(reference: Callable[..., Any]) -> Op:
        reference.__name__ = name or reference.__name__
        declared = Op(
            tuple(Input(each) if isinstance(each, str) else each for each in inputs),
            tuple(Output(each) if isinstance(each, str) else each for each in outputs),
            reference,
            tuple(dtypes),
            layout,
            positions,
            example or {"shape": [33, 65]},
            tuple(also),
            in_parts,
        )
        if declared.name != declared.name.lower():
            raise ValueError(f"expected an op's name in lower case, got {declared.name}")
        if _CATALOGUE.setdefault(declared.name, declared) is not declared:
            raise ValueError(f"the op {declared.name} is declared twice")
        _ALIASES.update(dict.fromkeys(also, declared.name))
        return declared

    return declare


def sample(shape: Sequence[int] | Mapping[str, Sequence[int]] = (33, 65), /, **attrs: Any) -> dict[str, Any]:
    """An `example`, from the first input's shape or from shapes by name."""
    sized = {"shapes": dict(shape)} if isinstance(shape, Mapping) else {"shape": list(shape)}
    return sized | ({"attrs": attrs} if attrs else {})


def plain(name: str, function: Callable[..., Any], formula: str, *tensors: Any, **options: Any) -> Op:
    """Declare an op that has no attrs and is one call or expression. The other arguments are those of `op`."""

    def reference(*inputs: Any) -> Any:
        return function(*inputs)

    reference.__doc__, reference.__module__ = formula, sys._getframe(1).f_globals["__name__"]
    return op(*tensors, name=name, **options)(reference)


def _declared() -> dict[str, Op]:
    importlib.import_module("ops.library")
    return _CATALOGUE


def catalogue() -> list[Op]:
    return sorted(_declared().values(), key=lambda each: each.name)


def get(name: str) -> Op:
    declared, key = _declared(), name.strip().lower()
    try:
        return declared.get(key) or declared[_ALIASES[key]]
    except KeyError:
        raise SpecError("op", unknown("op", name, sorted(_CATALOGUE))) from None
