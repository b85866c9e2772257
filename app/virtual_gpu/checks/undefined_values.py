"""Follows values that were read from unwritten shared memory, or in a race. Using one is the fault, not reading it.

A value's origin is one more than the line that read unwritten memory, or `_RACES` more than its place in `Batch.races`.
"""

from functools import reduce

import numpy as np

from app.virtual_gpu.batch import Batch
from app.virtual_gpu.datatypes import Array, both
from app.virtual_gpu.errors import Fault, on_line
from app.virtual_gpu.instructions.operands import value_of
from app.virtual_gpu.program import Address, Instruction, Operand, Register

_DEFINED = np.zeros((1, 1), np.uint16)
_RACES = 1 << 15
_SPREADING = {
    *("add", "sub", "mul", "mad", "fma", "div", "rem", "abs", "neg", "min", "max", "sqrt", "rsqrt", "rcp"),
    *("ex2", "lg2", "sin", "cos", "tanh", "cvt", "cvta", "setp", "set", "not", "xor", "mov", "shl", "shr"),
}
"""The results of the others may not depend on every operand, so they count as defined."""


def origin_of(batch: Batch, operand: Operand) -> Array:
    return batch.undefined.get(operand.number, _DEFINED) if isinstance(operand, Register) else _DEFINED


def assign(batch: Batch, number: int, origins: Array) -> None:
    if batch.mask is not None:
        origins = np.where(batch.mask, origins, batch.undefined.get(number, _DEFINED))
    if origins.any():
        batch.undefined[number] = origins
    else:
        batch.undefined.pop(number, None)


def take_doubts(batch: Batch, numbers: list[int]) -> None:
    """These registers have just been loaded."""
    for threads, race in batch.memory.doubts:
        lines = [(each.line, each.other_line) for each in batch.races]
        position = lines.index((race.line, race.other_line)) if (race.line, race.other_line) in lines else len(lines)
        batch.races[position : position + 1] = [race]
        for number in numbers:
            origins = np.where(threads, np.uint16(_RACES + position), batch.undefined.get(number, _DEFINED))
            assign(batch, number, origins)


def check_use(batch: Batch, numbers: list[int], line: int, use: str, *, may_race: bool = False) -> None:
    """With `may_race`, an outdated value is harmless: it is only a guess, which an atomic will check."""
    for number in numbers:
        origins = batch.undefined.get(number, _DEFINED) * batch.active
        origin = int((origins * (origins < _RACES) if may_race else origins).max())
        if origin >= _RACES:
            raise batch.races[origin - _RACES]
        if origin:
            raise Fault(
                "uninitialised",
                f"shared memory that was never written is read{on_line(origin - 1)}, "
                f"and the value {use}{on_line(line)}",
                line=origin - 1,
                other_line=line,
                access="read",
                space="shared",
            )


def follow(batch: Batch, instruction: Instruction) -> None:
    """Executes an instruction while some register is undefined. Loads, stores and shuffles do their own part."""
    undefined = batch.undefined
    origins = _DEFINED
    if any(each in undefined for each in instruction.reads):
        bases = [each.base.number for each in instruction.operands if isinstance(each, Address) and each.base]
        check_use(batch, bases, instruction.line, "is used in an address")
        origins = _result(batch, instruction)
    if instruction.name != "shfl":
        for number in instruction.writes:
            if origins is not _DEFINED or number in undefined:
                assign(batch, number, origins)
    instruction.step(batch)
    for number in instruction.last_uses:
        if number in undefined:
            assign(batch, number, _DEFINED)


def _result(batch: Batch, instruction: Instruction) -> Array:
    sources = instruction.operands[1:]
    if instruction.name == "selp":
        first, second, choice = (origin_of(batch, each) for each in sources)
        return np.asarray(np.maximum(np.where(value_of(batch, sources[2], "pred"), first, second), choice))
    if instruction.name not in _SPREADING:
        return _DEFINED
    if isinstance(sources[0], list) or (instruction.name == "cvt" and len(sources) > 1):  # packs its operands
        parts = sources[0] if isinstance(sources[0], list) else sources
        return reduce(np.minimum, (origin_of(batch, each) for each in parts))
    origins: Array = reduce(np.maximum, (origin_of(batch, each) for each in sources))
    if instruction.name in ("mul", "mad") and instruction.option("lo", "hi", "wide"):
        first, second = (value_of(batch, each, instruction.types[0]) for each in sources[:2])
        origins = origins * both(first != 0, second != 0)
    return origins
