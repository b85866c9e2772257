"""For a reference that works some values out by itself, such as those of packed bytes, and then states their error.

Each also takes a plain array, since references run on both.
"""

import numpy as np

from ops.bounds.array import Bounded
from ops.dtypes import Array, Tensor, as_operand


def true_values(tensor: Tensor) -> Array:
    """Without their bounds."""
    return tensor.value if isinstance(tensor, Bounded) else as_operand(np.asarray(tensor))


def known(values: Array, beside: Tensor, *, roundings: Array | float | None = None) -> Tensor:
    """Values that a kernel has exactly, or else as `drifting` by `roundings`."""
    if not isinstance(beside, Bounded):
        return values
    tensor = Bounded(values, None, beside.arithmetic)
    return tensor if roundings is None else drifting(tensor, roundings)


def drifting(tensor: Tensor, roundings: Array | float) -> Tensor:
    """With the further error of so many roundings of 1 in the request's precision, however narrow the tensors are."""
    if not isinstance(tensor, Bounded):
        return tensor
    return tensor.off_by(roundings * tensor.arithmetic.accumulator.roundoff)


def unspecified(tensor: Tensor, where: Array | bool) -> Tensor:
    """Any finite number is right there."""
    if not isinstance(tensor, Bounded) or tensor.arithmetic.simulation or not np.any(where):
        return tensor
    return Bounded(tensor.value, np.where(where, np.inf, tensor.margin), tensor.arithmetic)
