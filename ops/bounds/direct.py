"""For a reference that works some values out by itself, such as those of packed bytes, and then states their error.

Each also takes a plain array, since references run on both.
"""

import numpy as np

from ops.bounds.array import Bounded
from ops.dtypes import Array, Tensor, as_operand


def true_values(tensor: Tensor) -> Array:
    """Without their bounds."""
    return tensor.value if isinstance(tensor, Bounded) else as_operand(np.asarray(tensor))


def is_exact(tensor: Tensor) -> bool:
    return not isinstance(tensor, Bounded) or tensor.is_exact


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


def at_worst(tensor: Tensor, roundings: Array | float = 0, *, underflows: float = 0) -> Tensor:
    """With a bound that is wider by so many roundings of 1, and underflows, of a product's operands.

    It is for errors that only unusual inputs bring out, so the noise test does not expect them.
    """
    if not isinstance(tensor, Bounded) or tensor.arithmetic.simulation:
        return tensor
    form = tensor.arithmetic.factor or tensor.arithmetic.step
    return tensor.off_by(roundings * form.roundoff + underflows * form.underflow)


def unspecified(tensor: Tensor, where: Array | bool) -> Tensor:
    """Any finite number is right there."""
    return at_worst(tensor, np.where(where, np.inf, 0)) if np.any(where) else tensor
