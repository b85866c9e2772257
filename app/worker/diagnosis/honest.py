"""How far an honest kernel typically lies from each true value. In 16 bits that is far less than the bound."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ops import Case, Expected
from ops.blocks import Region
from ops.bounds import Allowance, Step
from ops.dtypes import Array, DType, format_of, is_float
from ops.errors import ReferenceFaultError
from ops.evaluation import Sample
from ops.judging import Criterion
from ops.judging.residuals import typical_size

BOTH_FORMS = tuple(map(Sample, (1, 2, 3, 4)))
WITHOUT_LEAN = tuple(map(Sample, (2, 4, 6, 8)))
_TIMES_FLOAT32 = 2.5
_FARTHEST = 1e6


class Problem(NamedTuple):
    """What the reference is run on: one block of a case, and the output that is looked at."""

    case: Case
    inputs: Mapping[str, Array]
    region: Region
    output: str

    def values(self) -> Array:
        return self.case.reference(self.inputs, self.region)[self.output]

    def expected(self, criterion: Criterion) -> Expected:
        return criterion.expect_block(self.case, self.inputs, self.region)[self.output]


def rough_deviation(expected: Expected) -> Array:
    return np.asarray(expected.bound / 2)


def deviation(
    problem: Problem, criterion: Criterion, expected: Expected, samples: Sequence[Sample] = BOTH_FORMS
) -> Array:
    """Each element's root mean square error, with 16-bit steps only as far as they are harmless."""
    case, name, allowance = problem.case, problem.output, criterion.allowance
    if criterion.tolerance or criterion.transforms or Step.ROUNDING not in case.steps:
        return rough_deviation(expected)
    if not is_float(case.dtypes[name]):
        return rough_deviation(expected)
    strict = allowance._replace(strict=True)
    try:
        found = _simulated(problem, allowance, expected, samples)
        if case.arithmetic(strict, name) != case.arithmetic(allowance, name):
            found = np.minimum(found, _TIMES_FLOAT32 * _simulated(problem, strict, expected, samples))
    except (IndexError, ReferenceFaultError):  # the roundings led it where the true values never do
        return rough_deviation(expected)
    return np.asarray(np.minimum(found, expected.bound))


def _simulated(problem: Problem, allowance: Allowance, expected: Expected, samples: Sequence[Sample]) -> Array:
    case, name, (value, bound) = problem.case, problem.output, expected
    errors = (case.simulate(problem.inputs, allowance, problem.region, each)[name] - value for each in samples)
    sampled = np.sqrt(sum(map(np.square, errors), np.zeros(value.shape)) / len(samples))
    # A few samples say little about one element, so none is taken for quieter than those like it.
    sizes = np.abs(value) + typical_size(value.ravel(), format_of(case.dtypes[name]))
    usual = np.fmin(_in_proportion(sampled, sizes), _in_proportion(sampled, bound))
    found = np.hypot(np.maximum(sampled, usual), storing(value, case.dtypes[name]))
    return np.where(np.isnan(found), np.inf, found)


def _in_proportion(sampled: Array, scale: Array) -> Array:
    usable = np.isfinite(sampled) & np.isfinite(scale) & (scale > 0)
    return np.asarray(scale * (np.median(sampled[usable] / scale[usable]) if usable.any() else np.nan))


def storing(values: Array, dtype: DType) -> Array:
    """The deviation that rounding to the dtype adds."""
    if not is_float(dtype):
        return np.zeros(values.shape)
    form = format_of(dtype)
    return np.asarray((np.nan_to_num(np.abs(values), posinf=0) * form.roundoff + form.underflow) / 2)


def deviations_off(got: Array, value: Array, deviation: Array, dtype: DType) -> Array:
    """Each error's size, in deviations. It is finite, and 0 where both are NaN or overflow."""
    largest = format_of(dtype).largest if is_float(dtype) else np.inf
    off = np.abs(np.asarray(got - value, np.float64)) / deviation
    alike = (got == value) | np.isinf(deviation) | ~np.isfinite(got) & ~(np.abs(value) <= largest)
    return np.where(alike, 0.0, np.fmin(off, _FARTHEST))
