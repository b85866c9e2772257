"""Input tensors, and the values that they may hold. All fields are plain data, so a request can build them too."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ops.dtypes import Array, DType, format_of, integer_range, is_float
from ops.errors import SpecError
from ops.layout import Shape

_C_INT = np.dtype(np.int32)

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
    terms: Limit | None = None
    factors: int = 1
    """Integers are as large as they can be while a sum of `terms` products of `factors` of them never overflows."""
    shifts: str | None = None
    """Shift counts, below the width of this tensor's elements."""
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
        return self._number(self.below or 0, shapes, attrs)

    def _number(self, limit: Limit, shapes: Mapping[str, Shape], attrs: Mapping[str, Any]) -> int:
        try:
            if isinstance(limit, tuple):
                tensor, axis = limit
                return shapes[tensor][attrs[axis] if isinstance(axis, str) else axis]
            return int(attrs[limit] if isinstance(limit, str) else limit)
        except (KeyError, IndexError):
            raise SpecError(self.field, f"expected a number, an attr or a tensor's axis, got {limit}") from None

    def settled(
        self, shapes: Mapping[str, Shape], dtypes: Mapping[str, DType], attrs: Mapping[str, Any], result: DType
    ) -> "Input":
        """With the limits that depend on the case worked out. `result` is the dtype that must not overflow."""
        if self.shifts:
            return replace(self, low=0, high=8 * dtypes[self.shifts].itemsize - 1)
        if self.terms is None or is_float(dtypes[self.name]):
            return self
        computed = dtypes[self.name] if is_float(result) else result
        # C computes narrower integers as int, and only a signed overflow is undefined.
        computed = _C_INT if computed.itemsize < _C_INT.itemsize else computed
        if computed.kind == "u":
            return self
        # A sum along an axis may start from one more value, as a scatter's does.
        terms = self._number(self.terms, shapes, attrs) + isinstance(self.terms, tuple)
        return replace(self, integer_limit=_whole_root(integer_range(computed)[1] // terms, self.factors))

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
            f"integers within ±{self.integer_limit}": self.integer_limit,
            "integers that don't overflow": self.terms,
            f"shift counts below the width of {self.shifts}": self.shifts,
        }
        return ", ".join(text for text, holds in parts.items() if text and holds)


def _whole_root(number: int, degree: int) -> int:
    root = number if degree == 1 else round(number ** (1 / degree))
    return max(root - (root**degree > number), 1)


def reads_as_signed(inputs: Sequence[Input], dtypes: Mapping[str, DType]) -> frozenset[str]:
    """The uint64 inputs that a reference gets as int64, so that they have to stay below 2^63.

    Those are indices, and all of them where other integers are beside them: NumPy computes such a mix in float64.
    """
    unsigned = [each for each in inputs if dtypes[each.name] == np.uint64]
    mixed = unsigned and any(
        each.below is None and dtypes[each.name].kind in "iu" for each in inputs if each not in unsigned
    )
    return frozenset(each.name for each in unsigned if mixed or each.below is not None)


def as_read(tensors: Mapping[str, Array], signed: frozenset[str]) -> Mapping[str, Array]:
    """`signed` is from `reads_as_signed`."""
    return {name: each.view(np.int64) if name in signed else each for name, each in tensors.items()}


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


def without_overflow(*names: str, terms: Limit = 1, factors: int = 1) -> list[Input]:
    """As `limited`, with the widest limit that the dtype and the shape allow."""
    return [Input(name, terms=terms, factors=factors) for name in names]
