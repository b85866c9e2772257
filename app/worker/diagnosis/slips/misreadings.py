"""An attr, a place, an input or the op itself, taken for another."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

import ops
from app.worker.diagnosis.honest import Problem
from app.worker.diagnosis.slips.changes import (
    Slip,
    scaled_at,
    uncut_axes,
    with_attr,
    with_input,
)
from ops import SpecError
from ops.case import OpCase
from ops.dtypes import Array
from ops.evaluation import InProcess

_MOST_RELATIVES = 6
_ODD_CELL_FIRST = ((1, 0), (0, 0), (1, 1), (2, 1), (2, 2), (3, 2), (3, 3))


def other_attrs(problem: Problem) -> Iterator[Slip]:
    for name, value in problem.case.attrs.items():
        for other in _alternatives(value, problem.case.op.attrs[name].schema):
            if other != value:
                yield Slip(f"as if {name} were {_shown(other)}, not {_shown(value)}", partial(with_attr, name, other))


def _alternatives(value: object, schema: Mapping[str, object]) -> list[object]:
    match value:
        case bool():
            return [not value]
        case int():
            return [value + 1, value - 1]
        case "SAME":
            return [down + across for down, across in itertools.product(_ODD_CELL_FIRST, repeat=2)]
        case str() if isinstance(words := schema.get("enum"), list):
            return words
        case tuple() if all(isinstance(each, int) for each in value):
            swapped = tuple(value[at ^ 1] for at in range(len(value))) if len(value) % 2 == 0 else value
            steps = itertools.product(range(len(value)), (1, -1))
            return [swapped, *((*value[:at], value[at] + step, *value[at + 1 :]) for at, step in steps)]
    return []


def _shown(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(list(value) if isinstance(value, tuple) else value)


def off_by_one(problem: Problem) -> Iterator[Slip]:
    case = problem.case
    for step, way in ((1, "higher"), (-1, "lower")):
        for axis in range(len(problem.region)) if isinstance(case, OpCase) and case.op.positions else ():
            text = f"a mask or window is off by one, as if each position along axis {axis} were 1 {way}"
            yield Slip(text, partial(_displaced, axis, step))
        for each in case.op.inputs:
            if case.dtypes[each.name].kind == "i":
                limits = each.index_ends(case.shapes, case.attrs) if each.is_index else (None, None)
                yield Slip(f"as if {each.name} were 1 {way}", with_input(each.name, partial(_stepped, step, *limits)))
        for name, axis in uncut_axes(problem):
            text = f"as if {name} were read 1 place {way} along axis {axis}"
            yield Slip(text, with_input(name, partial(_read_beside, axis, step)))


def _displaced(axis: int, step: int, problem: Problem) -> Problem:
    cuts = list(problem.region)
    cuts[axis] = slice(cuts[axis].start + step, cuts[axis].stop + step)
    return problem._replace(region=tuple(cuts))


def _stepped(step: int, low: int | None, high: int | None, tensor: Array) -> Array:
    return np.asarray(np.clip(tensor + step, low, high))


def _read_beside(axis: int, step: int, tensor: Array) -> Array:
    edge = slice(-1, None) if step > 0 else slice(0, 1)
    return scaled_at({axis: edge}, 0, np.roll(tensor, -step, axis))


def other_inputs(problem: Problem) -> Iterator[Slip]:
    for each in problem.case.op.inputs:
        name, tensor = each.name, problem.inputs[each.name]
        if tensor.dtype.kind == "b":
            yield Slip(f"as if {name} were inverted", with_input(name, np.logical_not))
        elif (tensor < 0).any():
            yield Slip(f"as if {name} had lost its sign", with_input(name, np.abs))
        yield Slip(f"as if {name} were 0", with_input(name, np.zeros_like))
        if not each.is_index:
            yield Slip(f"as if {name} were 1", with_input(name, np.ones_like))


def relatives(problem: Problem) -> Iterator[Slip]:
    """Ops with the same tensors and a word of the name in common, such as gelu and gelu_tanh."""
    case = problem.case
    if not isinstance(case, OpCase):
        return
    words = set(case.op.name.split("_"))
    alike = [
        op
        for op in ops.catalogue()
        if op is not case.op
        and words & set(op.name.split("_")) - {"grad", "apply"}
        and tuple(each.name for each in op.inputs) == case.inputs
        and tuple(each.name for each in op.outputs) == case.outputs
    ]
    for op in sorted(alike, key=lambda op: len(words ^ set(op.name.split("_"))))[:_MOST_RELATIVES]:
        yield Slip(f"it computes {op.name}", partial(_as_op, op))


def _as_op(op: ops.Op, problem: Problem) -> Problem:
    case = problem.case
    attrs = {name: case.attrs.get(name, attr.default) for name, attr in op.attrs.items()}
    if any(attr.required and attrs[name] is None for name, attr in op.attrs.items()):
        raise SpecError("attrs", "has no value to go by")
    changed = replace(case, op=op, attrs=attrs, evaluator=InProcess(op), known_steps=case.steps)
    if changed.resized(case.shapes).shapes != case.shapes:
        raise SpecError("op", "changes a shape")
    return problem._replace(case=changed)
