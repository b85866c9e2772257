"""Mistakes with a number in them, such as a wrong epsilon or scale."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from app.worker.diagnosis import factors
from app.worker.diagnosis.honest import Problem
from app.worker.diagnosis.slips.changes import Change, with_attr, with_inputs
from ops.dtypes import is_float


class Family(NamedTuple):
    """Slips that differ in one number, which is fitted."""

    change: Callable[[float, Problem], Problem]
    text: Callable[[str], str]
    right: float
    starts: Sequence[float]
    named: Mapping[str, float]
    """Values that are worth recognising."""


def families(problem: Problem, reproduces: Callable[[Change], bool]) -> Iterator[Family]:
    """`reproduces` tells whether a change leaves the reference's result as it is."""
    case = problem.case
    for name, value in case.attrs.items():
        if value is None:  # a default that follows from a size, as attention's scale does
            usual = (1 / math.sqrt(size) for size in dict.fromkeys(case.shapes[case.inputs[0]][::-1]) if size)
            value = next((each for each in usual if reproduces(partial(with_attr, name, each))), None)
        if isinstance(value, float) and math.isfinite(value):
            starts = [value * each for each in (1.01, 0, 0.01, 0.1, 10, 100)] if value else [0.01]
            yield Family(partial(with_attr, name), partial(_attr_text, name, value), value, starts, {})
    floats = [name for name in case.inputs if is_float(case.dtypes[name])]
    for name in floats:
        text = partial("as if {} were scaled by {}".format, name)
        yield Family(partial(_combined, np.multiply, name), text, 1.0, [1.01], factors.named(case))
    for name in floats:
        text = partial("as if {1} were added to {0}".format, name)
        yield Family(partial(_combined, np.add, name), text, 0.0, [1e-4], {})


def _attr_text(name: str, right: float, value: str) -> str:
    hint = " (is it lost, or added at another step?)" if "eps" in name and float(value) < right / 50 else ""
    return f"as if {name} were {value}, not {right:.6g}{hint}"


def _combined(ufunc: np.ufunc, name: str, number: float, problem: Problem) -> Problem:
    return with_inputs({name: lambda tensor: ufunc(tensor, number)}, problem)
