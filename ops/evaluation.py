"""Running an op's reference in this process, for its values and their bounds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from ops import dtypes
from ops.blocks import Part, Region, size, within
from ops.bounds import Allowance, Arithmetic, Bounded, long_rows, reuse
from ops.bounds.arithmetic import DEFAULT
from ops.bounds.array import Choices
from ops.bounds.long_rows import Long
from ops.bounds.namespace import bounding
from ops.bounds.simulation import Simulation
from ops.bounds.stored import Stored
from ops.declare import Op, Output
from ops.dtypes import Array, DType, Tensor

if TYPE_CHECKING:
    from ops.case import Case

_TIMES_THE_VALUES, _NEARLY_ALL = 4, 0.9
# Values may be small because their terms cancel, and a few of them by chance.
_LEAST_SIZE, _FEW = 2.0**-8, 16
# Without their bounds, values can be held whole in a block so many times as large.
_TIMES_FOR_VALUES_ALONE = 4


class Expected(NamedTuple):
    """An output's true values, and how far from each an honest kernel may be."""

    value: Array
    bound: Array
    """Infinite where nothing can be said."""

    @property
    def says_nothing(self) -> bool:
        """Whether the bounds dwarf the values, as worst cases do after a few layers of a network."""
        finite = np.isfinite(self.value)
        if self.value.dtype.kind != "f" or not self.value[finite].any():
            return False
        bounds, size = self.bound[finite & (self.value != 0)], max(np.abs(self.value[finite]).max(), _LEAST_SIZE)
        return bool((bounds > _TIMES_THE_VALUES * size * (1 + _FEW / bounds.size) ** 2).mean() >= _NEARLY_ALL)


class Sample(NamedTuple):
    """One simulated evaluation."""

    seed: int
    lost_digits: int = 0
    """Makes every rounding that much coarser."""


class Cut(NamedTuple):
    """How a large output is best taken: so many places along an axis at a time."""

    axis: int
    step: int


class Evaluator(Protocol):
    """What runs a case's reference. The inputs are those that lie under `region` of the first output."""

    def expect(
        self, case: "Case", inputs: Mapping[str, Array], allowance: Allowance, region: Region
    ) -> dict[str, Expected]: ...

    def values(self, case: "Case", inputs: Mapping[str, Array], region: Region) -> dict[str, Array]: ...

    def simulate(
        self, case: "Case", inputs: Mapping[str, Array], allowance: Allowance, region: Region, sample: Sample
    ) -> dict[str, Array]: ...

    def choices(
        self, case: "Case", inputs: Mapping[str, Array], allowance: Allowance, region: Region
    ) -> dict[str, Choices]: ...


