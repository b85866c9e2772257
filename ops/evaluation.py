"""Running an op's reference in this process, for its values and their bounds."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from ops import dtypes
from ops.blocks import Region
from ops.bounds import Allowance, Arithmetic, Bounded, long_rows, reuse
from ops.bounds.array import Choices
from ops.bounds.namespace import bounding
from ops.bounds.simulation import Simulation
from ops.declare import Op, Output
from ops.dtypes import Array, DType, Tensor

if TYPE_CHECKING:
    from ops.case import Case

_TIMES_THE_VALUES, _NEARLY_ALL = 4, 0.9
# Values may be small because their terms cancel, and a few of them by chance.
_LEAST_SIZE, _FEW = 2.0**-8, 16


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

    def expect(
        self, case: "Case", inputs: Mapping[str, Array], allowance: Allowance, region: Region
    ) -> dict[str, Expected]:
        with np.errstate(all="ignore"):
            results = self._results(case, inputs, allowance, region)
            return {output.name: _expected(case, output, results[output.name]) for output in case.op.outputs}

    def simulate(
        self, case: "Case", inputs: Mapping[str, Array], allowance: Allowance, region: Region, sample: Sample
    ) -> dict[str, Array]:
        with np.errstate(all="ignore"):
            results = self._results(case, inputs, allowance, region, sample)
            return {name: np.asarray(results[name].value, np.float64) for name in case.outputs}

    def choices(
        self, case: "Case", inputs: Mapping[str, Array], allowance: Allowance, region: Region
    ) -> dict[str, Choices]:
        results = self._results(case, inputs, allowance, region)
        return {name: each.choices for name, each in results.items() if each.choices}

    def _results(
        self,
        case: "Case",
        inputs: Mapping[str, Array],
        allowance: Allowance,
        region: Region,
        sample: Sample | None = None,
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
        # Steps that wait for a long row are taken many times, so they can't be counted.
        operands = (
            [Bounded.of_input(each, arithmetic) for each in tensors]
            if calls
            else long_rows.operands(tensors, arithmetic)
        )
        with bounding(arithmetic), reuse.numbering(calls):
            results = self.op.evaluate(operands, case.attrs, region)
        return dict(zip(case.outputs, map(operands[0].lift, results), strict=True))

    def values(self, case: "Case", inputs: Mapping[str, Array], region: Region) -> dict[str, Array]:
        operands = [np.array(dtypes.as_operand(inputs[name])) for name in case.inputs]
        results = self.op.evaluate(operands, case.attrs, region)
        return {
            output.name: _in_range(output, case.dtypes[output.name], np.asarray(result), rounded=False)
            for output, result in zip(case.op.outputs, results, strict=True)
        }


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
