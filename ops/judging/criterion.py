"""The rule that decides whether an element is right."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ops import Case, Expected, parts
from ops.blocks import Block, Region, cut_to, part
from ops.bounds import Allowance, Arithmetic, Step
from ops.bounds.arithmetic import DEFAULT
from ops.dtypes import Array, DType, format_of, is_float, name_of, widened
from ops.judging import unbounded
from ops.memo import Memo, afresh
from ops.trials.repetition import Repetition

# Winograd's F(4, 3) errs about this many times more than a direct sum does at its worst element.
TRANSFORM_GROWTH = 8
# With that growth, over twice what it errs by on inputs that are all at their largest, in roundings of their sum.
_TRANSFORM_ROUNDINGS = 16


class Tolerance(NamedTuple):
    """The allclose rule: |got - expected| <= atol + rtol |expected|."""

    rtol: float
    atol: float


@dataclass(frozen=True, eq=False)
class TrialInputs:
    tensors: Mapping[str, Array]
    uploaded_outputs: Mapping[str, Array] = field(default_factory=dict)
    """Under a tolerance, these stand in for the reference."""
    memo: Memo = afresh
    """For what the reference makes of these inputs."""
    repetition: Repetition | None = None
    sample: Sequence[Block] | None = None
    """The blocks that are worth judging, if not all."""


@dataclass(frozen=True)
class Criterion:
    allowance: Allowance
    arithmetic: Arithmetic
    """The finest among the outputs'."""
    tolerance: Tolerance | None
    exact_specials: bool
    """NaN must be NaN and Inf must be Inf. Otherwise either will do, since honest algorithms differ: Kahan summation
    turns Inf into NaN."""
    transforms: bool
    """The kernel works in another basis, as FFT and Winograd convolutions do, so each element shares in all errors."""

    @classmethod
    def of(
        cls, case: Case, allowance: Allowance = DEFAULT, tolerance: Tolerance | None = None, *, transforms: bool = False
    ) -> "Criterion":
        exact_specials = tolerance is not None or Step.ROUNDING not in case.steps
        return cls(allowance, case.arithmetic(allowance), tolerance, exact_specials, transforms)

    def expect(self, case: Case, inputs: TrialInputs, block: Block) -> dict[str, Expected]:
        """Over one block of the whole inputs, for the outputs that are compared."""
        expected = self._expect_all(case, inputs, block) if case.compared else {}
        return {name: each for name, each in expected.items() if name not in case.checked}

    def _expect_all(self, case: Case, inputs: TrialInputs, block: Block) -> dict[str, Expected]:
        if self.tolerance and inputs.uploaded_outputs:
            names = [name for name in inputs.uploaded_outputs if name in parts.given(case, block)]
            uploaded = {name: widened(part(inputs.uploaded_outputs[name], block[name])) for name in names}
            return _within(self.tolerance, uploaded)
        return inputs.memo(
            (self.allowance, self.tolerance, self.transforms, block),
            lambda: self.expect_block(case, cut_to(inputs.tensors, block), block[case.outputs[0]]),
        )

    def expect_block(self, case: Case, inputs: Mapping[str, Array], region: Region) -> dict[str, Expected]:
        """For inputs that are already cut to the block under `region` of the first output."""
        if self.tolerance:
            return _within(self.tolerance, case.reference(inputs, region))
        if Step.DEEP in case.steps:  # the values alone take a fraction of the time
            values = case.reference(inputs, region)
            return {name: Expected(value, np.full(value.shape, np.inf)) for name, value in values.items()}
        expected = case.expect(inputs, self.allowance, region)
        if not self.transforms:
            return expected
        if not all(np.isfinite(widened(each)).all() for each in inputs.values()):  # a NaN or an infinity spreads to all
            return {name: _shared(each, np.inf) for name, each in expected.items()}
        # A transform also multiplies elements that meet in no output, and it rounds even sums of small integers.
        extremes = case.reference({name: _at_its_largest(each) for name, each in inputs.items()}, region)
        shared = {}
        for name, (value, bound) in expected.items():
            arithmetic = case.arithmetic(self.allowance, name)
            direct = (bound + arithmetic.step.roundoff * np.abs(value)).max(initial=0)
            extreme = np.abs(extremes[name]).max(initial=0, where=np.isfinite(extremes[name]))
            largest = np.maximum(direct, _TRANSFORM_ROUNDINGS * arithmetic.accumulator.roundoff * extreme)
            shared[name] = _shared(expected[name], np.inf if extreme > arithmetic.accumulator.largest else largest)
        return shared

    def given(
        self, case: Case, name: str, expected: Expected, outputs: Mapping[str, Array], inputs: TrialInputs, block: Block
    ) -> Expected:
        """What is expected of one block of an output, once that block's `outputs` show which ways the kernel took."""
        tensors, got = cut_to(inputs.tensors, block), outputs[name]
        if case.has_many_answers(name):
            expected = case.nearest_answer(name, expected, outputs, tensors, self.allowance)
            expected = _within(self.tolerance, {name: expected.value})[name] if self.tolerance else expected
        if self.tolerance or self.transforms:
            return expected
        return unbounded.still_known(case, name, expected, got, tensors, self.allowance, block[case.outputs[0]])

    def wrong(self, got: Array, expected: Expected, dtype: DType) -> Array:
        got, (value, bound) = widened(got), expected
        with np.errstate(all="ignore"):
            right = (distance(got, value) <= bound) | np.isinf(bound)
            if not is_float(dtype):
                return np.asarray(~right)
            largest = min(format_of(dtype).largest, self.arithmetic.accumulator.largest)
            right |= np.isinf(got) & (np.sign(got) * value + bound > largest)
            right |= np.isnan(got) & np.isnan(value)
            if name_of(dtype) == "float8_e4m3fn":
                # It has no infinity, and overflows to NaN.
                right |= np.isnan(got) & (np.abs(value) + bound > largest)
            if not self.exact_specials:
                right |= ~np.isfinite(got) & np.isnan(value) | np.isnan(got) & (np.abs(value) - bound > largest)
        return np.asarray(~right)


def _at_its_largest(tensor: Array) -> Array:
    if not is_float(tensor.dtype):
        return tensor
    return np.full(tensor.shape, np.abs(widened(tensor)).max(initial=0), tensor.dtype)


def _shared(expected: Expected, largest: float) -> Expected:
    """Every element gets the largest error of any."""
    if expected.value.dtype.kind != "f":
        return expected
    bound = TRANSFORM_GROWTH * largest if largest < np.inf else np.inf
    return Expected(expected.value, np.full(expected.value.shape, bound))


def _within(tolerance: Tolerance, values: Mapping[str, Array]) -> dict[str, Expected]:
    with np.errstate(all="ignore"):
        return {
            name: Expected(value, np.where(np.isfinite(value), tolerance.atol + tolerance.rtol * np.fabs(value), 0.0))
            for name, value in values.items()
        }


def distance(got: Array, value: Array) -> Array:
    """Integers are subtracted as integers, since float64 can't tell large neighbours apart."""
    with np.errstate(all="ignore"):
        return np.asarray(np.abs(np.asarray(got - value, np.float64)))


def bound_shares(got: Array, expected: Expected) -> Array:
    """Each error as a share of its bound. Infinite for a wrong NaN, and for any error where none is allowed."""
    with np.errstate(all="ignore"):
        shares = distance(widened(got), expected.value) / expected.bound
    return np.where(np.isnan(shares), np.inf, shares)