@dataclass(frozen=True)
class InProcess:
    op: Op

    @np.errstate(all="ignore")
    def expect(
        self, case: "Case", inputs: Mapping[str, Array], allowance: Allowance, region: Region
    ) -> dict[str, Expected]:
        results = self._results(case, inputs, allowance, region)
        return {out.name: _expected(case, out, results[out.name]) for out in case.op.outputs if out.name in results}

    def simulate(
        self, case: "Case", inputs: Mapping[str, Array], allowance: Allowance, region: Region, sample: Sample
    ) -> dict[str, Array]:
        with np.errstate(all="ignore"):
            results = self._results(case, inputs, allowance, region, sample)
            return {name: np.asarray(each.value, np.float64) for name, each in results.items()}

    def choices(
        self, case: "Case", inputs: Mapping[str, Array], allowance: Allowance, region: Region
    ) -> dict[str, Choices]:
        results = self._results(case, inputs, allowance, region)
        return {name: each.choices for name, each in results.items() if each.choices}

    def values(self, case: "Case", inputs: Mapping[str, Array], region: Region) -> dict[str, Array]:
        results: Mapping[str, Tensor]
        if isinstance(region, Part) or self._is_large(inputs, region, _TIMES_FOR_VALUES_ALONE):
            # Only bounded arrays can wait.
            with np.errstate(all="ignore"):
                results = {name: each.value for name, each in self._results(case, inputs, DEFAULT, region).items()}
        else:
            operands = [np.array(dtypes.as_operand(inputs[name])) for name in case.inputs]
            results = dict(zip(case.outputs, self.op.evaluate(operands, case.attrs, region), strict=True))
        return {
            output.name: _in_range(output, case.dtypes[output.name], np.asarray(results[output.name]), rounded=False)
            for output in case.op.outputs
            if output.name in results
        }

    def cuts(self, case: "Case", inputs: Mapping[str, Array], region: Region) -> dict[str, Cut]:
        """For the outputs that are left to be evaluated in pieces."""
        with np.errstate(all="ignore"):
            results = self._run(case, inputs, case.arithmetic(), region, None, None)
        long = {name: each for name, each in results.items() if isinstance(each, Long) and each.is_in_pieces}
        return {name: Cut(each.axis % each.ndim, each.step) for name, each in long.items()}

    def _results(
        self,
        case: "Case",
        inputs: Mapping[str, Array],
        allowance: Allowance,
        region: Region,
        sample: Sample | None = None,
    ) -> dict[str, Bounded]:
        if not isinstance(region, Part):
            return self._all_results(case, inputs, allowance, region, sample)
        block, shared = region.block, {} if region.shared is None else region.shared
        if (key := (allowance, sample)) not in shared:
            shared[key] = self._all_results(case, inputs, allowance, block[case.outputs[0]], sample)
        return {name: shared[key][name].part(within(cut, block[name])) for name, cut in region.wanted.items()}

    def _all_results(
        self, case: "Case", inputs: Mapping[str, Array], allowance: Allowance, region: Region, sample: Sample | None
    ) -> dict[str, Bounded]:
        """Each output is held to its own dtype, so the reference runs once for each arithmetic among them."""
        results: dict[str, Bounded] = {}
        for arithmetic, names in case.arithmetics(allowance).items():
            narrower = {
                name: dtypes.format_of(dtype)
                for name in case.outputs
                if dtypes.is_float(dtype := case.dtypes[name])
                and dtypes.format_of(dtype).digits < arithmetic.step.digits
            }
            calls = reuse.Calls({}) if narrower and len(case.outputs) > 1 else None
            found = self._run(case, inputs, arithmetic, region, sample, calls)
            if calls and (
                reused := {
                    at: form
                    for name, form in narrower.items()
                    if (at := found[name].call) in calls.used and at is not None
                }
            ):
                found = self._run(case, inputs, arithmetic, region, sample, reuse.Calls(reused))
            results |= {name: found[name] for name in names}
        return results

    def _run(
        self,
        case: "Case",
        inputs: Mapping[str, Array],
        arithmetic: Arithmetic,
        region: Region,
        sample: Sample | None,
        calls: reuse.Calls | None,
    ) -> dict[str, Bounded]:
        if sample:
            arithmetic = replace(arithmetic, simulation=Simulation(*sample, arithmetic.accumulator.largest))
        tensors = [inputs[name] for name in case.inputs]
        operands: Sequence[Bounded] = (
            [Stored(each, arithmetic) for each in tensors]
            if self._is_large(inputs, region)
            else long_rows.operands(tensors, arithmetic)
        )
        with bounding(arithmetic), reuse.numbering(calls):
            results = self.op.evaluate(operands, case.attrs, region)
        return dict(zip(case.outputs, map(operands[0].lift, results), strict=True))

    def _is_large(self, inputs: Mapping[str, Array], region: Region, times: int = 1) -> bool:
        """Whether this block is one to evaluate in parts."""
        most = times * long_rows.LONGEST_WHOLE
        return self.op.in_parts and max(size(region), *(each.size for each in inputs.values())) > most


def _expected(case: "Case", output: Output, result: Bounded) -> Expected:
    whole = None
    for index, piece in result.pieces():
        part = as_stored(case, output, piece)
        if piece.shape == result.shape:
            return part
        whole = whole or Expected(np.empty(result.shape, part.value.dtype), np.empty(result.shape))
        whole.value[index], whole.bound[index] = part
    assert whole is not None
    return whole


def as_stored(case: "Case", output: Output, result: Bounded) -> Expected:
    dtype = case.dtypes[output.name]
    result = _saturated(result, dtype) if output.saturates else result
    if result.is_float != dtypes.is_float(dtype):
        result = result.astype(np.float64 if dtypes.is_float(dtype) else dtype)
    bound = result.stored_error(dtype, [case.dtypes[name] for name in case.inputs])
    return Expected(_in_range(output, dtype, result.value), bound)


def _in_range(output: Output, dtype: DType, values: Array, *, rounded: bool = True) -> Array:
    if dtypes.is_float(dtype):
        values = np.asarray(_saturated(values, dtype)) if output.saturates and not rounded else values
        return values.astype(np.float64, copy=False)
    if output.saturates:
        values = np.asarray(np.clip(values, *dtypes.integer_range(dtype)))
    with np.errstate(invalid="ignore"):
        return dtypes.widened(values.astype(dtype))


def _saturated(values: Tensor, dtype: DType) -> Tensor:
    """Clamped and rounded to a float8. Other dtypes are left alone."""
    if dtypes.name_of(dtype) not in dtypes.FLOAT8:
        return values
    largest = dtypes.format_of(dtype).largest
    return np.clip(values, -largest, largest).astype(dtype)
