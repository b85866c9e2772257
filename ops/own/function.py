"""Surveying and evaluating a function in this process. It confines nothing."""

import contextlib
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from ops.bounds import Allowance, Bounded, Step, recording
from ops.case import Case
from ops.declare import Input, Op, Output
from ops.domains import as_read, reads_as_signed
from ops.dtypes import EVERY, Array, DType, as_operand, is_float
from ops.errors import ReferenceFaultError, shown
from ops.evaluation import InProcess
from ops.layout import Shape
from ops.own.case import MOST_TENSORS, Place, Survey
from ops.own.tracing import Traced, trace
from ops.trials import Trial, draw
from ops.trials.plan import Kind
from ops.trials.values import domain_of

_PUSH = 20.0  # past every typical value, so that it also takes over a maximum


@dataclass(frozen=True)
class Function:
    function: Callable[..., Any]
    inputs: tuple[Input, ...]
    dtype: DType
    dtypes: Mapping[str, DType]
    attrs: Mapping[str, Any]
    most_outputs: int = MOST_TENSORS

    def __call__(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        with np.errstate(all="ignore"):
            returned = self.function(**inputs, **self.attrs)
        outputs = returned if isinstance(returned, dict) else {"out": returned}
        if not 0 < len(outputs) <= self.most_outputs:
            raise ReferenceFaultError(f"expected it to return 1 to {self.most_outputs} arrays, got {len(outputs)}")
        for name, each in outputs.items():
            is_array = isinstance(each, np.ndarray | np.generic | int | float | Bounded | Traced)
            if not (isinstance(name, str) and is_array):
                got = f"{type(each).__name__} for {shown(name)}"
                raise ReferenceFaultError(f"expected it to return an array, or a dict of arrays by name, got {got}")
        return outputs

    def case(self, shapes: Mapping[str, Shape]) -> Case:
        """`shapes` has the inputs', then those of the outputs that are wanted."""
        names = [each.name for each in self.inputs]
        wanted = [name for name in shapes if name not in names]

        def reference(*inputs: Any, **_: Any) -> tuple[Any, ...]:
            outputs = self(dict(zip(names, inputs, strict=True)))
            got = {name: np.shape(each) for name, each in outputs.items()}
            if got != (expected := {name: shapes[name] for name in wanted}):
                raise ReferenceFaultError(f"its outputs change with the values: first {expected}, then {got}")
            return tuple(outputs[name] for name in wanted)

        op = Op(self.inputs, tuple(map(Output, wanted)), reference, EVERY, None, False, {})
        dtypes = {name: self.dtypes.get(name, self.dtype) for name in shapes}
        return Case(op, dict(shapes), self.dtype, dtypes, self.attrs, InProcess(op), frozenset({Step.ROUNDING}))

    def survey(
        self,
        shapes: dict[str, Shape],
        most_elements: int,
        *,
        thorough: bool,
        bounded: bool,
        given: Mapping[str, Array] = {},
        checked_among: Callable[[Collection[str], Collection[str]], Sequence[str]] | None = None,
    ) -> Survey:
        """`most_elements` limits the piece that can't be cut. With `bounded`, a call that has no bound is raised."""
        samples = self._operands(
            {name: np.ones((1,) * len(shape), self.dtypes[name]) for name, shape in shapes.items()}
        )
        axes = (all(map(math.prod, shapes.values())) and trace(self, shapes, samples)) or {}
        for name, axis in (place for each in self.inputs for place in each.bound_axes(self.attrs) if axes):
            axes[name][axis].pin()
        numbers = {axis: number for number, axis in enumerate(axis for each in axes.values() for axis in each)}
        piece = {name: tuple(axis.size if axis.pinned else 1 for axis in each) for name, each in axes.items()} or shapes
        check_size(list(piece.values()), most_elements)
        given = {name: each[tuple(map(slice, piece[name]))] for name, each in given.items()}
        inputs = draw(self.case({name: piece[name] for name in shapes}).with_given(given), Trial(Kind.TYPICAL), seed=0)
        outputs = self._plainly(inputs)
        found = {name: each.shape for name, each in outputs.items()}
        check_size([*(piece[name] for name in shapes), *found.values()], most_elements)
        if any(piece.get(name) != shape for name, shape in found.items() if axes):
            raise ReferenceFaultError("its outputs' shapes change from call to call")
        traced = {name: tuple(axis.size for axis in each) for name, each in axes.items() if name not in shapes}
        survey = Survey(
            outputs={name: each.dtype.name for name, each in outputs.items()},
            shapes=traced or found,
            groups={name: tuple(numbers[axis] for axis in each) for name, each in axes.items()},
            free=frozenset(number for axis, number in numbers.items() if not axis.pinned),
            checked=tuple(checked_among(shapes, outputs)) if checked_among else (),
        )
        if thorough and not found.keys() & shapes.keys():
            survey.steps = self._steps(inputs, found, bounded and len(survey.checked) < len(found))
            probed = () if Step.DEEP in survey.steps else self.inputs  # no trial that is worth it there needs rows
            survey.rows = frozenset(place for each in probed for place in self._rows(each, inputs, outputs))
        return survey

    def _operands(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        read = as_read(inputs, reads_as_signed(self.inputs, self.dtypes))
        return {name: np.array(as_operand(each)) for name, each in read.items()}

    def _plainly(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        outputs = self(self._operands(inputs))
        return {name: np.asarray(each) for name, each in outputs.items()}

    def _steps(self, inputs: Mapping[str, Array], outputs: Mapping[str, Shape], bounded: bool) -> frozenset[Step]:
        with contextlib.suppress(*(() if bounded else (Exception,))), recording() as steps:
            case = self.case({name: each.shape for name, each in inputs.items()} | dict(outputs))
            allowances = {case.arithmetic(each): each for each in (Allowance(), Allowance(strict=True))}.values()
            is_deep = all(out.says_nothing for each in allowances for out in case.expect(inputs, each).values())
            return frozenset(steps | {Step.DEEP} if is_deep and Step.SUM in steps else steps)
        return frozenset({Step.ROUNDING, Step.SUM, Step.EXPONENTIAL})

    def _rows(self, declared: Input, inputs: Mapping[str, Array], outputs: Mapping[str, Array]) -> list[Place]:
        """The axes along which two neighbours reach the same output element. This only steers the trials."""
        name, tensor = declared.name, inputs[declared.name]
        if declared.is_index or declared.given or declared.around or tensor.size < 2:
            return []
        pushes = [*([np.nan] if is_float(tensor.dtype) and not declared.finite else []), _PUSH, -_PUSH]
        values = domain_of(declared, tensor.dtype, True).admit(np.array(pushes))

        def reached(index: tuple[int, ...]) -> Iterator[Array]:
            """The output elements that each push changes."""
            for value in values:
                pushed = tensor.copy()
                pushed[index] = value
                try:
                    after = self._plainly({**inputs, name: pushed})
                    changed = np.concatenate([_differs(each, after[out]) for out, each in outputs.items()])
                except Exception:  # a trial will say so
                    continue
                yield changed

        neighbours = {
            axis: tuple(int(at == axis) for at in range(tensor.ndim))
            for axis, size in enumerate(tensor.shape)
            if size > 1
        }
        corner = reduce(np.logical_or, reached((0,) * tensor.ndim), np.asarray(False))
        return [(name, axis) for axis, at in neighbours.items() if any((corner & each).any() for each in reached(at))]


def _differs(before: Array, after: Array) -> Array:
    return np.ravel((before != after) & ((before == before) | (after == after)))


def check_size(shapes: Sequence[Shape], most: int) -> None:
    if (elements := sum(map(math.prod, shapes))) > most:
        raise ReferenceFaultError(
            f"it has to run on {elements:,} elements at once, and the limit is {most:,}; make the shapes smaller"
        )
