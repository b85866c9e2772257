"""No gradient is defined at NaN or Inf. There one honest kernel may select where another multiplies by 0."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import torch

from ops.bounds import Bounded
from ops.own.aten.rules import EXACT
from ops.own.aten.rules.table import unknown_where


def beside_special_values(op: Any, operands: Sequence[Bounded], results: Any) -> Any:
    """The results of a step of the backward pass, with nothing known of those that such an operand may reach."""
    pointwise = torch.Tag.pointwise in op.tags
    if op._opname in EXACT and not pointwise:
        return results
    # In a softmax and its logarithm, -Inf is an ordinary mask.
    masks = "softmax" in op._opname or "nll_loss" in op._opname
    special = [~(each.value < np.inf if masks else np.isfinite(each.value)) for each in operands if each.is_float]
    if not any(each.any() for each in special):
        return results
    reached = np.asarray(reduce(np.logical_or, special) if pointwise else True)

    def spoiled(result: Any) -> Any:
        if isinstance(result, tuple):
            return tuple(map(spoiled, result))
        return (lambda: spoiled(result())) if callable(result) else unknown_where(result, reached)

    return spoiled(results)
