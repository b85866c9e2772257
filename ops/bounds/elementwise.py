"""Bounds for elementwise steps that round: the operands' errors carried through, plus one rounding."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ops.bounds import compiled_rules
from ops.bounds.arithmetic import Arithmetic, Step, record
from ops.bounds.array import Bounded
from ops.bounds.compiled_rules import Operation, Rounded, Rounding
from ops.bounds.discrete import as_float, on_integers
from ops.bounds.rules import rule
from ops.bounds.simulation import Simulation
from ops.dtypes import Array

Carry = Callable[..., Array | None]
"""How far the operands' errors can move a step's value. Takes the ufunc, the value and the operands."""

# Fast library functions clamp their argument a little short of where the result underflows.
_LIBRARY_UNDERFLOWS = 4
# In roundings: what a chunk of 64 terms errs by at random, with room to spare.
_MOST_REGROUPED = 16
_LIMIT_IN_DEVIATIONS = 2
_HARMLESS_EXPONENT = 16
_INVERSES: dict[np.ufunc, np.ufunc] = {np.multiply: np.divide, np.divide: np.multiply}


class _Function(NamedTuple):
    carry: Carry | Operation
    ulps: int = 0
    """Allowed on top of the rounding, relative to the result."""
    absolute: bool = False
    """Count those ULPs at 1, not at the result: common approximations only promise that much near a zero."""
    fast: "_Function | None" = None
    """What takes its place under fast math."""
    floor_ulps: int = 0
    """Allowed as well, counted at 1."""
    steps: int = 1
    """How many roundings it takes where libraries build it from simpler functions, as XLA does in 16 bits."""
    factor: float = 1.0
    """A constant among those steps."""


class _Difference(Bounded):
    """A difference that remembers its terms, for `exp`."""

    terms: tuple[Array, Array]


def _sum_of(first: Array | None, second: Array | None) -> Array | None:
    return second if first is None else first if second is None else first + second


def _added(_: np.ufunc, value: Array, a: Bounded, b: Bounded) -> Array | None:
    return _sum_of(a.error, b.error)


def _exponential(ufunc: np.ufunc, value: Array, a: Bounded) -> Array:
    # GPUs and vector libraries compute exp2(x * log2(e)), which rounds the constant and the product.
    # exp2(x * log2(e) - max * log2(e)) and exp(x - logsumexp) also round the terms before they cancel.
    record(Step.EXPONENTIAL)
    terms = a.terms if isinstance(a, _Difference) else None
    moved = compiled_rules.highest((a.value, a.error), terms, a.arithmetic.library.roundoff)
    return np.asarray(np.abs(np.subtract(ufunc(moved, out=moved), value, out=moved), out=moved))


def _power_of_two(ufunc: np.ufunc, value: Array, a: Bounded) -> Array:
    """It may be exp(x ln 2), whose constant and product round as any step does."""
    drift = np.where(np.isfinite(a.value), np.abs(a.value), 0) * (2 * a.arithmetic.step.roundoff)
    scaled = _Difference(a.value, a.margin + drift, a.arithmetic)
    scaled.terms = a.terms if isinstance(a, _Difference) else (np.zeros(()), np.zeros(()))
    return _exponential(ufunc, value, scaled)


def _monotone(ufunc: np.ufunc, value: Array, a: Bounded) -> Array | None:
    if a.error is None:
        return None
    moved = np.maximum(np.abs(ufunc(a.value + a.error) - value), np.abs(ufunc(a.value - a.error) - value))
    return np.where(np.isinf(a.error), np.inf, moved)


def _error_function(_: np.ufunc, value: Array, a: Bounded) -> Array | None:
    if a.error is None:
        return None
    nearest_zero = np.maximum(np.abs(a.value) - a.error, 0)
    return np.asarray(a.error * np.exp(-nearest_zero * nearest_zero) * (2 / math.sqrt(math.pi)))


def _unit_slope(_: np.ufunc, value: Array, a: Bounded) -> Array | None:
    return a.error


def _steep(ufunc: np.ufunc, value: Array, a: Bounded) -> Array | None:
    """For functions that are computed from a rounded argument: that of an exponential, or the square in 1 - x^2."""
    reach = a.margin + np.where(np.isfinite(a.value), np.abs(a.value), 0) * (2 * a.arithmetic.library.roundoff)
    return _monotone(ufunc, value, Bounded(a.value, reach, a.arithmetic))


def _tangent(ufunc: np.ufunc, value: Array, a: Bounded) -> Array | None:
    moved = _monotone(ufunc, value, a)
    return None if moved is None else np.where(a.margin >= np.abs(np.cos(a.value)), np.inf, moved)


def _turned(_: np.ufunc, value: Array, a: Bounded) -> Array:
    """The hardware's sine takes its angle in turns, as a rounded product."""
    return np.asarray(
        a.margin + np.where(np.isfinite(a.value), np.abs(a.value), 0) * (4 * a.arithmetic.library.roundoff)
    )


