"""The methods that make a bounded array look like NumPy's own, and those that it refuses."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ops.bounds.rules import UnboundedCallError
from ops.dtypes import Array

if TYPE_CHECKING:
    from ops.bounds.array import Bounded

Move = Callable[[Array], Array]

# Methods that take what the NumPy function of the same name takes.
_AS_FUNCTIONS = (
    *("all", "any", "argmax", "argmin", "argsort", "clip", "cumprod", "cumsum", "diagonal", "dot", "max", "mean"),
    *("min", "prod", "ravel", "repeat", "round", "squeeze", "std", "sum", "swapaxes", "take", "trace", "var"),
)


class ArrayMethods(NDArrayOperatorsMixin):
    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    @abstractmethod
    def moved(self, move: Move) -> "Bounded": ...

    @abstractmethod
    def __getitem__(self, index: Any) -> "Bounded": ...

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> "Bounded":
        return self.moved(np.transpose)

    @property
    def mT(self) -> "Bounded":
        return self.moved(np.matrix_transpose)

    def copy(self, order: str = "C") -> "Bounded":
        return self.moved(np.array)

    def reshape(self, *shape: Any, **options: Any) -> "Bounded":
        return self.moved(lambda array: array.reshape(*shape, **options))

    def transpose(self, *axes: Any) -> "Bounded":
        return self.moved(lambda array: array.transpose(*axes))

    def flatten(self) -> "Bounded":
        return self.moved(lambda array: array.flatten())

    def __getattr__(self, name: str) -> Any:
        if name in _AS_FUNCTIONS:
            return partial(getattr(np, name), self)
        if not name.startswith("_") and hasattr(np.ndarray, name):
            raise UnboundedCallError(f"no error bound is known for .{name}")
        raise AttributeError(f"an array has no attribute {name!r}")

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator["Bounded"]:
        return (self[row] for row in range(len(self)))

    def __array__(self, *args: Any, **kwargs: Any) -> Array:
        raise UnboundedCallError(
            "converting to a plain array (np.asarray, or storing in one) would drop the error bound"
        )

    def __float__(self) -> float:
        raise UnboundedCallError("float() and the math module would drop the error bound; use NumPy's functions")
