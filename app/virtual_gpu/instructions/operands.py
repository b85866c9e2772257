"""How an instruction is registered, and how it reads and writes its operands."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from app.virtual_gpu.batch import Batch
from app.virtual_gpu.datatypes import DTYPES, UNSIGNED, Array
from app.virtual_gpu.program import Instruction, Operand, Register

Step = Callable[[Batch], None]
Reader = Callable[[Batch], Array]
Writer = Callable[[Batch, Array], None]
Formula = Callable[..., Any]
Decoder = Callable[[Instruction], Step | None]
"""Gives None for a form that it doesn't know."""

DECODERS: dict[str, list[Decoder]] = {}


def decodes(*names: str) -> Callable[[Decoder], Decoder]:
    def register(decoder: Decoder) -> Decoder:
        for name in names:
            DECODERS.setdefault(name, []).append(decoder)
        return decoder

    return register


def constant(value: Operand, dtype: np.dtype[Any]) -> Array:
    if dtype.kind not in "iub":
        return np.full((1, 1), value).astype(dtype)
    if not isinstance(value, int):
        value = int(value.view(UNSIGNED[value.itemsize]))
    if dtype.kind == "b":
        return np.full((1, 1), value != 0)
    return np.array([[value % (1 << 8 * dtype.itemsize)]], UNSIGNED[dtype.itemsize]).view(dtype)


def reader(operand: Operand, dtype: np.dtype[Any]) -> Reader:
    if isinstance(operand, Register):
        return _register_reader(operand, dtype)
    value = constant(operand, dtype)
    return lambda batch: value


@lru_cache(maxsize=1 << 14)
def _register_reader(register: Register, dtype: np.dtype[Any]) -> Reader:
    number, size, negated = register

    def read(batch: Batch) -> Array:
        value: Array | None = batch.registers[number]
        if value is None:
            return constant(-1, UNSIGNED[size]).view(dtype) if size > 1 else np.zeros((1, 1), dtype)  # never written
        return value if value.dtype is dtype else value.view(dtype)

    if negated:
        return lambda batch: ~read(batch)
    if size != dtype.itemsize:
        whole = _register_reader(register, UNSIGNED[size])
        return lambda batch: whole(batch).astype(UNSIGNED[dtype.itemsize]).view(dtype)
    return read


def writer(operand: Operand, dtype: np.dtype[Any]) -> Writer:
    if operand is None:
        return lambda batch, value: None
    number, size = operand.number, operand.size
    if size == dtype.itemsize:
        return lambda batch, value: batch.write(
            number, value if value.dtype is dtype else value.astype(dtype, copy=False)
        )
    extended = dtype if dtype.kind == "i" else UNSIGNED[dtype.itemsize]
    return lambda batch, value: batch.write(
        number, value.astype(dtype, copy=False).view(extended).astype(UNSIGNED[size])
    )


def value_of(batch: Batch, operand: Operand, kind: str) -> Array:
    return reader(operand, DTYPES[kind])(batch)


def as_list(operand: Operand) -> list[Operand]:
    return operand if isinstance(operand, list) else [operand]


def computes(instruction: Instruction, formula: Formula, result: str, sources: Sequence[str] | None = None) -> Step:
    """An instruction whose first operand is a function of the others. These have the result's type unless told."""
    target, *operands = instruction.operands
    write = writer(target, DTYPES[result])
    kinds = sources or [result] * len(operands)
    readers = [reader(each, DTYPES[kind]) for each, kind in zip(operands, kinds, strict=True)]
    if isinstance(formula, np.ufunc) and formula.nin != len(readers):
        raise ValueError("NumPy would write to the last operand")
    if len(readers) == 2:
        first, second = readers
        return lambda batch: write(batch, formula(first(batch), second(batch)))
    return lambda batch: write(batch, formula(*[read(batch) for read in readers]))