def _turned_tangent(ufunc: np.ufunc, value: Array, a: Bounded) -> Array | None:
    """A quotient of the hardware's sine and cosine, whose own errors count as those of the angle."""
    reach = _turned(ufunc, value, a) + 12 * a.arithmetic.library.roundoff
    return _tangent(ufunc, value, Bounded(a.value, reach, a.arithmetic))


def _angle(_: np.ufunc, value: Array, y: Bounded, x: Bounded) -> Array | None:
    if (reach := _sum_of(y.error, x.error)) is None:
        return None
    across_cut = (y.margin > 0) & (y.margin >= np.abs(y.value)) & (x.value < 0)
    moved = np.where(reach > 0, reach / np.maximum(np.hypot(y.value, x.value) - reach, 0), 0)
    return np.where(across_cut, np.inf, moved)


def _raised(ufunc: np.ufunc, value: Array, base: Bounded, exponent: Bounded) -> Array:
    # GPUs and vector libraries compute exp2(y * log2(x)), whose argument is rounded.
    moved = np.abs(value * np.log(np.where(value == 0, 1, np.abs(value)))) * (4 * base.arithmetic.library.roundoff)
    if base.is_exact and exponent.is_exact:
        return np.asarray(moved)
    ends = ((each.value - each.margin, each.value + each.margin) for each in (base, exponent))
    moved = moved + np.max([np.abs(ufunc(*corner) - value) for corner in itertools.product(*ends)], 0)
    return np.where((base.margin > 0) & (base.margin >= np.abs(base.value)), np.inf, moved)


def _raised_roughly(ufunc: np.ufunc, value: Array, base: Bounded, exponent: Bounded) -> Array:
    """The hardware's logarithm errs by ULPs of 1, which the exponent multiplies. It has none for a negative base."""
    moved = np.abs(value) * np.expm1(np.abs(exponent.value) * (8 * base.arithmetic.library.roundoff))
    return np.asarray(_raised(ufunc, value, base, exponent) + moved)


def _logarithm(steps: int = 1, factor: float = 1.0) -> _Function:
    accurate = _Function(_monotone, 4, steps=steps, factor=factor)
    return accurate._replace(fast=accurate._replace(floor_ulps=4))


_FUNCTIONS = {
    "add": _Function(Operation.ADD),
    "subtract": _Function(Operation.SUBTRACT),
    "multiply": _Function(Operation.MULTIPLY),
    "divide": _Function(Operation.DIVIDE, 2, steps=2),  # a product with the reciprocal
    "sqrt": _Function(_monotone, 2),
    "exp": _Function(_exponential, 4),
    "exp2": _Function(_power_of_two, 4),
    "expm1": _Function(_exponential, 4, steps=4),
    **dict.fromkeys(["log1p", "arctan"], _Function(_monotone, 4)),
    # The fast forms are NVIDIA's instructions, with the errors that CUDA's programming guide gives for them.
    "log": _logarithm(),
    "log2": _logarithm(steps=3, factor=math.log(2)),
    "log10": _logarithm(steps=3, factor=math.log(10)),
    # 2 sigmoid(2x) - 1 is the idiom where there is no tanh.
    "tanh": _Function(_monotone, 4, absolute=True, fast=_Function(_monotone, 4096, floor_ulps=4)),
    **dict.fromkeys(
        ["sin", "cos"], _Function(_unit_slope, 4, absolute=True, fast=_Function(_turned, 4, absolute=True))
    ),
    **dict.fromkeys(["cbrt", "arcsin", "arccos", "arcsinh", "arccosh", "arctanh"], _Function(_monotone, 4, steps=3)),
    **dict.fromkeys(["sinh", "cosh", "erfc"], _Function(_steep, 4)),
    # These are long polynomials, or quotients of two functions.
    **dict.fromkeys(["i0e", "i1e"], _Function(_unit_slope, 8)),
    "erfinv": _Function(_steep, 8),
    "tan": _Function(_tangent, 4, fast=_Function(_turned_tangent, 4)),
    "arctan2": _Function(_angle, 4),
    "hypot": _Function(_added, 4, steps=3),
    "power": _Function(_raised, 4, fast=_Function(_raised_roughly, 4)),
    # OpenCL allows its own erf 16 ULP, which just below 1 are 8 of these.
    "erf": _Function(_error_function, 8, absolute=True),
}


