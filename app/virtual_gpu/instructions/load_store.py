"""Loads and stores, in any state space."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from app.virtual_gpu.batch import Batch
from app.virtual_gpu.checks import undefined_values
from app.virtual_gpu.datatypes import DTYPES, UNSIGNED, Array, split, stack
from app.virtual_gpu.instructions.operands import Reader, Step, as_list, decodes, reader, writer
from app.virtual_gpu.memory.threads import Strength, Threads, unit
from app.virtual_gpu.program import WINDOWS, Address, Instruction, Operand, Register

Route = tuple[Any, Threads, Array]
"""A memory, the threads that go to it, and their addresses in it."""


def space_of(instruction: Instruction, address: Address) -> str | None:
    return address.space or instruction.option("global", "shared", "local", "const")


def address_reader(address: Address, space: str | None) -> Reader:
    offset = address.offset + (WINDOWS["const"] if space == "const" else 0)
    if address.base is None:
        return reader(offset, DTYPES["s64"])
    if address.base.size == 8:
        read = reader(address.base, DTYPES["s64"])
        return (lambda batch: read(batch) + offset) if offset else read
    read = reader(address.base, DTYPES["s32"])
    return lambda batch: read(batch).astype(np.int64) + offset


def routes(batch: Batch, space: str | None, addresses: Array, line: int) -> Iterator[Route]:
    threads = batch.threads(line)
    if space:
        yield (
            (batch.shared if space == "shared" else batch.local if space == "local" else batch.memory),
            threads,
            addresses,
        )
        return
    addresses = threads.harmless(addresses)
    windows = (addresses + (1 << 31)) >> 32  # a little below a window still counts as in it
    shared, local = windows == WINDOWS["shared"] >> 32, windows == WINDOWS["local"] >> 32
    for memory, inside, start in (
        (batch.shared, shared, WINDOWS["shared"]),
        (batch.local, local, WINDOWS["local"]),
        (batch.memory, ~(shared | local), 0),
    ):
        if inside.any():
            yield memory, threads if inside.all() else threads.among(inside), addresses - start


def strength_of(instruction: Instruction) -> Strength:
    if "guess" in instruction.modifiers:
        return "guess"
    if instruction.option("relaxed", "acquire", "release", "mmio"):
        return "signal"
    return "volatile" if instruction.option("volatile", "cv") else "plain"


def fence(batch: Batch, instruction: Instruction) -> None:
    batch.warps.release(batch.mask)
    if batch.memory.order and "cta" not in instruction.modifiers:
        batch.memory.order.fence(batch.threads(instruction.line))


def load_from(
    batch: Batch,
    space: str | None,
    addresses: Array,
    size: int,
    line: int,
    *,
    strength: Strength = "plain",
    after: Callable[[Route], None] | None = None,
) -> Array:
    result: Array | None = None
    for route in routes(batch, space, addresses, line):
        memory, threads, places = route
        values = memory.load(threads, places, size, strength)
        result = values if result is None or threads.mask is None else np.where(threads.mask, values, result)
        if after:
            after(route)
    assert result is not None
    return result


@decodes("ld", "ldu")
def load(instruction: Instruction) -> Step | None:
    targets, address = as_list(instruction.operands[0]), instruction.operands[1]
    dtype, space = DTYPES[instruction.modifiers[-1]], space_of(instruction, address)
    locate, writers = address_reader(address, space), [writer(each, dtype) for each in targets]
    size, strength = dtype.itemsize * len(targets), strength_of(instruction)

    def step(batch: Batch) -> None:
        def note_unwritten(route: Route) -> None:
            memory, threads, places = route
            if memory is batch.shared and memory.unwritten:
                origins = memory.unwritten.origins(threads, places, dtype.itemsize, len(targets))
                for position, target in enumerate(targets):
                    if origins is not None and target:
                        undefined_values.assign(batch, target.number, origins[..., position])

        batch.polls += strength in ("signal", "guess")
        batch.memory.doubts.clear()
        values = load_from(batch, space, locate(batch), size, instruction.line, strength=strength, after=note_unwritten)
        if batch.memory.doubts:
            undefined_values.take_doubts(batch, instruction.writes)
        parts = split(values, dtype)
        for position, write in enumerate(writers):
            write(batch, np.ascontiguousarray(parts[..., position]))

    return step


def pass_on_undefined(batch: Batch, route: Route, sources: list[Operand], size: int, *, may_race: bool = False) -> None:
    memory, threads, places = route
    if memory is batch.memory:
        numbers = [each.number for each in sources if isinstance(each, Register)]
        undefined_values.check_use(batch, numbers, threads.line, "is stored in global memory", may_race=may_race)
    elif memory is batch.shared and memory.unwritten and not may_race:
        for position, source in enumerate(sources):
            if (origins := undefined_values.origin_of(batch, source)).any():
                marked = threads.among(origins != 0)
                memory.unwritten.mark(marked, threads.harmless(places) + position * size, size, origins)


@decodes("st")
def store(instruction: Instruction) -> Step | None:
    address, sources = instruction.operands[0], as_list(instruction.operands[1])
    dtype, space = DTYPES[instruction.modifiers[-1]], space_of(instruction, address)
    locate, readers = address_reader(address, space), [reader(each, dtype) for each in sources]
    whole, strength = unit(dtype.itemsize * len(sources)), strength_of(instruction)

    def step(batch: Batch) -> None:
        if "release" in instruction.modifiers:
            fence(batch, instruction)
        values = stack([read(batch).view(UNSIGNED[dtype.itemsize]) for read in readers]).view(whole)[..., 0]
        for route in routes(batch, space, locate(batch), instruction.line):
            memory, threads, places = route
            memory.store(threads, places, values, strength)
            if batch.undefined:
                pass_on_undefined(batch, route, sources, dtype.itemsize)

    return step
