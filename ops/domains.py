"""Input tensors, and the values that they may hold. All fields are plain data, so a request can build them too."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ops.dtypes import DType, format_of, integer_range, is_float
from ops.errors import SpecError
from ops.layout import Shape

WIDER_IN_64_BITS = 1 << 16
"""A product of two 64-bit integers still fits at this many times a limit that was set for 32 bits."""

Limit = int | str | tuple[str, int | str]
"""A number, an attr's name, or a tensor and one of its axes, which an attr may name too."""


@dataclass(frozen=True)
class Input:
    name: str
    positive: bool = False
    scalar: bool = False
    """A setting such as a learning rate: one element, always of an ordinary size."""
    integer_limit: int | None = None
    """Integers stay within plus and minus this, so that no result overflows."""
    low: float = -math.inf
    high: float = math.inf
    """Both ends are included."""
    nonzero: bool = False
    """For a divisor. It binds integers only, since a float may be divided by zero."""
    finite: bool = False
    """Never NaN or Inf: for an input on which honest algorithms would disagree about them."""
    below: Limit | None = None
    """Indices, from 0 up to this."""
    distinct: bool = False
    """No index occurs twice along the last axis."""
    dtype: str | None = None
    """Where it is not the main dtype."""

    def __post_init__(self) -> None:
        if not self.low < self.high or (self.positive and self.high <= 0):
            raise SpecError(self.field, f"expected a range that holds values, got {self.low} to {self.high}")
        if isinstance(self.below, int) and self.below < 1:
            raise SpecError(self.field, f"expected indices below 1 or more, got {self.below}")

    @property
    def field(self) -> str:
        return f"domains.{self.name}"

    @property
    def has_range(self) -> bool:
        return math.isfinite(self.low) or math.isfinite(self.high)

    def ends(self, dtype: DType) -> tuple[float, float]:
        """The dtype's lowest and highest values inside the range. They cross if it has none there."""
        if not is_float(dtype):
            least, most = integer_range(dtype)
            return float(max(np.ceil(self.low), least)), float(min(np.floor(self.high), most))
        largest = format_of(dtype).largest

        def at_least(end: float) -> float:
            if not abs(end) <= largest:
                return max(end, -largest) if math.isfinite(end) else end
            held = np.array(end).astype(dtype)
            return float(held if float(held) >= end else np.nextafter(held, np.array(largest, dtype)))

        return at_least(self.low), 0 - at_least(-self.high)

    def index_limit(self, shapes: Mapping[str, Shape], attrs: Mapping[str, Any]) -> int:
        try:
            if isinstance(self.below, tuple):
                tensor, axis = self.below
                return shapes[tensor][attrs[axis] if isinstance(axis, str) else axis]
            return int(attrs[self.below] if isinstance(self.below, str) else self.below or 0)
        except (KeyError, IndexError):
            raise SpecError(self.field, f"expected a number, an attr or a tensor's axis, got {self.below}") from None

    @property
    def description(self) -> str:
        limit = "{}.shape[{}]".format(*self.below) if isinstance(self.below, tuple) else self.below
        parts = {
            self.dtype: self.dtype,
            "positive": self.positive,
            f"{self.low:g} to {self.high:g}": self.has_range,
            f"{'distinct ' * self.distinct}indices below {limit}": self.below is not None,
            "finite": self.finite,
            "integers not 0": self.nonzero,
            f"integers within ±{self.integer_limit} (x {WIDER_IN_64_BITS} in 64 bits)": self.integer_limit,
        }
        return ", ".join(text for text, holds in parts.items() if text and holds)


def positive(name: str, **more: Any) -> Input:
    return Input(name, positive=True, **more)


def scalar(name: str, low: float = -math.inf, high: float = math.inf, **more: Any) -> Input:
    return Input(name, scalar=True, low=low, high=high, **more)


def within(name: str, low: float = -math.inf, high: float = math.inf, **more: Any) -> Input:
    return Input(name, low=low, high=high, **more)


def indices(name: str, below: Limit, *, distinct: bool = False) -> Input:
    return Input(name, below=below, distinct=distinct, dtype="int64")


def mask(name: str) -> Input:
    return Input(name, dtype="bool")


def finite(*names: str) -> list[Input]:
    return [Input(name, finite=True) for name in names]


def limited(*names: str, to: int = 1000) -> list[Input]:
    """Inputs whose integers are small enough that the result can't overflow, which C leaves undefined."""
    return [Input(name, integer_limit=to) for name in names]
