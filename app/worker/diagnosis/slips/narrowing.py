"""Inputs that are taken in a narrower format."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from app.worker.diagnosis.honest import Problem
from app.worker.diagnosis.slips.changes import Slip, with_input, with_inputs
from ops.bounds import Step
from ops.dtypes import Array, format_of, is_float


def narrowed(problem: Problem) -> Iterator[Slip]:
    case = problem.case
    numbers = [each.name for each in case.op.inputs if not each.is_index and case.dtypes[each.name].kind != "b"]
    floats = [name for name in numbers if is_float(case.dtypes[name])]
    for narrow in ("float32", "float16", "bfloat16"):
        digits = format_of(narrow).digits
        wider = [name for name in floats if format_of(case.dtypes[name]).digits > digits]
        matrices = [name for name in wider if len(case.shapes[name]) > 1]
        for rounding in (np.rint, _round_half_away, np.trunc) if wider else ():
            cut = partial(to_digits, digits=digits, rounding=rounding)
            verb = "truncated" if rounding is np.trunc else "rounded"
            yield Slip(f"matches inputs {verb} to {narrow}", partial(with_inputs, dict.fromkeys(wider, cut)), narrow)
            if Step.PRODUCT in case.steps and 1 < len(matrices) < len(wider):  # tensor cores leave a bias as it is
                change = partial(with_inputs, dict.fromkeys(matrices, cut))
                yield Slip(f"matches a product's operands {verb} to {narrow}", change, narrow)
        for name in numbers if len(numbers) > 1 else ():
            if name in wider or name not in floats:
                alone = with_input(name, partial(to_digits, digits=digits, rounding=np.rint))
                yield Slip(f"as if {name} were rounded to {narrow}", alone, narrow)


def _round_half_away(values: Array) -> Array:
    return np.asarray(np.trunc(values + np.copysign(0.5, values)))


def to_digits(values: Array, digits: int, rounding: Callable[[Array], Array]) -> Array:
    mantissa, exponent = np.frexp(values)
    return np.asarray(np.ldexp(rounding(np.ldexp(mantissa, digits)), exponent - digits)).astype(values.dtype)
