"""Bounds for elementwise steps that round: the operands' errors carried through, plus one rounding."""

import itertools
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ops.bounds import compiled_rules
from ops.bounds.arithmetic import Arithmetic, Step, record
from ops.bounds.array import Bounded
from ops.bounds.compiled_rules import NO_ROUNDING, Rounded, Rounding
from ops.bounds.discrete import as_float, on_integers
from ops.bounds.functions import FUNCTIONS, Difference, Function
from ops.bounds.rules import rule
from ops.bounds.simulation import Simulation
from ops.bounds.tiled_loops import Operation
from ops.dtypes import Array

# Fast library functions clamp their argument a little short of where the result underflows.
_LIBRARY_UNDERFLOWS = 4
# In roundings: what a chunk of 64 terms errs by at random, with room to spare.
_MOST_REGROUPED = 16
_LIMIT_IN_DEVIATIONS = 2
_HARMLESS_EXPONENT = 16
_INVERSES: dict[np.ufunc, np.ufunc] = {np.multiply: np.divide, np.divide: np.multiply}


@rule(*FUNCTIONS.keys() - {"subtract"})
def _step(ufunc: np.ufunc, *operands: Bounded) -> Bounded:
    function, arithmetic = FUNCTIONS[ufunc.__name__], operands[0].arithmetic
    floats = [each.is_float for each in operands]
    if not any(floats) and ufunc in (np.add, np.subtract, np.multiply):
        return _exactly(ufunc, *operands)
    record(Step.ROUNDING)
    if not all(floats):
        operands = tuple(each if each.is_float or not each.ndim else as_float(each) for each in operands)
    function = function.fast if arithmetic.fast_math and function.fast else function
    rounding = rounding_of(function, arithmetic)
    if arithmetic.simulation:
        return _with_sums(ufunc, operands, _simulated(ufunc, function, operands, arithmetic.simulation))
    additions = 0
    if isinstance(function.carry, Operation):
        adds = function.carry in (Operation.ADD, Operation.SUBTRACT)
        a, b = operands
        additions = max(a.additions, b.additions) + adds
        regrouped = regrouping(additions, arithmetic) if adds else 0.0
        step = compiled_rules.computed(function.carry, (a.value, a.error), (b.value, b.error), rounding, regrouped)
    elif function.one_pass:
        step = function.one_pass(operands[0], rounding)
    else:
        value = np.asarray((function.values or ufunc)(*(each.value for each in operands)), np.float64, order="C")
        step = compiled_rules.rounded(value, function.carry(ufunc, value, *operands), rounding)
    if step.unusual.size:
        result = _with_special_values(ufunc, operands, step, rounding)
    else:
        result = Bounded(step.value, step.error, arithmetic)
    result = _with_sums(ufunc, operands, result)
    result.additions = additions
    return result


def regrouping(additions: int, arithmetic: Arithmetic) -> float:
    """A recurrence such as h = h * decay + x is a sum, which a chunked scan adds up in another order."""
    return min(additions - 1, _MOST_REGROUPED) * arithmetic.accumulator.roundoff


def _with_sums(ufunc: np.ufunc, operands: Sequence[Bounded], result: Bounded) -> Bounded:
    """A kernel may start a sum from what is added to it, such as a bias. Then every addition rounds at that size."""
    for total, other in itertools.permutations(operands, 2):
        if not total.summands or total.size != result.size:
            continue
        if ufunc is np.multiply and other.size == 1:
            result.summands = total.summands
        # What is taken from a sum, such as a row's largest score, is as a rule not known before it.
        elif ufunc is np.add or (ufunc is np.subtract and total is operands[1] and not other.summands):
            drift = np.abs(other.value) * (total.summands * result.arithmetic.accumulator.roundoff)
            result = result.off_by(compiled_rules.chosen(np.isfinite(result.value), drift, None, result.shape))
    return result


