"""A case whose reference runs somewhere else."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Protocol

import numpy as np
from pydantic import BaseModel, Field

from ops import dtypes
from ops.attrs import Attr
from ops.bounds import Step
from ops.case import Case
from ops.declare import Input, Output, Signature
from ops.dtypes import Array, DType
from ops.errors import ReferenceFaultError, SpecError, shown, unknown
from ops.evaluation import Evaluator
from ops.layout import Along, Free, Layout, Shape
from ops.own.calling import Calling
from ops.own.description import MOST_MODULE_TENSORS, Budget, Description

Place = tuple[str, int]
"""A tensor and one of its axes."""

MOST_TENSORS = 32
UNCUT_BYTES_PER_ELEMENT = 64  # a value and a bound, for the tensor and a few temporaries


class Survey(BaseModel):
    """What running a reference shows. It comes from the reference's process, so it is checked like any input."""

    outputs: dict[str, str] = Field(min_length=1, max_length=MOST_MODULE_TENSORS)
    """The dtype that NumPy gave each."""
    shapes: dict[str, Annotated[tuple[Annotated[int, Field(ge=0)], ...], Field(max_length=32)]]
    """Of the outputs, and perhaps of an intermediate."""
    groups: dict[str, tuple[int, ...]] = {}
    """A number for each axis of each tensor, the same for those that line up. Empty if that is unknown."""
    free: frozenset[int] = frozenset()
    """The groups that the work may be cut along."""
    rows: frozenset[Place] = frozenset()
    """The input axes along which elements are combined."""
    steps: frozenset[Step] = frozenset()
    checked: tuple[str, ...] = ()
    """The outputs that `reference.check` names."""
    calling: Calling | None = None
    """Of a PyTorch reference."""

    def uncut(self, tensor: str, shape: Shape) -> Shape:
        """Its part of the smallest block."""
        groups = self.groups[tensor] if self.groups else [None] * len(shape)
        return tuple(1 if group in self.free else size for group, size in zip(groups, shape, strict=True))


class Violation(BaseModel):
    """Where a `reference.check` failed."""

    text: str
    line: int | None


class Runner(Evaluator, Protocol):
    """It raises `ReferenceFaultError`."""

    def survey(self, case: "OwnCase", *, thorough: bool) -> Survey:
        """`rows` and `steps` are left out unless `thorough`."""

    def describe(
        self, case: "OwnCase", uploaded: Mapping[str, Array], budget: Budget | None
    ) -> tuple[Description, list[dict[str, Array]]]:
        """A PyTorch reference, and its samples. With no budget, a task may be as large as can be held."""

    def check(
        self, case: "OwnCase", inputs: Mapping[str, Array], outputs: Mapping[str, Array] | None
    ) -> Violation | None:
        """With no outputs, the reference's own are checked."""


@dataclass(frozen=True, eq=False)
class OwnSignature(Signature):
    """Its function takes the inputs and the attrs by name."""

    title: str
    attr_names: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.title

    @cached_property
    def attrs(self) -> dict[str, Attr]:
        parameter = inspect.Parameter
        return {name: Attr(parameter(name, parameter.KEYWORD_ONLY)) for name in self.attr_names}

    @cached_property
    def sized_inputs(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.inputs)


