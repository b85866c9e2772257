"""`atom` and `red`. Threads that meet at one address take their turns in the order of their numbers."""

from typing import Any

import numpy as np

from app.virtual_gpu.batch import Batch
from app.virtual_gpu.checks import undefined_values
from app.virtual_gpu.datatypes import DTYPES, ELEMENTS, UNSIGNED, Array, join, split
from app.virtual_gpu.instructions.load_store import (
    address_reader,
    fence,
    pass_on_undefined,
    routes,
    space_of,
)
from app.virtual_gpu.instructions.operands import Formula, Step, decodes, reader, writer
from app.virtual_gpu.instructions.rounding import flushed
from app.virtual_gpu.memory.threads import Threads
from app.virtual_gpu.program import Instruction, Operand

REDUCTIONS: dict[str, np.ufunc] = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
_OPERATIONS: dict[str, Formula] = {
    **REDUCTIONS,
    "exch": lambda old, new: new,
    "cas": lambda old, expected, new: np.where(old == expected, new, old),
    "inc": lambda old, limit: np.where(old >= limit, 0, old + 1),
    "dec": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
}


def _in_turns(operation: Formula, elements: Array, index: Array, operands: list[Array]) -> Array:
    """Returns what each thread found."""
    order = np.argsort(index, kind="stable")
    places = index[order]
    edges = np.concatenate([[True], places[1:] != places[:-1], [True]]).nonzero()[0]
    starts, counts = edges[:-1], edges[1:] - edges[:-1]
    found = np.empty(len(index), elements.dtype)
    if len(starts) < counts.max() and (isinstance(operation, np.ufunc) or len(operands) == 2):
        for start, count in zip(starts, counts, strict=True):
            turns = order[start : start + count]
            place, values = index[turns[0]], [each[turns] for each in operands]
            found[turns], elements[place] = _at_one_address(operation, elements[place : place + 1], values)
        return found
    for turn in range(counts.max()):
        starts, counts = starts[counts > turn], counts[counts > turn]
        turns = order[starts + turn]
        found[turns] = old = elements[index[turns]]
        elements[index[turns]] = operation(old, *(each[turns] for each in operands))
    return found


def _at_one_address(operation: Formula, first: Array, operands: list[Array]) -> tuple[Array, Any]:
    if isinstance(operation, np.ufunc):
        history = operation.accumulate(np.concatenate([first, operands[0]]), dtype=first.dtype)
        return history[:-1], history[-1]
    (expected, new), value, start = operands, first[0], 0
    found = np.empty_like(new)
    while (swaps := np.flatnonzero((expected[start:] == value) & (new[start:] != value))).size:
        end = start + int(swaps[0]) + 1
        found[start:end], value, start = value, new[end - 1], end
    found[start:] = value
    return found, value


@decodes("atom", "red")
def atomic(instruction: Instruction) -> Step | None:
    name, kind = instruction.option(*_OPERATIONS), instruction.modifiers[-1]
    if name is None or instruction.option("v2", "v4", "v8"):
        return None
    operands: list[Operand] = instruction.operands if instruction.name == "atom" else [None, *instruction.operands]
    target, address, *sources = operands
    sources = sources[: 2 if name == "cas" else 1]
    dtype, space, operation = DTYPES[kind], space_of(instruction, address), _OPERATIONS[name]
    bits = UNSIGNED[dtype.itemsize]
    locate, write, readers = (
        address_reader(address, space),
        writer(target, bits),
        [reader(each, dtype) for each in sources],
    )
    is_used = target is not None and target.number not in instruction.last_uses
    signals, acquires = name in ("cas", "exch"), is_used or bool(instruction.option("acquire"))

    def on_pairs(old: Array, new: Array) -> Array:
        return join(operation(split(old, ELEMENTS[kind]), split(new, ELEMENTS[kind])))

    def step(batch: Batch) -> None:
        values = [read(batch) for read in readers]
        if instruction.option("release", "acq_rel"):
            fence(batch, instruction)

        def apply(elements: Array, index: Array, threads: Threads) -> Array:
            operands = [threads.pick(each) for each in values]
            if kind == "f32" and space == "global":
                operands = [flushed(each) for each in operands]
            return _in_turns(on_pairs if kind in ELEMENTS else operation, elements.view(dtype), index, operands).view(
                bits
            )

        result = np.zeros((1, 1), bits)
        for route in routes(batch, space, locate(batch), instruction.line):
            memory, threads, places = route
            result = result | memory.update(threads, places, bits.itemsize, apply, signals=signals, acquires=acquires)
            if batch.undefined:
                pass_on_undefined(batch, route, sources[-1:], bits.itemsize, may_race=name == "cas")
            if is_used and memory is batch.shared and memory.unwritten:
                origins = memory.unwritten.origins(threads, places, bits.itemsize, 1)
                if origins is not None:
                    undefined_values.assign(batch, target.number, origins[..., 0])
        batch.polls += is_used
        write(batch, result)

    return step
