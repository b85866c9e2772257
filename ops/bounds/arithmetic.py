"""The roundings that a kernel is allowed."""

import enum
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ops.dtypes import FLOAT8, DType, Format, format_of, is_float, name_of
from ops.scoped import Scoped

if TYPE_CHECKING:
    from ops.bounds.simulation import Simulation

PRECISIONS = ("float64", "float32", "tf32", "float16", "bfloat16")

_FLOAT32 = format_of("float32")
# Tensor cores may truncate to tf32's 11 bits, which errs as much as rounding to 10.
_TF32 = replace(_FLOAT32, name="tf32", digits=10, truncates=True)
# Hopper and Ada add float8 products with 13 fraction bits, and truncate.
_FLOAT8_SUM = replace(_FLOAT32, name="float8 sum", digits=13, truncates=True)
_HALVES = ((np.dtype("float16"),), (np.dtype("bfloat16"),))
# The reference itself computes in float64, so there its own roundings count as much as the kernel's.
_FLOAT64 = replace(format_of("float64"), digits=52)


class Allowance(NamedTuple):
    """What a request says of its kernel's arithmetic."""

    precision: str | None = None
    strict: bool = False
    """Only outputs and a matrix product's operands round to 16 bits."""
    fast_math: bool = False


DEFAULT = Allowance()


@dataclass(frozen=True)
class Arithmetic:
    precision: str
    tensors: Format
    """Of the numbers that the kernel is given and stores."""
    step: Format
    """What an elementwise step may round to."""
    accumulator: Format
    """What sums accumulate in. Every intermediate has its range."""
    factor: Format | None
    """What a matrix product may round its operands to."""
    product_sum: Format
    """What a matrix product accumulates in."""
    library: Format
    """What the ULPs of a division, a root or a transcendental function are counted in."""
    fast_math: bool
    simulation: "Simulation | None" = field(default=None, compare=False)
    """With one, steps make rounding errors instead of bounding them."""

    def __hash__(self) -> int:
        """Cheaper than hashing every field, and rules look it up at each step."""
        return hash((self.precision, self.step.name))

    @classmethod
    @lru_cache(maxsize=256)
    def allowed(
        cls, tensors: tuple[DType, ...], allowance: Allowance = DEFAULT, inputs: tuple[DType, ...] = ()
    ) -> "Arithmetic":
        """For the main dtype and an output's. The finer of them sets how steps round."""
        # Float8 only stores numbers: nothing computes in it.
        formats = [format_of(dtype) for dtype in tensors if is_float(dtype) and dtype.itemsize > 1] or [_FLOAT32]
        finest, coarsest = max(formats, key=_digits), min(formats, key=_digits)
        precision = allowance.precision or ("float64" if finest.name == "float64" else "float32")
        accumulator = {"float64": _FLOAT64, "tf32": _FLOAT32}.get(precision) or format_of(precision)
        working = max(finest, _FLOAT32, key=_digits) if allowance.strict else finest
        step = replace(
            min(working, accumulator, key=_digits),
            underflow=max(working.underflow, accumulator.underflow),
            smallest_normal=max(working.smallest_normal, accumulator.smallest_normal),
            largest=min(working.largest, accumulator.largest),
        )
        # Tensor cores take operands as narrow as the inputs, also where the steps around them are wider.
        factors = [_TF32] * (precision == "tf32")
        factors += [coarsest] * (tensors[:1] in _HALVES and coarsest.digits < step.digits)
        of_float8 = precision != "float64" and sum(name_of(each) in FLOAT8 for each in inputs) > 1
        return cls(
            precision,
            finest,
            step,
            accumulator,
            min(factors, key=_digits, default=None),
            min(_FLOAT8_SUM, accumulator, key=_digits) if of_float8 else accumulator,
            _FLOAT64 if precision == "float64" else _FLOAT32,
            allowance.fast_math,
        )


def _digits(form: Format) -> int:
    return form.digits


class Step(enum.Enum):
    """Kinds of step, which decide the trials that an op needs."""

    ROUNDING = enum.auto()
    SUM = enum.auto()
    PRODUCT = enum.auto()
    CHOICE = enum.auto()
    """A comparison or a rounding to a whole number, which an error before it may flip."""
    EXPONENTIAL = enum.auto()
    DEEP = enum.auto()
    """So many in a row that the bound on every output says nothing, and the noise test has to decide."""


_recorded: ContextVar[set[Step] | None] = ContextVar("recorded", default=None)


@contextmanager
def recording() -> Iterator[set[Step]]:
    steps: set[Step] = set()
    with Scoped(_recorded, steps):
        yield steps


def record(step: Step) -> None:
    if (steps := _recorded.get()) is not None:
        steps.add(step)
