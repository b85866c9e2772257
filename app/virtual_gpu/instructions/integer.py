"""Integer arithmetic."""

import numpy as np

from app.virtual_gpu.batch import Batch
from app.virtual_gpu.datatypes import DTYPES, Array, is_float, join, split
from app.virtual_gpu.instructions.operands import Formula, Step, computes, decodes, reader, writer
from app.virtual_gpu.program import Instruction


def _high_product(a: Array, b: Array) -> Array:
    if a.itemsize < 8:
        wide = np.dtype(f"{a.dtype.kind}{2 * a.itemsize}")
        return np.asarray(np.multiply(a, b, dtype=wide) >> 8 * a.itemsize).astype(a.dtype)
    x, y, low = a.view(np.uint64), b.view(np.uint64), 0xFFFFFFFF
    middle = (x >> 32) * (y & low) + ((x & low) * (y & low) >> 32)
    high = (x >> 32) * (y >> 32) + (middle >> 32) + (((x & low) * (y >> 32) + (middle & low)) >> 32)
    return np.asarray(high - (a < 0) * y - (b < 0) * x).view(a.dtype)


def _divide(a: Array, b: Array) -> Array:
    """Toward zero. The hardware gives all ones for a division by zero."""
    if a.dtype.kind == "i" and (a.min() < 0 or b.min() < 0):
        a = a - np.fmod(a, b)
    quotient = a // (b[0, 0] if b.size == 1 else b)
    return np.asarray(quotient if b.all() else np.where(b == 0, ~np.zeros_like(a), quotient))


def _remainder(a: Array, b: Array) -> Array:
    return np.asarray(a - _divide(a, b) * b if b.size == 1 else np.fmod(a, b))


_FORMULAS: dict[str, Formula] = {
    "add": np.add,
    "sub": np.subtract,
    "div": _divide,
    "rem": _remainder,
    "abs": np.abs,
    "neg": np.negative,
    "min": np.minimum,
    "max": np.maximum,
    "sad": lambda a, b, c: np.maximum(a, b) - np.minimum(a, b) + c,
}


@decodes(*_FORMULAS)
def arithmetic(instruction: Instruction) -> Step | None:
    kind, formula = instruction.modifiers[-1], _FORMULAS[instruction.name]
    if is_float(kind):
        return None
    if instruction.modifiers == ["sat", "s32"]:
        return computes(instruction, lambda a, b: formula(a.astype(np.int64), b).clip(-(2**31), 2**31 - 1), kind)
    return computes(instruction, formula, kind) if len(instruction.modifiers) == 1 else None


@decodes("mul", "mad")
def multiply(instruction: Instruction) -> Step | None:
    kind = instruction.modifiers[-1]
    if is_float(kind) or len(instruction.modifiers) != 2:
        return None
    result = f"{kind[0]}{2 * int(kind[1:])}" if "wide" in instruction.modifiers else kind
    products: dict[str, Formula] = {
        "lo": np.multiply,
        "hi": _high_product,
        "wide": lambda a, b: a.astype(DTYPES[result]) * b.astype(DTYPES[result]),
    }
    product = products[instruction.modifiers[0]]
    if instruction.name == "mul":
        return computes(instruction, product, result, [kind, kind])
    return computes(instruction, lambda a, b, c: product(a, b) + c, result, [kind, kind, result])


@decodes("mul24", "mad24")
def multiply_24_bits(instruction: Instruction) -> Step | None:
    half, kind = instruction.modifiers

    def formula(a: Array, b: Array, c: Array | int = 0) -> Array:
        return np.asarray(((a << 8 >> 8).astype(np.int64) * (b << 8 >> 8) >> (16 if half == "hi" else 0)) + c)

    return computes(instruction, formula, kind)


@decodes("add", "sub", "mad", "addc", "subc", "madc")
def with_carry(instruction: Instruction) -> Step | None:
    name, kind = instruction.name, instruction.modifiers[-1]
    takes, gives = name.endswith("c"), "cc" in instruction.modifiers
    if not (takes or gives):
        return None
    bits = DTYPES[f"u{kind[1:]}"]
    write, readers = writer(instruction.operands[0], bits), [reader(each, bits) for each in instruction.operands[1:]]
    product: Formula = _high_product if "hi" in instruction.modifiers else np.multiply

    def step(batch: Batch) -> None:
        *factors, b = (read(batch) for read in readers)
        a = product(*(each.view(DTYPES[kind]) for each in factors)).view(bits) if name[:3] == "mad" else factors[0]
        carry = batch.carry & takes
        if name[:3] == "sub":
            result, carried = a - b - carry, (a < b) | (carry & (a == b))
        else:
            result = a + b + carry
            carried = (result < a) | (carry & (result == a))
        write(batch, result)
        if gives:
            batch.carry = np.where(batch.active, carried, batch.carry)

    return step


@decodes("dp4a", "dp2a")
def dot_product(instruction: Instruction) -> Step | None:
    first, second = (each[0] for each in instruction.types)
    part = {"lo": slice(2), "hi": slice(2, 4), None: slice(4)}[instruction.option("lo", "hi")]

    def formula(a: Array, b: Array, c: Array) -> Array:
        left = split(a, DTYPES[f"{first}{8 if instruction.name == 'dp4a' else 16}"]).astype(np.int32)
        return np.asarray((left * split(b, DTYPES[f"{second}8"])[..., part]).sum(axis=-1) + c)

    return computes(instruction, formula, "s32")


_PER_ELEMENT: dict[str, Formula] = {
    "vadd": np.add,
    "vsub": np.subtract,
    "vabsdiff": lambda a, b: abs(a - b),
    "vmin": np.minimum,
    "vmax": np.maximum,
}


@decodes(*(f"{name}{count}" for name in _PER_ELEMENT for count in (2, 4)))
def packed(instruction: Instruction) -> Step | None:
    operation, width = _PER_ELEMENT[instruction.name[:-1]], 32 // int(instruction.name[-1])
    result, first, second = (DTYPES[f"{each[0]}{width}"] for each in instruction.types)

    def formula(a: Array, b: Array, c: Array) -> Array:
        values = operation(split(a, first).astype(np.int32), split(b, second))
        if "add" in instruction.modifiers:
            return np.asarray(values.sum(axis=-1) + c)
        if "sat" in instruction.modifiers:
            values = values.clip(np.iinfo(result).min, np.iinfo(result).max)
        return join(values.astype(result))

    return computes(instruction, formula, "b32")
