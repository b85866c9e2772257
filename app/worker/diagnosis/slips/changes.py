"""What a slip is, and the changes to a problem that slips are made of."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from app.worker.diagnosis.honest import Problem
from ops import SpecError
from ops.case import OpCase
from ops.dtypes import Array
from ops.layout import Along, Free

Change = Callable[[Problem], Problem]
Place = tuple[str, int]
"""An input and one of its axes."""
Omitted = tuple[int, slice] | None
"""An axis of the output, and the part of it that a changed reference has no values for, or none that count."""


class Slip(NamedTuple):
    text: str
    change: Change
    rounds_to: str | None = None
    """Set if it is no mistake in the formula, but a narrower format."""
    omits: Omitted = None


def filled(values: Array, omits: Omitted, otherwise: Array) -> Array:
    """A slip's values in the output's shape, with `otherwise` in the part that it omits."""
    if omits is None:
        return values
    (axis, cut), whole = omits, otherwise.copy()
    kept = np.delete(np.arange(whole.shape[axis]), cut)
    whole.swapaxes(0, axis)[kept] = values.swapaxes(0, axis)[kept if values.shape == whole.shape else ...]
    return whole


def with_attr(name: str, value: object, problem: Problem) -> Problem:
    case = problem.case
    attrs = {**case.attrs, name: case.op.attrs[name].parse(value)}
    changed = replace(case, attrs=attrs, known_steps=case.steps)
    if isinstance(changed, OpCase) and changed.resized(case.shapes).shapes != case.shapes:
        raise SpecError(f"attrs.{name}", "changes a shape")
    return problem._replace(case=changed)


def with_inputs(changes: Mapping[str, Callable[[Array], Array]], problem: Problem) -> Problem:
    changed = {name: np.asarray(change(problem.inputs[name])) for name, change in changes.items()}
    return problem._replace(inputs={**problem.inputs, **changed})


def with_input(name: str, change: Callable[[Array], Array]) -> Change:
    return partial(with_inputs, {name: change})


def uncut_axes(problem: Problem) -> list[Place]:
    """Of the inputs that hold no indices. Those that the op runs along come first."""
    layout = problem.case.layout
    places = [
        (each.name, axis)
        for each in problem.case.op.inputs
        for axis, dim in enumerate(layout[each.name])
        if not each.is_index and not isinstance(dim, Free) and problem.inputs[each.name].shape[axis] > 1
    ]
    return sorted(places, key=lambda place: not isinstance(layout[place[0]][place[1]], Along))


def scaled_at(cuts: Mapping[int, slice], factor: int, tensor: Array) -> Array:
    changed, index = tensor.copy(), tuple(cuts.get(axis, slice(None)) for axis in range(tensor.ndim))
    changed[index] = changed[index] * factor
    return changed
