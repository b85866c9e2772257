"""Input tensors, and the values that they may hold. All but a `Structure` is plain data, which a request can give."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ops.dtypes import Array, DType, format_of, integer_range, is_float
from ops.errors import SpecError
from ops.layout import Shape

_C_INT = np.dtype(np.int32)

Axis = tuple[str, int | str]
"""A tensor and one of its axes, which an attr may name."""
Limit = int | str | Axis | tuple[Axis, ...]
"""A number, an attr's name, the size of an axis, or the product of several."""


class Drawing(NamedTuple):
    """What a `Structure` has to go by."""

    below: Callable[[int, Shape], Array]
    """Random integers from 0 up to a limit, new at each call."""
    is_typical: bool
    is_wide: bool
    """The trial is the one for very large and very small values."""
    is_special: bool
    """The trial may hold NaN and Inf."""
    shapes: Mapping[str, Shape]
    attrs: Mapping[str, Any]


class Structure(NamedTuple):
    """A condition that binds a tensor's elements together, such as a packed format."""

    description: str
    impose: Callable[[Array, Drawing], None]
    """Changes a tensor that was drawn like any other, in place."""
    holds: Callable[[Array, Mapping[str, Shape], Mapping[str, Any]], object]
    """Of an uploaded tensor, given the shapes and the attrs. It takes the place of the check on each value."""


@dataclass(frozen=True)
class Input:
    name: str
    positive: bool = False
    scalar: bool = False
    """A setting such as a learning rate: one element, always of an ordinary size."""
    around: tuple[float, float] | None = None
    """For a `scalar` of any size, such as a layer's weights: the mean and the standard deviation of its values."""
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
    divisor: bool = False
    """Never 0 as an integer. A float may be divided by zero."""
    finite: bool = False
    """Never NaN or Inf: for an input on which honest algorithms would disagree about them."""
    stale: bool = False
    """Though `finite`, it may hold NaN where the op does not read it, as a cache's free slots do."""
    below: Limit | None = None
    """Indices, from 0 up to this."""
    also: tuple[int | str, ...] = ()
    """Sentinels beside the indices: numbers, or attrs' names. They may repeat under `distinct`."""
    lengths: Limit | None = None
    """Counts from 0 to this, which is included."""
    offsets: Limit | None = None
    """Rising along the last axis, from 0 to this."""
    distinct: bool = False
    """No index or offset occurs twice along the last axis."""
    structure: Structure | None = None
    is_scale: bool = False
    """It only scales a product's operands, so its dtype says nothing of how that product is added up."""
    given: bool = False
    """Every trial takes the case's own tensor."""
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

    @property
    def extent(self) -> Limit | None:
        """What its indices, lengths or offsets run to."""
        return self.below if self.below is not None else self.lengths if self.lengths is not None else self.offsets

    @property
    def is_index(self) -> bool:
        """It holds indices, lengths or offsets."""
        return self.extent is not None

    def ends(self, dtype: DType) -> tuple[float, float]:
        """The dtype's lowest and highest values inside the range. They cross if it has none there."""
        if not is_float(dtype):
            least, most = self._whole_ends(*integer_range(dtype))
            return float(least), float(most)
        form = format_of(dtype)

        def at_least(end: float) -> float:
            if not abs(end) <= form.largest:
                return max(end, -form.largest) if math.isfinite(end) else end
            held = np.array(end).astype(dtype)
            return float(held if float(held) >= end else np.nextafter(held, np.array(form.largest, dtype)))

        low = form.smallest_normal if self.positive and self.low <= 0 else self.low
        return at_least(low), 0 - at_least(-self.high)

    def _whole_ends(self, least: int, most: int) -> tuple[int, int]:
        limit = self.integer_limit or math.inf
        low = math.ceil(max(least, self.low, -limit, 1 if self.positive else least))
        high = math.floor(min(most, self.high, limit))
        return low + (self.nonzero and low == 0), high - (self.nonzero and high == 0)

    def index_ends(self, shapes: Mapping[str, Shape], attrs: Mapping[str, Any]) -> tuple[int, int]:
        """Its lowest and its highest index, length or offset, sentinels aside."""
        return self._whole_ends(0, self._number(self.extent or 0, shapes, attrs) - (self.below is not None))

    def sentinels(self, attrs: Mapping[str, Any]) -> list[int]:
        return [self._number(each, {}, attrs) for each in self.also]

    def bound_axes(self, attrs: Mapping[str, Any]) -> list[tuple[str, int]]:
        """Those whose sizes its values depend on."""
        own = [(self.name, -1)] if self.offsets is not None else []
        return own + _axes(self.extent, attrs)

    def _number(self, limit: Limit, shapes: Mapping[str, Shape], attrs: Mapping[str, Any]) -> int:
        try:
            if isinstance(limit, tuple):
                return math.prod(shapes[tensor][axis] for tensor, axis in _axes(limit, attrs))
            return int(attrs[limit] if isinstance(limit, str) else limit)
        except (KeyError, IndexError):
            raise SpecError(self.field, f"expected a number, an attr or a tensor's axis, got {limit}") from None

    def settled(
        self, shapes: Mapping[str, Shape], dtypes: Mapping[str, DType], attrs: Mapping[str, Any], result: DType
    ) -> "Input":
        """With the limits that depend on the case worked out. `result` is the dtype that must not overflow."""
        if self.divisor and not is_float(dtypes[self.name]):
            return replace(self, nonzero=True)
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
        extent, distinct = self.extent, "distinct " * self.distinct
        limit = " x ".join(f"{name}.shape[{axis}]" for name, axis in _factors(extent)) or extent
        parts = {
            self.dtype: self.dtype,
            "positive": self.positive,
            f"{self.low:g} to {self.high:g}": self.has_range,
            f"{distinct}indices below {limit}": self.below is not None,
            f"or {' or '.join(map(str, self.also))}": self.also,
            f"lengths up to {limit}": self.lengths is not None,
            f"{distinct}offsets that rise from 0 to {limit}": self.offsets is not None,
            self.structure and self.structure.description: True,
            "finite" + " where read" * self.stale: self.finite and not self.structure,
            "integers not 0" if self.divisor else "not 0": self.nonzero or self.divisor,
            f"integers within ±{self.integer_limit}": self.integer_limit,
            "integers that don't overflow": self.terms,
            f"shift counts below the width of {self.shifts}": self.shifts,
        }
        return ", ".join(text for text, holds in parts.items() if text and holds)


