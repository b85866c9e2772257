"""`cvt`."""

from typing import Any

import ml_dtypes
import numpy as np

from app.virtual_gpu.datatypes import DTYPES, ELEMENTS, Array, is_float, join, split, stack
from app.virtual_gpu.instructions.operands import Formula, Step, computes, decodes
from app.virtual_gpu.instructions.rounding import flushed, rounded, saturated, widened
from app.virtual_gpu.program import Instruction

_WHOLE: dict[str, Formula] = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}
_MODIFIERS = {*_WHOLE, "rn", "rna", "rz", "rm", "rp", "ftz", "sat", "relu", "satfinite", *DTYPES}


def _to_integer(value: Array, dtype: np.dtype[Any]) -> Array:
    """Saturates. A NaN gives 0, or the top bit alone where either type has 64 bits."""
    limits = np.iinfo(dtype)
    if value.min() >= limits.min and value.max() < float(limits.max):
        return value.astype(dtype)
    result = np.where(value >= float(limits.max), dtype.type(limits.max), np.fmax(value, limits.min).astype(dtype))
    nan = np.array(1 << limits.bits - 1 if 8 in (value.itemsize, dtype.itemsize) else 0).astype(dtype)
    return np.where(np.isnan(value), nan, result)


def _to_tf32(value: Array, mode: str | None) -> Array:
    bits = value.view(np.uint32)
    nudge = 0xFFF + (bits >> 13 & 1) if mode == "rn" else 0 if mode == "rz" else 0x1000
    return np.where(np.isfinite(value), ((bits + nudge) >> 13 << 13).view(np.float32), value)


def _between_integers(instruction: Instruction, target: str, source: str) -> Step:
    if "sat" not in instruction.modifiers:
        return computes(instruction, lambda a: a, target, [source])
    wanted, given = np.iinfo(DTYPES[target]), np.iinfo(DTYPES[source])
    low, high = max(wanted.min, given.min), min(wanted.max, given.max)
    return computes(instruction, lambda a: a.clip(low, high), target, [source])


def _pack(instruction: Instruction) -> Step:
    kind = instruction.modifiers[2]
    width = int(kind[1:])
    low = -(1 << width - 1) if kind[0] == "s" else 0

    def formula(a: Array, b: Array, rest: Array | int = 0) -> Array:
        a, b = (each.clip(low, low + (1 << width) - 1) & (1 << width) - 1 for each in (a, b))
        return np.asarray(rest << 2 * width | a << width | b)

    return computes(instruction, formula, "s32")


@decodes("cvt")
def convert(instruction: Instruction) -> Step | None:
    if "pack" in instruction.modifiers:
        return _pack(instruction)
    if not _MODIFIERS.issuperset(instruction.modifiers):
        return None
    target, source = instruction.types
    if not is_float(target) and not is_float(source):
        return _between_integers(instruction, target, source)
    dtype = ELEMENTS.get(target, DTYPES[target])
    mode, whole = instruction.option("rn", "rna", "rz", "rm", "rp"), instruction.option(*_WHOLE)
    flushes, saturates, rectifies, stays_finite = (
        each in instruction.modifiers for each in ("ftz", "sat", "relu", "satfinite")
    )

    def single(value: Array) -> Array:
        if is_float(source):
            value = widened(flushed(value) if flushes and source == "f32" else value)
        elif mode != "rn" or dtype.itemsize < 4:
            value = value.astype(np.longdouble if value.itemsize == 8 and mode != "rn" else np.float64)
        if whole:
            value = _WHOLE[whole](value)
        if not is_float(target):
            return _to_integer(value, dtype)
        if rectifies:
            value = np.maximum(value, 0)
        if stays_finite:
            largest = float(ml_dtypes.finfo(dtype).max)  # type: ignore[no-untyped-call]
            value = value.clip(-largest, largest)
        value = _to_tf32(value, mode) if target == "tf32" else rounded(value, dtype, mode)
        if flushes and target == "f32":
            value = flushed(value)
        return saturated(value) if saturates else value

    if source in ELEMENTS:
        return computes(instruction, lambda a: join(single(split(a, ELEMENTS[source]))), target, [source])
    if target in ELEMENTS:
        return computes(instruction, lambda a, b: join(stack([single(b), single(a)])), target, [source, source])
    return computes(instruction, single, target, [source])
