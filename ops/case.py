"""An op with its shapes, dtypes and attrs settled, and what a kernel must give for it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ops import blocks, dtypes
from ops.attrs import parse_attrs
from ops.blocks import Block, Region
from ops.bounds import Arithmetic, Bounded, Step, recording
from ops.declare import Op, Output, get
from ops.dtypes import Array, DType
from ops.errors import SpecError, shown, unknown
from ops.layout import Layout, Shape, sizes

# A block's float64 temporaries should fit in a core's cache. Matrix products need larger ones to reuse their operands.
_BLOCK_ELEMENTS = 1 << 15
_PRODUCT_BLOCK_ELEMENTS = 1 << 19


class Expected(NamedTuple):
    """An output's true values, and how far from each an honest kernel may be."""

    value: Array
    bound: Array
    """Infinite where nothing can be said."""


@dataclass(frozen=True, eq=False)
class Case:
    op: Op
    layout: Layout
    dtype: DType
    dtypes: Mapping[str, DType]
    attrs: Mapping[str, Any]

    @classmethod
    def of(
        cls,
        op: str | Op,
        shape: Sequence[int] | None = None,
        dtype: str = "float32",
        *,
        shapes: Mapping[str, Sequence[int]] | None = None,
        dtypes: Mapping[str, str] | None = None,
        attrs: Mapping[str, object] | None = None,
    ) -> "Case":
        """Check a spec. Raises `SpecError`."""
        op = get(op) if isinstance(op, str) else op
        parsed = parse_attrs(op.attrs, attrs or {})
        layout = _layout(op, shape, shapes or {}, parsed)
        return cls(op, layout, *_dtypes(op, dtype, dtypes or {}), parsed)

    def resized(self, shapes: Mapping[str, Shape]) -> "Case":
        """The same op at other sizes. Where two inputs share a dimension, the first decides."""
        return replace(self, layout=self.op.layout(shapes, self.attrs))

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.op.inputs)

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.op.outputs)

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        return {name: sizes(self.layout[name]) for name in self.inputs + self.outputs}

    def size(self, tensor: str) -> int:
        return math.prod(self.shapes[tensor])

    @cached_property
    def nbytes(self) -> int:
        return sum(self.size(name) * dtype.itemsize for name, dtype in self.dtypes.items())

    @cached_property
    def blocks(self) -> list[Block]:
        return blocks.split(self.layout, _PRODUCT_BLOCK_ELEMENTS if Step.PRODUCT in self.steps else _BLOCK_ELEMENTS)

    @cached_property
    def steps(self) -> frozenset[Step]:
        """The kinds of step that the reference takes, found by running it on its smallest block."""
        first = self.outputs[0]
        block = blocks.around(self.layout, 1, first, (0,) * len(self.shapes[first]))
        shapes = {name: [cut.stop - cut.start for cut in block[name]] for name in self.inputs}
        with recording() as steps:
            self.expect({name: np.ones(shapes[name], self.dtypes[name]) for name in self.inputs}, None, block[first])
        return frozenset(steps)

    def arithmetic(self, precision: str | None = None) -> Arithmetic:
        return Arithmetic.allowed([self.dtype, *(self.dtypes[name] for name in self.outputs)], precision)

    def expect(
        self, inputs: Mapping[str, Array], arithmetic: Arithmetic | None = None, region: Region | None = None
    ) -> dict[str, Expected]:
        """Each output's values and bounds. For one block's inputs, `region` is its part of the first output."""
        arithmetic = arithmetic or self.arithmetic()
        operands = [Bounded.of_input(inputs[name], arithmetic) for name in self.inputs]
        results = self.op.evaluate(operands, self.attrs, region or self._whole)
        expected = {}
        for output, result in zip(self.op.outputs, results, strict=True):
            bound = result.stored_error(self.dtypes[output.name], [self.dtypes[name] for name in self.inputs])
            expected[output.name] = Expected(self._in_range(output, result.value), bound)
        return expected

    def reference(self, inputs: Mapping[str, Array], region: Region | None = None) -> dict[str, Array]:
        """Each output's values alone."""
        operands = [dtypes.widened(inputs[name]) for name in self.inputs]
        results = self.op.evaluate(operands, self.attrs, region or self._whole)
        return {
            output.name: self._in_range(output, np.asarray(result))
            for output, result in zip(self.op.outputs, results, strict=True)
        }

    @property
    def _whole(self) -> Region:
        return tuple(slice(0, size) for size in self.shapes[self.outputs[0]])

    def _in_range(self, output: Output, values: Array) -> Array:
        dtype = self.dtypes[output.name]
        if dtypes.is_float(dtype):
            return values
        if output.saturates:
            values = np.asarray(np.clip(values, np.iinfo(dtype).min, np.iinfo(dtype).max))
        return dtypes.widened(values.astype(dtype))


def _layout(
    op: Op, shape: Sequence[int] | None, shapes: Mapping[str, Sequence[int]], attrs: Mapping[str, Any]
) -> Layout:
    names = [each.name for each in op.inputs]
    given = {name: tuple(dims) for name, dims in shapes.items()}
    for name in given:
        if name not in names:
            raise SpecError(f"shapes.{name}", unknown("input", name, names))
    if shape is not None and given.setdefault(names[0], tuple(shape)) != tuple(shape):
        raise SpecError("shape", f"{list(shape)} disagrees with shapes.{names[0]}; give one of them")
    for name in op.sized_inputs:
        if name not in given:
            field = "shape" if len(op.sized_inputs) == 1 else f"shapes.{name}"
            raise SpecError(field, f"is required, as in {shown(dict(op.example))}")
    layout = op.layout(given, attrs)
    for name, dims in given.items():
        if dims != sizes(layout[name]):
            raise SpecError(f"shapes.{name}", f"expected {list(sizes(layout[name]))}, got {list(dims)}")
    return layout


def _dtypes(op: Op, main: str, overrides: Mapping[str, str]) -> tuple[DType, dict[str, DType]]:
    dtype = dtypes.parse(main, "dtype")
    if dtype.name not in op.dtypes:
        raise SpecError("dtype", f"{op.name} takes {', '.join(op.dtypes)}, got {dtype.name}")
    by_tensor = {each.name: dtype for each in op.inputs}
    by_tensor |= {each.name: np.dtype(each.dtype(dtype.name)) for each in op.outputs}
    for name, text in overrides.items():
        field = f"dtypes.{name}"
        if name not in by_tensor:
            raise SpecError(field, unknown("tensor", name, by_tensor))
        override = dtypes.parse(text, field)
        if dtypes.is_float(override) != dtypes.is_float(by_tensor[name]):
            kind = "a floating-point" if dtypes.is_float(by_tensor[name]) else "an integer"
            raise SpecError(field, f"expected {kind} dtype beside {dtype.name}, got {override.name}")
        by_tensor[name] = override
    return dtype, by_tensor