def _factors(limit: Any) -> Sequence[Axis]:
    return () if not isinstance(limit, tuple) else limit if isinstance(limit[0], tuple) else (limit,)


def _axes(limit: Limit | None, attrs: Mapping[str, Any]) -> list[tuple[str, int]]:
    return [(tensor, attrs[axis] if isinstance(axis, str) else axis) for tensor, axis in _factors(limit)]


def _whole_root(number: int, degree: int) -> int:
    root = number if degree == 1 else round(number ** (1 / degree))
    return max(root - (root**degree > number), 1)


def reads_as_signed(inputs: Sequence[Input], dtypes: Mapping[str, DType]) -> frozenset[str]:
    """The uint64 inputs that a reference gets as int64, so that they have to stay below 2^63.

    Those are indices, and all of them where other integers are beside them: NumPy computes such a mix in float64.
    """
    unsigned = [each for each in inputs if dtypes[each.name] == np.uint64]
    mixed = unsigned and any(
        not each.is_index and dtypes[each.name].kind in "iu" for each in inputs if each not in unsigned
    )
    return frozenset(each.name for each in unsigned if mixed or each.is_index)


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


def lengths(name: str, most: Limit, **more: Any) -> Input:
    return Input(name, lengths=most, dtype="int32", **more)


def offsets(name: str, total: Limit) -> Input:
    return Input(name, offsets=total, dtype="int32")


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
