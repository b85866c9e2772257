"""Outputs with many right answers. Their op looks at what a kernel gave, and says which answer to compare it with."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ops.dtypes import Array, Tensor


class Answer(NamedTuple):
    """One block of one launch."""

    inputs: Mapping[str, Tensor]
    """Bounded, so that the op can tell which choices a rounding may change."""
    outputs: Mapping[str, Array]
    """The kernel's, in float64 or int64."""
    usual: Array
    """What the reference gives for the output in question."""
    attrs: Mapping[str, Any]


Nearest = Callable[[Answer], Tensor]
"""Gives a right answer, whatever the kernel gave. If the kernel's is right, it is that one.

A plain array takes the bounds of the usual answer.
"""


def repeated(places: Array, axis: int) -> Array:
    """Marks each element that has an equal along the axis."""
    order, found = np.argsort(places, axis), np.zeros(places.shape, bool)
    twice = np.diff(np.take_along_axis(places, order, axis), axis=axis) == 0
    for end in (0, -1):
        np.put_along_axis(marks := np.zeros(places.shape, bool), np.delete(order, end, axis), twice, axis)
        found |= marks
    return found


def valid_places(places: Array, length: int, axis: int) -> tuple[Array, Array]:
    """Which lie in a row of this length and occur once. Also the places, with 0 for those outside the row."""
    inside = (places >= 0) & (places < length)
    return inside & ~repeated(places, axis), np.where(inside, places, 0)