@dataclass(frozen=True, eq=False)
class OwnCase(Case):
    """Until it is `surveyed`, it knows no output's shape."""

    evaluator: Runner | None
    survey: Survey | None = None
    ties: Mapping[Place, Place] = field(default_factory=dict)
    """For each input axis whose size may change, the first that has to have the same size."""
    notes: Sequence[str] = ()
    """On how the reference is run, for the result."""

    @classmethod
    def declared(
        cls,
        title: str,
        inputs: Sequence[Input],
        shapes: Mapping[str, Shape],
        dtype: DType,
        overrides: Mapping[str, DType],
        attrs: Mapping[str, Any],
    ) -> "OwnCase":
        """Whatever `overrides` names beside the inputs is taken for an output."""
        by_tensor = {each.name: np.dtype(each.dtype or dtype) for each in inputs} | dict(overrides)
        outputs = tuple(Output(name) for name in overrides if name not in shapes)
        op = OwnSignature(tuple(inputs), outputs, title, tuple(attrs))
        layout: Layout = {name: shapes.get(name, ()) for name in by_tensor}
        return cls(op, layout, dtype, by_tensor, attrs, None, frozenset())._checked()

    def surveyed(self, runner: Runner) -> "OwnCase":
        """Raises `SpecError` and `ReferenceFaultError`."""
        survey = runner.survey(self, thorough=True)
        return replace(self.with_outputs(survey), evaluator=runner, ties=self._ties(survey))

    def with_outputs(self, survey: Survey) -> "OwnCase":
        for name in survey.outputs:
            if not name.isidentifier() or name[0] == "_" or name in self.inputs or name in self.attrs:
                problem = f'expected outputs with names of their own, such as "out" or "x_out", got {shown(name)}'
                raise SpecError("reference" if self.op.name != "expected" else "expected", problem)
        for name in self.outputs:
            if name not in survey.outputs:
                raise SpecError(f"dtypes.{name}", unknown("tensor", name, [*self.inputs, *survey.outputs]))
        outputs = {
            name: self.dtypes.get(name, self._stored_as(dtypes.parse(found, f"dtypes.{name}")))
            for name, found in survey.outputs.items()
        }
        return replace(
            self,
            op=replace(self.op, outputs=tuple(map(Output, outputs))),
            layout=self._layout(survey),
            dtypes={name: self.dtypes[name] for name in self.inputs} | outputs,
            known_steps=survey.steps,
            survey=survey,
            checked=tuple(name for name in outputs if name in survey.checked),
        )

    def _stored_as(self, found: DType) -> DType:
        """References compute in float64 and int64, so only a cast to a narrower integer or a float8 says more."""
        if dtypes.is_float(found) and found.itemsize > 1:
            return self.dtype if dtypes.is_float(self.dtype) else np.dtype(np.float32)
        return self.dtype if found == np.int64 and self.dtype.kind in "iu" else found

    def _layout(self, survey: Survey) -> Layout:
        shapes = {name: self.shapes[name] for name in self.inputs} | survey.shapes
        combined = {survey.groups[name][axis] for name, axis in survey.rows if survey.groups}
        shared: dict[tuple[type, object], Free | Along] = {}

        def dim(name: str, axis: int, size: int) -> Free | Along | int:
            group = survey.groups[name][axis] if survey.groups else (name, axis)
            is_row = (name, axis) in survey.rows or (name in survey.outputs and group in combined)
            kind = Free if group in survey.free else Along if is_row else None
            return shared.setdefault((kind, group), kind(size)) if kind else size

        return {name: tuple(dim(name, *each) for each in enumerate(shape)) for name, shape in shapes.items()}

    def _ties(self, survey: Survey) -> dict[Place, Place]:
        """Without a trace, a size that several inputs have is taken for one size."""
        first: dict[object, Place] = {}
        ties, state = {}, set(survey.calling.state.values() if survey.calling else ())
        for name in self.inputs:
            for axis, size in enumerate(self.shapes[name]):
                common = sum(size in self.shapes[each] for each in self.inputs) > 1
                key = survey.groups[name][axis] if survey.groups else size if common else (name, axis)
                if size != 1 and name not in state:
                    ties[name, axis] = first.setdefault(key, (name, axis))
        return ties

    @cached_property
    def size_variables(self) -> list[Place]:
        leading = [(self.inputs[0], axis) for axis in range(len(self.shapes[self.inputs[0]]))]
        return list(dict.fromkeys([*leading, *self.ties.values()]))

    def resized(self, shapes: Mapping[str, Shape]) -> Case:
        """Sizes at which the reference raises are ruled out."""
        assert self.evaluator is not None and self.survey is not None
        for each in self.op.inputs:
            if each.given and not each.is_index and self.dtypes[each.name].kind in "iu":
                raise SpecError("shapes", f"the given {each.name} may point into a tensor, so no size may change")

        def size(place: Place) -> int:
            name, axis = self.ties.get(place, place)
            return shapes[name][axis] if place in self.ties else self.shapes[name][axis]

        layout: Layout = {
            name: tuple(size((name, axis)) for axis in range(len(self.shapes[name]))) for name in self.inputs
        }
        case = replace(self, layout=layout | dict.fromkeys(self.outputs, ()))
        case._checked()
        try:
            survey = self.evaluator.survey(case, thorough=False)
        except ReferenceFaultError as error:
            if error.fatal:
                raise
            raise SpecError("shapes", str(error)) from None
        if survey.outputs.keys() != self.survey.outputs.keys():
            raise SpecError("shapes", "the reference returns other outputs at these sizes")
        return case.with_outputs(survey.model_copy(update={"rows": self.survey.rows, "steps": self.survey.steps}))
