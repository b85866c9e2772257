"""What is still known of an element for which no bound could be derived."""

from collections.abc import Mapping

import numpy as np

from ops import Case, Expected
from ops.answers import repeated
from ops.blocks import Region
from ops.bounds import Allowance, Step
from ops.dtypes import Array, DType, format_of, is_float, widened
from ops.errors import ReferenceFaultError
from ops.evaluation import Sample

# Roundings eight times coarser than a kernel's stray into any pole or overflow that a kernel's could reach.
_ROUGH_SAMPLES = [Sample(seed, lost_digits=3) for seed in range(8)] + [Sample(0)]
# Near a pole the samples scatter widely, and a kernel may overflow though none of them did.
_SAFE_SHARE_OF_RANGE = 2.0**-8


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
    if not (unbounded := np.isinf(bound)).any():
        return expected
    largest = format_of(case.dtypes[name]).largest
    doubtful = unbounded & (np.abs(value) <= largest) & ~np.isfinite(widened(got))
    reach = np.where(np.isinf(widened(got)), (largest - np.abs(value)) * _SAFE_SHARE_OF_RANGE, largest)
    for sample in _ROUGH_SAMPLES:
        if not doubtful.any():
            return expected
        try:
            rough = case.simulate(inputs, allowance, region, sample)[name]
        except (IndexError, ReferenceFaultError):  # the roundings led it where the true values never do
            return expected
        doubtful &= (np.abs(rough) <= largest) & (np.abs(rough - value) <= reach)
    return Expected(value, np.where(doubtful, short_of_overflow(value, case.dtypes[name]), bound))


def short_of_overflow(value: Array, dtype: DType) -> Array:
    """The bound that stands for "any finite number"."""
    return np.asarray((format_of(dtype).largest - np.abs(value)) / 2)


def _valid_places(
    case: Case,
    name: str,
    expected: Expected,
    got: Array,
    inputs: Mapping[str, Array],
    allowance: Allowance,
    region: Region,
) -> Expected:
    """A place along a row lies within it, and a sort takes none twice. One that equals the reference's is right."""
    value, bound = expected.value, np.where(got == expected.value, 0.0, expected.bound)
    if not bound.any() or not (choices := case.choices(inputs, allowance, region).get(name)):
        return Expected(value, bound)
    invalid = (got < 0) | (got >= choices.limit)
    if choices.distinct:
        # Moves may have put the sorted axis anywhere. Only it keeps each place apart in every line of the reference.
        apart = [axis for axis, size in enumerate(value.shape) if size > 1 and not repeated(value, axis).any()]
        if apart:
            invalid |= min((repeated(got, axis) for axis in apart), key=np.count_nonzero)
    return Expected(value, np.where(invalid, 0.0, bound))
