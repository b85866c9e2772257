"""How an ATen op finds its rule: by its name, for all its overloads. In-place and out= forms need none of their own."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ops.bounds import Bounded
from ops.dtypes import Array, Tensor

Rule = TypeVar("Rule", bound=Callable[..., Any])

RULES: dict[str, Callable[..., Any]] = {}
REWRITES: dict[str, Callable[..., Any]] = {}
EXACT: set[str] = set()
"""The ops that round nothing."""


def rule(*names: str, exact: bool = False) -> Callable[[Rule], Rule]:
    """A rule takes the op's arguments, with arrays for tensors, and gives `NotImplemented` for a form that it lacks.

    Its results are then broadcast and converted to what PyTorch gives. One that is seldom used may be a function.
    """

    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        EXACT.update(names if exact else ())
        return function

    return register


def rewrite(*names: str) -> Callable[[Rule], Rule]:
    """For an op that is written in other PyTorch ops."""

    def register(function: Rule) -> Rule:
        REWRITES.update(dict.fromkeys(names, function))
        return function

    return register


def values_of(x: Tensor) -> Array:
    """Without their bounds."""
    return x.value if isinstance(x, Bounded) else np.asarray(x)


def unknown_where(x: Tensor, mask: Array) -> Tensor:
    return x.unknown_where(mask) if isinstance(x, Bounded) else x


def is_special(x: Tensor, axes: Any = ()) -> Array:
    """Whether it holds NaN or Inf along the axes, which are kept."""
    return np.asarray(~np.isfinite(values_of(x)).all(axes, keepdims=True))
