"""Inputs that stay in their own dtype while they are only moved. Arithmetic widens just the piece that it takes."""

import math
from typing import Any

import numpy as np

from ops.bounds import long_rows
from ops.bounds.arithmetic import Arithmetic
from ops.bounds.array import Bounded
from ops.bounds.array_methods import Move
from ops.bounds.conversion import loads_exactly
from ops.bounds.long_rows import Long
from ops.bounds.ordering import stable_order
from ops.dtypes import Array, is_float
from ops.layout import Shape


class Stored(Long):
    """Unlike in NumPy, assigning to a slice of it leaves it as it was. So it suits only ops that say `in_parts`."""

    def __init__(self, tensor: Array, arithmetic: Arithmetic) -> None:
        self._tensor, self.arithmetic = tensor, arithmetic
        super().__init__(
            lambda index, _: Bounded.of_input(tensor[index], arithmetic), tensor.shape, _axis(tensor.shape)
        )

    def _first(self) -> Bounded:
        return Bounded.of_input(np.empty(0, self._tensor.dtype), self.arithmetic)

    def moved(self, move: Move) -> Bounded:
        return super().moved(move) if self._writable else Stored(np.asarray(move(self._tensor)), self.arithmetic)

    @property
    def _is_as_stored(self) -> bool:
        """Whether each element is exactly the tensor's. Choosing among them then only moves them."""
        dtype = self._tensor.dtype
        return not self._writable and (not is_float(dtype) or loads_exactly(dtype, self.arithmetic.accumulator))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, out: Any = None, **options: Any) -> Any:
        if method == "accumulate" and ufunc in (np.maximum, np.minimum) and out is None and self._is_as_stored:
            return self.moved(lambda tensor: ufunc.accumulate(tensor, **options))
        return super().__array_ufunc__(ufunc, method, *operands, out=out, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is np.pad and len(args) == 2 and kwargs.keys() <= {"constant_values"} and not self._writable:
            return self._padded(args[1], kwargs.get("constant_values", 0))
        if function is np.argsort and len(args) == 2 and kwargs == {"stable": True} and self._is_as_stored:
            return Stored(stable_order(self._tensor, args[1]), self.arithmetic)
        if function is np.concatenate and all(map(self._is_like, args[0])):
            return Stored(function([each._tensor for each in args[0]], *args[1:], **kwargs), self.arithmetic)
        return super().__array_function__(function, types, args, kwargs)

    def _is_like(self, other: Any) -> bool:
        return isinstance(other, Stored) and not other._writable and other._tensor.dtype == self._tensor.dtype

    def _padded(self, widths: Any, fill: float) -> Any:
        padded = self.moved(lambda tensor: np.pad(tensor, widths))
        if fill == 0 and not np.signbit(fill):
            return padded
        return np.where(Stored(np.pad(np.ones(self.shape, bool), widths), self.arithmetic), padded, fill)


def _axis(shape: Shape) -> int:
    """The outermost that gives pieces small enough, since those lie together in memory. Else the longest."""
    size, axes = math.prod(shape), range(-len(shape), 0)
    fitting = (axis for axis in axes if shape[axis] > 1 and size <= shape[axis] * long_rows.PIECE)
    return next(fitting, max(axes, key=shape.__getitem__, default=-1))