def _simulated(ufunc: np.ufunc, function: Function, operands: Sequence[Bounded], simulation: Simulation) -> Bounded:
    arithmetic, last = operands[0].arithmetic, operands[-1]
    values = [each.value if each.ndim else simulation.constant(each.value, arithmetic.step) for each in operands]
    if simulation.takes_other_form and ufunc in _INVERSES and not last.ndim and 0 < abs(last.value) < np.inf:
        ufunc, values[-1] = _INVERSES[ufunc], simulation.constant(1 / last.value, arithmetic.step)
    value = np.asarray(ufunc(*values), np.float64)
    if function.ulps and not isinstance(function.carry, Operation):
        relative, floor = _library_error(function, arithmetic)
        # What an exact argument still carries is the error of the library's own first steps.
        inner = function.carry(ufunc, value, *operands)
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
    if ufunc in (np.exp, np.exp2, np.expm1) and isinstance(last, Difference):
        # A kernel that rounds the terms before they cancel may overflow.
        spoiled = (np.abs(last.terms[0]) + np.abs(last.terms[1])) * arithmetic.step.roundoff > _HARMLESS_EXPONENT
        value = np.where(spoiled & (last.value > -np.inf) & (value > 0), np.nan, value)
    return Bounded(simulation.rounded(value, arithmetic.step), None, arithmetic)


def _exactly(ufunc: np.ufunc, a: Bounded, b: Bounded) -> Bounded:
    """Integers never round, but carry what error they have."""
    operation, error = FUNCTIONS[ufunc.__name__].carry, None
    assert isinstance(operation, Operation)
    if a.error is not None or b.error is not None:
        error = compiled_rules.computed(operation, (a.value, a.error), (b.value, b.error), NO_ROUNDING).error
    return Bounded(ufunc(a.value, b.value), error, a.arithmetic)


@lru_cache(maxsize=256)
def rounding_of(function: Function, arithmetic: Arithmetic) -> Rounding:
    relative, floor = _library_error(function, arithmetic)
    step = arithmetic.step
    return Rounding(step.roundoff * function.steps + relative, step.underflow + floor, arithmetic.accumulator.largest)


def _library_error(function: Function, arithmetic: Arithmetic) -> tuple[float, float]:
    """Relative to the result, and absolute."""
    ulp, at_one = 2 * arithmetic.library.roundoff, function.floor_ulps + function.ulps * function.absolute
    underflows = _LIBRARY_UNDERFLOWS * arithmetic.library.underflow if function.ulps else 0
    return 0 if function.absolute else function.ulps * ulp, at_one * ulp + underflows


def _with_special_values(ufunc: np.ufunc, operands: Sequence[Bounded], step: Rounded, rounding: Rounding) -> Bounded:
    (value, error, unusual), (relative, floor, largest) = step, rounding
    centre = value.reshape(-1)[unusual]
    if all(each.error is None for each in operands) and not np.count_nonzero(np.isfinite(centre)):
        error.reshape(-1)[unusual] = 0
        return Bounded(value, error, operands[0].arithmetic)
    reach = error.reshape(-1)[unusual]
    intervals = [compiled_rules.behind((each.value, each.error), value.shape, unusual) for each in operands]
    moved = _between_special_values(ufunc, centre, intervals)
    rounded = np.where(np.isfinite(centre), moved + (np.abs(centre) + moved) * relative + floor, moved)
    error.reshape(-1)[unusual] = reach = np.where(np.isfinite(reach), reach, rounded)
    overflows = unusual[np.isfinite(centre) & np.isfinite(reach) & (np.abs(centre) + reach > largest)]
    if not overflows.size:
        return Bounded(value, error, operands[0].arithmetic)
    spoiled = error.copy()
    spoiled.reshape(-1)[overflows] = np.inf
    return Bounded(value, spoiled, operands[0].arithmetic, error)


@rule("subtract")
def _subtract(ufunc: np.ufunc, a: Bounded, b: Bounded) -> Bounded:
    step = _step(ufunc, a, b)
    difference = Difference(step.value, step.error, step.arithmetic, step.result_error)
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
