"""What is still known of an element for which no bound could be derived."""

from collections.abc import Mapping

import numpy as np

from ops import Case, Expected
from ops.blocks import Region
from ops.bounds import Allowance, Step
from ops.case import repeated
from ops.dtypes import Array, format_of, is_float, widened
from ops.errors import ReferenceFaultError
from ops.evaluation import Sample

# Roundings eight times coarser than a kernel's stray into any pole or overflow that a kernel's could reach.
_ROUGH_SAMPLES = [Sample(seed, lost_digits=3) for seed in range(8)] + [Sample(0)]


def still_known(
    case: Case,
    name: str,
    expected: Expected,
    got: Array,
    inputs: Mapping[str, Array],
    allowance: Allowance,
    region: Region,
) -> Expected:
    """`expected`, with a finite bound wherever `got` is wrong whatever the roundings were."""
    if not is_float(case.dtypes[name]):
        if Step.CHOICE not in case.steps or not (expected.bound > 0).any():
            return expected
        return _valid_places(case, name, expected, widened(got), inputs, allowance, region)
    value, bound = expected
    largest = format_of(case.dtypes[name]).largest
    doubtful = np.isinf(bound) & (np.abs(value) <= largest) & np.isnan(widened(got))
    for sample in _ROUGH_SAMPLES:
        if not doubtful.any():
            return expected
        try:
            doubtful &= np.abs(case.simulate(inputs, allowance, region, sample)[name]) <= largest
        except (IndexError, ReferenceFaultError):  # the roundings led it where the true values never do
            return expected
    return Expected(value, np.where(doubtful, largest, bound))


def _valid_places(
    case: Case,
    name: str,
    expected: Expected,
    got: Array,
    inputs: Mapping[str, Array],
    allowance: Allowance,
    region: Region,
) -> Expected:
    """A place along a row lies within it, and a sort takes none twice."""
    value, bound = expected
    if (got == value).all() or not (choices := case.choices(inputs, allowance, region).get(name)):
        return expected
    invalid = (got < 0) | (got >= choices.limit)
    if choices.distinct:
        # Moves may have put the sorted axis anywhere. Only it keeps each place apart in every line of the reference.
        apart = [axis for axis, size in enumerate(value.shape) if size > 1 and not repeated(value, axis).any()]
        if apart:
            invalid |= min((repeated(got, axis) for axis in apart), key=np.count_nonzero)
    return Expected(value, np.where(invalid, 0.0, bound))
