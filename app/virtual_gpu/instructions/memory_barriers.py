"""`mbarrier`: a barrier that lives in 8 bytes of shared memory.

Its bits are opaque. Here they are, lowest first: 24 of arrivals so far, 24 of arrivals expected, and the phase.
"""

from collections.abc import Iterator

import numpy as np

from app.virtual_gpu.batch import Batch
from app.virtual_gpu.datatypes import DTYPES, Array, both
from app.virtual_gpu.instructions.async_copy import wait
from app.virtual_gpu.instructions.load_store import address_reader, routes, space_of
from app.virtual_gpu.instructions.operands import Step, computes, decodes, value_of, writer
from app.virtual_gpu.memory.threads import Threads
from app.virtual_gpu.program import Instruction

_EXPECTED, _PHASE, _COUNT = 24, 48, (1 << 24) - 1


def _arrived(state: int, count: int, drops: bool) -> int:
    state += count
    if drops:
        state -= count + (count << _EXPECTED)
    expected = state >> _EXPECTED & _COUNT
    return ((state >> _PHASE) + 1) % 2 << _PHASE | expected << _EXPECTED if state & _COUNT >= expected else state


def _by_barrier(threads: Threads, places: Array) -> Iterator[tuple[int, Array]]:
    for place in np.unique(threads.pick(places)).tolist():
        yield place, both(threads.mask, places == place)


def _arrive(batch: Batch, instruction: Instruction, position: int, counts: Array) -> Array:
    address = instruction.operands[position]
    space = space_of(instruction, address)

    def apply(elements: Array, index: Array, threads: Threads) -> Array:
        found = np.empty(len(index), np.uint64)
        for turn, (place, count) in enumerate(zip(index.tolist(), threads.pick(counts).tolist(), strict=True)):
            found[turn] = state = int(elements[place])
            elements[place] = _arrived(state, count, "arrive_drop" in instruction.modifiers)
        return found

    ((memory, threads, places),) = routes(batch, space, address_reader(address, space)(batch), instruction.line)
    for place, mask in _by_barrier(threads, places):
        batch.warps.release(mask, place)
    return np.asarray(memory.update(threads, places, 8, apply, signals=True, acquires=False))


@decodes("mbarrier")
def memory_barrier(instruction: Instruction) -> Step | None:
    action, operands = instruction.modifiers[0], instruction.operands
    if action == "inval":
        return lambda batch: None
    if action == "pending_count":
        return computes(instruction, lambda state: (state >> _EXPECTED & _COUNT) - (state & _COUNT), "b32", ["b64"])
    if action in ("arrive", "arrive_drop") and "expect_tx" not in instruction.modifiers:
        write, count = writer(operands[0], DTYPES["b64"]), operands[2] if len(operands) > 2 else 1
        return lambda batch: write(batch, _arrive(batch, instruction, 1, value_of(batch, count, "u32")))
    if action not in ("init", "test_wait"):
        return None
    address = operands[action != "init"]
    space = space_of(instruction, address)
    locate = address_reader(address, space)

    def initialise(batch: Batch) -> None:
        ((memory, threads, places),) = routes(batch, space, locate(batch), instruction.line)
        memory.store(threads, places, value_of(batch, operands[1], "u32").astype(np.uint64) << _EXPECTED, "signal")

    def test(batch: Batch) -> None:
        ((memory, threads, places),) = routes(batch, space, locate(batch), instruction.line)
        by_parity = "parity" in instruction.modifiers
        awaited = value_of(batch, operands[2], "u32") if by_parity else value_of(batch, operands[2], "u64") >> _PHASE
        batch.polls += 1
        phase = memory.load(threads, places, 8, "volatile") >> _PHASE
        for place, mask in _by_barrier(threads.among(phase != awaited & 1), places):
            batch.warps.acquire(mask, place)
        writer(operands[0], DTYPES["pred"])(batch, phase != awaited & 1)

    return initialise if action == "init" else test


@decodes("cp")
def arrive_after_copies(instruction: Instruction) -> Step | None:
    if instruction.modifiers[:3] != ["async", "mbarrier", "arrive"]:
        return None

    def step(batch: Batch) -> None:
        wait(batch, -1)
        if "noinc" in instruction.modifiers:
            _arrive(batch, instruction, 0, np.ones((1, 1), np.uint32))

    return step
