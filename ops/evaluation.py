"""Running an op's reference in this process, for its values and their bounds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from ops import dtypes
from ops.blocks import Region
from ops.bounds import Arithmetic, Bounded, long_rows
from ops.bounds.namespace import bounding
from ops.declare import Op, Output
from ops.dtypes import Array, DType, Tensor

if TYPE_CHECKING:
    from ops.case import Case


class Expected(NamedTuple):
    """An output's true values, and how far from each an honest kernel may be."""

    value: Array
    bound: Array
    """Infinite where nothing can be said."""


class Evaluator(Protocol):
    """What runs a case's reference. The inputs are those that lie under `region` of the first output."""

    def expect(
        self, case: "Case", inputs: Mapping[str, Array], arithmetic: Arithmetic, region: Region
    ) -> dict[str, Expected]: ...

    def values(self, case: "Case", inputs: Mapping[str, Array], region: Region) -> dict[str, Array]: ...


@dataclass(frozen=True)
class InProcess:
    op: Op

    def expect(
        self, case: "Case", inputs: Mapping[str, Array], arithmetic: Arithmetic, region: Region
    ) -> dict[str, Expected]:
        operands = long_rows.operands([inputs[name] for name in case.inputs], arithmetic)
        with bounding(arithmetic):
            results = self.op.evaluate(operands, case.attrs, region)
        with np.errstate(all="ignore"):
            pairs = zip(case.op.outputs, results, strict=True)
            return {output.name: _expected(case, output, operands[0].lift(result)) for output, result in pairs}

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
        part = _stored(case, output, piece)
        if piece.shape == result.shape:
            return part
        whole = whole or Expected(np.empty(result.shape, part.value.dtype), np.empty(result.shape))
        whole.value[index], whole.bound[index] = part
    assert whole is not None
    return whole


def _stored(case: "Case", output: Output, result: Bounded) -> Expected:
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
