"""Moves the fragments that tensor cores multiply: `wmma.load`, `wmma.store`, `ldmatrix` and `movmatrix`."""

import numpy as np

from app.virtual_gpu.batch import Batch
from app.virtual_gpu.datatypes import DTYPES, UNSIGNED, WARP, Array, join, split, stack
from app.virtual_gpu.instructions.load_store import address_reader, load_from, routes, space_of
from app.virtual_gpu.instructions.matrix import NARROW, TYPES, kinds_of, register_type, shape_of
from app.virtual_gpu.instructions.operands import Step, as_list, computes, decodes, reader, value_of, writer
from app.virtual_gpu.memory.threads import check_alignment
from app.virtual_gpu.program import Instruction


@decodes("wmma")
def move_fragment(instruction: Instruction) -> Step | None:
    (action, which), kind = instruction.modifiers[:2], kinds_of(instruction)[0]
    if action == "mma":
        return None
    (m, n, k), in_a_byte = shape_of(instruction), NARROW.get(kind, 1)
    k, size = k // in_a_byte, 1 if kind in NARROW else TYPES[kind].itemsize
    registers, address = instruction.operands[:2] if action == "load" else instruction.operands[1::-1]
    registers, bits, space = as_list(registers), register_type(kind), space_of(instruction, address)
    rows, columns = {"a": (m, k), "b": (n, k)}.get(which, (m, n))
    packed = bits.itemsize // size
    width = packed if which in "ab" else 2  # neighbouring elements that a lane holds
    along_rows = ("row" in instruction.modifiers) != (which == "b")
    stride = instruction.operands[2] if len(instruction.operands) > 2 else columns * in_a_byte if along_rows else rows
    locate = address_reader(address, space)

    def addresses(batch: Batch) -> list[Array]:
        lane, base, step = batch.lane.astype(np.int64), locate(batch), value_of(batch, stride, "s32").astype(np.int64)
        step //= in_a_byte
        threads = batch.threads(instruction.line)
        check_alignment(
            threads.harmless(base | step * size), 16, "read" if action == "load" else "write", space or "global"
        )
        places = []
        for element in range(len(registers) * packed):
            across, down = divmod(element // width, rows // 8)
            row, column = 8 * down + lane // 4, ((4 * across + lane % 4) * width + element % width) % columns
            places.append(base + size * (row * step + column if along_rows else column * step + row))
        return places

    def load(batch: Batch) -> None:
        values = [load_from(batch, space, each, size, instruction.line) for each in addresses(batch)]
        for position, register in enumerate(registers):
            writer(register, bits)(batch, join(stack(values[position * packed : (position + 1) * packed])))

    def store(batch: Batch) -> None:
        values = [split(reader(each, bits)(batch), UNSIGNED[size]) for each in registers]
        for element, each in enumerate(addresses(batch)):
            for memory, threads, places in routes(batch, space, each, instruction.line):
                memory.store(threads, places, values[element // packed][..., element % packed])
        batch.warps.clock.tick()

    return load if action == "load" else store


def _transposed(tiles: Array) -> Array:
    """Of 16-bit tiles whose last axis is the lanes."""
    halves = np.ascontiguousarray(tiles).view(np.uint16).reshape(-1, 8, 8)
    return np.ascontiguousarray(halves.swapaxes(1, 2)).view(np.uint32).reshape(tiles.shape)


@decodes("ldmatrix")
def load_matrix(instruction: Instruction) -> Step | None:
    if "m8n8" not in instruction.modifiers:
        return None
    targets, address = as_list(instruction.operands[0]), instruction.operands[1]
    space = space_of(instruction, address)
    locate, writers = address_reader(address, space), [writer(each, DTYPES["b32"]) for each in targets]

    def step(batch: Batch) -> None:
        # Each of the first 8, 16 or 32 lanes names a row. The other lanes' addresses don't count.
        named = batch.by_warp(locate(batch))[..., np.arange(WARP) % (8 * len(targets))]
        rows = load_from(batch, space, named.reshape(len(named), -1), 16, instruction.line)
        tiles = np.ascontiguousarray(rows).view(np.uint32).reshape(len(rows), -1, 4, WARP)
        for position, write in enumerate(writers):
            tile = tiles[:, :, position]
            write(batch, (_transposed(tile) if "trans" in instruction.modifiers else tile).reshape(len(rows), -1))
        batch.warps.clock.tick()

    return step


@decodes("movmatrix")
def move_matrix(instruction: Instruction) -> Step | None:
    return computes(instruction, lambda a: a if a.shape[1] == 1 and not a.any() else _transposed(a), "b32")