@rule(*_FUNCTIONS.keys() - {"subtract"})
def _step(ufunc: np.ufunc, *operands: Bounded) -> Bounded:
    function, arithmetic = _FUNCTIONS[ufunc.__name__], operands[0].arithmetic
    if ufunc in (np.add, np.subtract, np.multiply) and not any(each.is_float for each in operands):
        return _exactly(ufunc, *operands)
    record(Step.ROUNDING)
    operands = tuple(each if each.is_float or not each.ndim else as_float(each) for each in operands)
    function = function.fast if arithmetic.fast_math and function.fast else function
    rounding = _rounding(function, arithmetic)
    if arithmetic.simulation:
        return _simulated(ufunc, function, operands, arithmetic.simulation)
    additions = 0
    if isinstance(function.carry, Operation):
        # A recurrence such as h = h * decay + x is a sum, which a chunked scan adds up in another order.
        adds = function.carry in (Operation.ADD, Operation.SUBTRACT)
        additions = max(each.additions for each in operands) + adds
        regrouping = min(additions - 1, _MOST_REGROUPED) * arithmetic.accumulator.roundoff if adds else 0.0
        a, b = ((each.value, each.error) for each in operands)
        step = compiled_rules.computed(function.carry, a, b, rounding, regrouping)
    else:
        value = np.asarray(ufunc(*(each.value for each in operands)), np.float64, order="C")
        step = compiled_rules.rounded(value, function.carry(ufunc, value, *operands), rounding)
    if step.unusual.size:
        result = _with_special_values(ufunc, operands, step, rounding)
    else:
        result = Bounded(step.value, step.error, arithmetic)
    result.additions = additions
    return result


def _simulated(ufunc: np.ufunc, function: _Function, operands: Sequence[Bounded], simulation: Simulation) -> Bounded:
    arithmetic, last = operands[0].arithmetic, operands[-1]
    values = [each.value if each.ndim else simulation.constant(each.value, arithmetic.step) for each in operands]
    if simulation.takes_other_form and ufunc in _INVERSES and not last.ndim and 0 < abs(last.value) < np.inf:
        ufunc, values[-1] = _INVERSES[ufunc], simulation.constant(1 / last.value, arithmetic.step)
    value = np.asarray(ufunc(*values), np.float64)
    if function.ulps and not isinstance(function.carry, Operation):
        relative, floor = _library_error(function, arithmetic)
        # What an exact argument still carries is the error of the library's own first steps.
        inner = function.carry(ufunc, value, *operands) if function.carry is not _monotone else None
        deviation = np.abs(value) * relative + floor + (0 if inner is None else inner)
        # Every library gives exactly 0 for exp(-Inf).
        value = simulation.disturbed(value, np.where(np.isinf(last.value), 0, deviation) / _LIMIT_IN_DEVIATIONS)
    if not isinstance(function.carry, Operation):
        factor = np.asarray(function.factor if simulation.takes_other_form else 1 / function.factor)
        value = value * (simulation.constant(factor, arithmetic.step) / factor) ** (
            -1 if simulation.takes_other_form else 1
        )
        for _ in range(function.steps - 1):
            value = simulation.rounded(value, arithmetic.step)
    if function.carry in (_exponential, _power_of_two) and isinstance(last, _Difference):
        # A kernel that rounds the terms before they cancel may overflow.
        spoiled = (np.abs(last.terms[0]) + np.abs(last.terms[1])) * arithmetic.step.roundoff > _HARMLESS_EXPONENT
        value = np.where(spoiled & (last.value > -np.inf) & (value > 0), np.nan, value)
    return Bounded(simulation.rounded(value, arithmetic.step), None, arithmetic)


def _exactly(ufunc: np.ufunc, a: Bounded, b: Bounded) -> Bounded:
    """Integers never round, but carry what error they have."""
    operation, error = _FUNCTIONS[ufunc.__name__].carry, None
    assert isinstance(operation, Operation)
    if a.error is not None or b.error is not None:
        carried = compiled_rules.computed(
            operation, (a.value, a.error), (b.value, b.error), Rounding(0.0, 0.0, np.inf)
        ).error
        error = np.where(np.isnan(carried), np.inf, carried)
    return Bounded(ufunc(a.value, b.value), error, a.arithmetic)


