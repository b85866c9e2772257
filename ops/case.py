"""An op with its shapes, dtypes and attrs settled, and what a kernel must give for it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ops import blocks, dtypes, specs
from ops.answers import Answer
from ops.attrs import parse_attrs
from ops.blocks import Block, Part, Region
from ops.bounds import Allowance, Arithmetic, Bounded, Step, recording
from ops.bounds.arithmetic import DEFAULT
from ops.bounds.array import Choices
from ops.declare import Op, Signature, get
from ops.domain_checks import check_drawable, check_values
from ops.domains import Input, as_read, reads_as_signed
from ops.dtypes import Array, DType
from ops.errors import ReferenceFaultError, SpecError
from ops.evaluation import Evaluator, Expected, InProcess, Sample, as_stored
from ops.layout import Layout, Shape, sizes

# The rows of each operand that a block of a long product takes. In parts, their length costs no memory.
_ROWS_HELD_WHOLE, _ROWS_IN_PARTS = 64, 256
_MOST_STEPS_KEPT = 1024
_STEPS: dict[object, frozenset[Step]] = {}


@dataclass(frozen=True, eq=False)
class Case:
    op: Signature
    layout: Layout
    dtype: DType
    dtypes: Mapping[str, DType]
    attrs: Mapping[str, Any]
    evaluator: Evaluator | None
    """None where uploaded outputs are all there is to judge by, or the reference has not been run yet."""
    known_steps: frozenset[Step] | None = None
    given: Mapping[str, Array] = field(default_factory=dict, kw_only=True)
    """The tensors that every trial takes as they are."""
    checked: tuple[str, ...] = field(default=(), kw_only=True)
    """The outputs with many right answers, which a check of the request's own judges."""

    @staticmethod
    def of(
        op: str | Op,
        shape: Sequence[int] | None = None,
        dtype: str = "float32",
        *,
        shapes: Mapping[str, Sequence[int]] | None = None,
        dtypes: Mapping[str, str] | None = None,
        attrs: Mapping[str, object] | None = None,
    ) -> "OpCase":
        """Check a spec. Raises `SpecError`."""
        op = get(op) if isinstance(op, str) else op
        parsed = parse_attrs(op.attrs, attrs or {})
        layout = specs.layout_of(op, shape, shapes or {}, parsed)
        return OpCase(op, layout, *specs.dtypes_of(op, dtype, dtypes or {}), parsed, InProcess(op))._checked()

    def resized(self, shapes: Mapping[str, Shape]) -> "Case":
        """The same op at other sizes. Raises `SpecError` for sizes that it rules out."""
        raise SpecError("shapes", "this case has no other sizes")

    def with_given(self, tensors: Mapping[str, Array]) -> Self:
        """With those of the tensors that are declared `given`. Raises `SpecError` if one is missing."""
        names = [each.name for each in self.op.inputs if each.given]
        for name in names:
            if name not in tensors:
                raise SpecError(f"inputs.{name}", f"is required, since domains.{name}.given is true")
        return replace(self, given={name: tensors[name] for name in names}) if names else self

    def _checked(self) -> Self:
        for each in self.op.inputs:
            check_drawable(each, self.dtypes[each.name], self.shapes, self.attrs)
            if (tensor := self.given.get(each.name)) is not None:
                if tensor.shape != self.shapes[each.name]:
                    raise SpecError(f"shapes.{each.name}", f"expected the given tensor's {list(tensor.shape)}")
                if each.is_index or each.structure:
                    check_values(each, tensor, self.shapes, self.attrs, special_values=True)
        return self

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.op.inputs)

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.op.outputs)

    @cached_property
    def compared(self) -> tuple[str, ...]:
        return tuple(name for name in self.outputs if name not in self.checked)

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        return {name: sizes(self.layout[name]) for name in self.inputs + self.outputs}

    @cached_property
    def size_variables(self) -> list[tuple[str, int]]:
        """The (input, axis) pairs that set the sizes. A dimension that inputs share is listed once."""
        found: list[tuple[str, int]] = []
        earlier: list[object] = []
        for name in self.op.sized_inputs:
            dims = self.layout[name]
            found += [(name, axis) for axis, dim in enumerate(dims) if not any(dim is other for other in earlier)]
            earlier += [dim for dim in dims if not isinstance(dim, int)]
        return found

    def size(self, tensor: str) -> int:
        return math.prod(self.shapes[tensor])

    @cached_property
    def nbytes(self) -> int:
        return sum(self.size(name) * dtype.itemsize for name, dtype in self.dtypes.items())

    @cached_property
    def blocks(self) -> list[Block]:
        if Step.PRODUCT not in self.steps:
            return blocks.split(self.layout, blocks.ORDINARY)
        rows = _ROWS_IN_PARTS if self.in_parts else _ROWS_HELD_WHOLE
        return blocks.split(self.layout, blocks.for_product(self.layout, self.inputs, rows))

    @cached_property
    def in_parts(self) -> bool:
        return isinstance(self.evaluator, InProcess) and self.evaluator.op.in_parts

    @cached_property
    def steps(self) -> frozenset[Step]:
        """The kinds of step that the reference takes, found by running it on its smallest block."""
        if self.known_steps is not None:
            return self.known_steps
        first, block = self.outputs[0], self.smallest_block
        shapes = tuple(tuple(cut.stop - cut.start for cut in block[name]) for name in (*self.inputs, first))
        if (key := (self.op, shapes, *self.dtypes.values(), repr(self.attrs))) not in _STEPS:
            corners = {name: tuple(slice(0, min(cut.stop, 1)) for cut in block[name]) for name in self.outputs}
            with recording() as steps:
                self.expect(self.stand_ins(block), DEFAULT, Part.of(block, first, corners)[first])
            if len(_STEPS) >= _MOST_STEPS_KEPT:
                _STEPS.clear()
            _STEPS[key] = frozenset(steps)
        return _STEPS[key]

    @property
    def smallest_block(self) -> Block:
        return blocks.around(self.layout, 1, self.outputs[0], (0,) * len(self.shapes[self.outputs[0]]))

    def stand_ins(self, block: Block) -> dict[str, Array]:
        return {each.name: self._stand_in(each, block[each.name]) for each in self.op.inputs}

    def _stand_in(self, declared: Input, region: Region) -> Array:
        """Valid values, with which the reference leaves out none of its steps."""
        shape = tuple(cut.stop - cut.start for cut in region)
        values: Any = 1
        if declared.is_index:
            first, last = declared.index_ends(self.shapes, self.attrs)
            values = first if declared.below is not None else last
            if declared.offsets is not None:
                values = np.minimum(np.arange(shape[-1]), 1) * last
        return np.broadcast_to(np.array(values, self.dtypes[declared.name]), shape)

    def arithmetic(self, allowance: Allowance = DEFAULT, output: str | None = None) -> Arithmetic:
        """That which an output is held to. With no output, the finest of them."""
        own = [self.dtypes[name] for name in self.outputs if output in (None, name)]
        operands = tuple(self.dtypes[each.name] for each in self.op.inputs if not each.is_scale)
        return Arithmetic.allowed((self.dtype, *own), allowance, operands)

    def arithmetics(self, allowance: Allowance) -> dict[Arithmetic, list[str]]:
        """The outputs, grouped by their arithmetic. One of integers goes with the first of floats."""
        groups = self._arithmetics.get(allowance)
        if groups is None:
            floats, groups = [name for name in self.outputs if dtypes.is_float(self.dtypes[name])] or self.outputs, {}
            for name in self.outputs:
                groups.setdefault(self.arithmetic(allowance, name if name in floats else floats[0]), []).append(name)
            self._arithmetics[allowance] = groups
        return groups

    @cached_property
    def _arithmetics(self) -> dict[Allowance, dict[Arithmetic, list[str]]]:
        return {}

    def expect(
        self, inputs: Mapping[str, Array], allowance: Allowance = DEFAULT, region: Region | None = None
    ) -> dict[str, Expected]:
        """Each output's values and bounds. For one block's inputs, `region` is its part of the first output."""
        return self._evaluator.expect(self, self._read(inputs), allowance, region or self._whole)

    def simulate(
        self, inputs: Mapping[str, Array], allowance: Allowance, region: Region, sample: Sample
    ) -> dict[str, Array]:
        """Each output with rounding errors like an honest kernel's, before it is stored."""
        return self._evaluator.simulate(self, self._read(inputs), allowance, region or self._whole, sample)

    def choices(self, inputs: Mapping[str, Array], allowance: Allowance, region: Region) -> dict[str, Choices]:
        """For the outputs that hold places along a row which a rounding may change."""
        return self._evaluator.choices(self, self._read(inputs), allowance, region or self._whole)

    def has_many_answers(self, name: str) -> bool:
        return self.op.outputs[self.outputs.index(name)].nearest is not None

    def nearest_answer(
        self,
        name: str,
        expected: Expected,
        outputs: Mapping[str, Array],
        inputs: Mapping[str, Array],
        allowance: Allowance = DEFAULT,
    ) -> Expected:
        """What is expected of an output with many right answers, given the kernel's outputs."""
        output = self.op.outputs[self.outputs.index(name)]
        if output.nearest is None or not expected.value.size:
            return expected
        arithmetic = self.arithmetic(allowance, name)
        operands = {each: Bounded.of_input(tensor, arithmetic) for each, tensor in self._read(inputs).items()}
        got = {each: dtypes.widened(tensor) for each, tensor in outputs.items()}
        with np.errstate(all="ignore"):
            found = output.nearest(Answer(operands, got, expected.value, self.attrs))
            return as_stored(self, output, found) if isinstance(found, Bounded) else Expected(found, expected.bound)

    def reference(self, inputs: Mapping[str, Array], region: Region | None = None) -> dict[str, Array]:
        """Each output's values alone."""
        return self._evaluator.values(self, self._read(inputs), region or self._whole)

    def _read(self, inputs: Mapping[str, Array]) -> Mapping[str, Array]:
        return as_read(inputs, self._signed) if self._signed else inputs

    @cached_property
    def _signed(self) -> frozenset[str]:
        return reads_as_signed(self.op.inputs, self.dtypes)

    @property
    def _evaluator(self) -> Evaluator:
        if self.evaluator is None:
            raise ReferenceFaultError("there is none to run")
        return self.evaluator

    @property
    def _whole(self) -> Region:
        return tuple(slice(0, size) for size in self.shapes[self.outputs[0]])


@dataclass(frozen=True, eq=False)
class OpCase(Case):
    """A case of an op from the catalogue."""

    op: Op

    def resized(self, shapes: Mapping[str, Shape]) -> Case:
        """Where two inputs share a dimension, the first decides."""
        decided: dict[int, int] = {}

        def size(dim: object, wanted: int) -> int:
            if isinstance(dim, int):
                # An axis that is broadcast stays so.
                return 1 if dim == 1 else wanted
            return decided.setdefault(id(dim), wanted)

        agreed = {
            name: tuple(map(size, self.layout[name], shape)) if len(shape) == len(self.shapes[name]) else shape
            for name in self.op.sized_inputs
            if (shape := shapes.get(name)) is not None
        }
        return replace(self, layout=self.op.layout(agreed, self.attrs))._checked()
