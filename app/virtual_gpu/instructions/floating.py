"""Floating-point arithmetic, in every width, single and packed."""

from typing import Any

import numpy as np

from app.virtual_gpu.datatypes import DTYPES, ELEMENTS, UNSIGNED, Array, is_float, join, split
from app.virtual_gpu.instructions.operands import Formula, Step, computes, decodes
from app.virtual_gpu.instructions.rounding import exact_product, exact_sum, flushed, fused, rounded, saturated, widened
from app.virtual_gpu.program import Instruction

_MODIFIERS = {"rn", "rz", "rm", "rp", "ftz", "sat", "approx", "full", "NaN", "relu", "2pi"}


def _extreme(pick: Formula, merge_signs: Formula) -> Formula:
    def formula(a: Array, b: Array) -> Array:
        result: Array = pick(a, b)
        if result.all():
            return result
        bits = UNSIGNED[a.itemsize]  # -0 is less than +0
        return np.where(a == b, merge_signs(a.view(bits), b.view(bits)).view(a.dtype), result)

    return formula


def _multiply_add(a: Array, b: Array, c: Array) -> Array:
    if a.itemsize == 8:
        return fused(a, b, c)[0]
    product = a.astype(np.float64) * b.astype(np.float64)
    return np.asarray(np.add(product, c, out=product if c.shape in (product.shape, (1, 1)) else None))


_NEAREST: dict[str, Formula] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "fma": _multiply_add,
    "mad": _multiply_add,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "neg": np.negative,
    "min": _extreme(np.fmin, np.bitwise_or),
    "max": _extreme(np.fmax, np.bitwise_and),
    "copysign": lambda sign, size: np.copysign(size, sign),
}
_KEEPING_NAN = {"min": _extreme(np.minimum, np.bitwise_or), "max": _extreme(np.maximum, np.bitwise_and)}


def _quotient(a: Array, b: Array) -> tuple[Array, Array]:
    return a / b, fused(-(a / b), b, a)[0] * np.sign(b)


_WITH_RESIDUE: dict[str, Formula] = {
    "add": exact_sum,
    "sub": lambda a, b: exact_sum(a, -b),
    "mul": exact_product,
    "div": _quotient,
    "fma": fused,
    "mad": fused,
    "rcp": lambda a: _quotient(np.ones_like(a), a),
    "sqrt": lambda a: (np.sqrt(a), fused(-np.sqrt(a), np.sqrt(a), a)[0]),
}


def _to_bits(value: Array, bits: int) -> Array:
    """Rounds a float32 to a relative error of at most 2^-bits."""
    dropped = 24 - bits
    coarse = ((value.view(np.uint32) + (1 << dropped - 1)) >> dropped << dropped).view(np.float32)
    return np.where(np.isnan(value), value, coarse)


def _to_step(value: Array, step: float) -> Array:
    return np.asarray(np.rint(value / step) * step)


def _turns(angle: Array) -> Array:
    """The hardware first scales to whole turns in float32, so its error grows with the angle."""
    return np.asarray((angle * np.float32(0.5 / np.pi)).astype(np.float64) * (2 * np.pi))


# Each errs in the way that the hardware does, and by no more than was measured on an H100.
_APPROXIMATE: dict[str, Formula] = {
    "ex2": lambda a: np.exp2(a.astype(np.float64)),
    "lg2": lambda a: _to_step(np.log2(a.astype(np.float64)), 2.0**-22),
    "sin": lambda a: _to_step(np.sin(_turns(a)), 2.0**-22),
    "cos": lambda a: _to_step(np.cos(_turns(a)), 2.0**-22),
    "tanh": lambda a: _to_bits(np.tanh(a.astype(np.float64)).astype(np.float32), 17),
    "rsqrt": lambda a: 1 / np.sqrt(a.astype(np.float64)),
    "div": lambda a, b: a * flushed(1 / b),
}


def _formula(instruction: Instruction, dtype: np.dtype[Any]) -> Formula:
    name, mode = instruction.name, instruction.option("rz", "rm", "rp")
    if mode:
        exact = _WITH_RESIDUE[name]
        if name in ("fma", "mad") and dtype.itemsize < 8:
            exact = lambda a, b, c: exact_sum(a * b, c)  # noqa: E731  (the product is exact already)

        def directed(*values: Array) -> Array:
            value, residue = exact(*(each.astype(np.float64) for each in values))
            return rounded(value, dtype, mode, residue)

        return directed
    if "2pi" in instruction.modifiers:
        return lambda a: _APPROXIMATE[name](a.astype(np.float64) % 1 * (2 * np.pi))
    if "approx" in instruction.modifiers and name in _APPROXIMATE:
        return _APPROXIMATE[name]
    return _KEEPING_NAN[name] if "NaN" in instruction.modifiers else _NEAREST[name]


@decodes(*{*_NEAREST, *_APPROXIMATE})
def arithmetic(instruction: Instruction) -> Step | None:
    *modifiers, kind = instruction.modifiers
    if not is_float(kind) or not _MODIFIERS.issuperset(modifiers):
        return None
    dtype = ELEMENTS.get(kind, DTYPES[kind])
    formula = _formula(instruction, dtype)
    flushes, saturates, rectifies = (each in modifiers for each in ("ftz", "sat", "relu"))
    if dtype.itemsize >= 4 and not (flushes or saturates):
        return computes(instruction, formula, kind)
    flushes_operands = flushes and instruction.name != "ex2"  # which gives 1 either way

    def single(*values: Array) -> Array:
        result = rounded(
            formula(*(widened(flushed(each) if flushes_operands else each) for each in values)), dtype, "rn"
        )
        if flushes:
            result = flushed(result)
        if rectifies:
            result = np.maximum(result, np.zeros((), dtype))
        return saturated(result) if saturates else result

    if kind in ELEMENTS:
        return computes(instruction, lambda *values: join(single(*(split(each, dtype) for each in values))), kind)
    return computes(instruction, single, kind)