@lru_cache(maxsize=256)
def _rounding(function: _Function, arithmetic: Arithmetic) -> Rounding:
    relative, floor = _library_error(function, arithmetic)
    step = arithmetic.step
    return Rounding(step.roundoff * function.steps + relative, step.underflow + floor, arithmetic.accumulator.largest)


def _library_error(function: _Function, arithmetic: Arithmetic) -> tuple[float, float]:
    """Relative to the result, and absolute."""
    ulp, at_one = 2 * arithmetic.library.roundoff, function.floor_ulps + function.ulps * function.absolute
    underflows = _LIBRARY_UNDERFLOWS * arithmetic.library.underflow if function.ulps else 0
    return 0 if function.absolute else function.ulps * ulp, at_one * ulp + underflows


def _with_special_values(ufunc: np.ufunc, operands: Sequence[Bounded], step: Rounded, rounding: Rounding) -> Bounded:
    (value, error, unusual), (relative, floor, _) = step, rounding
    centre = value.reshape(-1)[unusual]
    if all(each.error is None for each in operands) and not np.count_nonzero(np.isfinite(centre)):
        error.reshape(-1)[unusual] = 0
        return Bounded(value, error, operands[0].arithmetic)
    reach = error.reshape(-1)[unusual]
    intervals = [compiled_rules.behind((each.value, each.error), value.shape, unusual) for each in operands]
    moved = _between_special_values(ufunc, centre, intervals)
    rounded = np.where(np.isfinite(centre), moved + (np.abs(centre) + moved) * relative + floor, moved)
    error.reshape(-1)[unusual] = np.where(np.isfinite(reach), reach, rounded)
    result = Bounded(value, error, operands[0].arithmetic)
    return result.within_range() if (np.isfinite(centre) & np.isfinite(reach)).any() else result


@rule("subtract")
def _subtract(ufunc: np.ufunc, a: Bounded, b: Bounded) -> Bounded:
    step = _step(ufunc, a, b)
    difference = _Difference(step.value, step.error, step.arithmetic, step.result_error)
    difference.terms, difference.additions = (a.value, b.value), step.additions
    return difference


@rule("square")
def _square(_: object, a: Bounded) -> Bounded:
    a = a.astype(np.int8) if a.dtype.kind == "b" else a
    return _step(np.multiply, a, a)


@rule("reciprocal")
def _reciprocal(ufunc: np.ufunc, a: Bounded) -> Bounded:
    return _step(np.divide, a.lift(1), a) if a.is_float else on_integers(ufunc, a)


_MULTIPLIED_OUT = 8


@rule("power", "float_power")
def _power(ufunc: np.ufunc, base: Any, exponent: Bounded) -> Any:
    """A small constant power gets the bound of the multiplications or the root that kernels use for it."""
    if ufunc is np.power and not (base.is_float or exponent.is_float):
        return on_integers(ufunc, base, exponent)
    base = base if base.is_float else as_float(base)
    times = float(exponent.value) if not exponent.ndim and exponent.is_exact else math.nan
    if abs(times) == 0.5:
        result = np.sqrt(base)
    elif times.is_integer() and 1 <= abs(times) <= _MULTIPLIED_OUT:
        result = math.prod([base] * (int(abs(times)) - 1), start=base if abs(times) > 1 else +base)
    else:
        return _step(np.power, base, exponent)
    return result if times > 0 else 1 / result


def _between_special_values(ufunc: np.ufunc, centre: Array, intervals: list[tuple[Array, Array]]) -> Array:
    """The carried error where a NaN or an infinity spoiled its formula, from the ends of each operand's interval."""
    moved = np.zeros(centre.shape)
    for corner in itertools.product(*((at - reach, at + reach) if reach.any() else (at,) for at, reach in intervals)):
        other = ufunc(*corner)
        same = (other == centre) | (np.isnan(other) & np.isnan(centre))
        moved = np.maximum(moved, np.where(same, 0, np.abs(other - centre)))
    # With all of them finite, what spoiled it is a pole or a domain's edge inside an interval.
    singular, unbounded = np.isfinite(centre), ~np.isfinite(moved)
    for at, reach in intervals:
        singular &= np.isfinite(at)
        unbounded |= np.isinf(reach)
    return np.where(singular | unbounded, np.inf, moved)
