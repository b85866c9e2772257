"""Moves the fragments that tensor cores multiply: `wmma.load`, `wmma.store`, `ldmatrix` and `movmatrix`."""

import numpy as np

from app.virtual_gpu.batch import Batch
from app.virtual_gpu.datatypes import DTYPES, UNSIGNED, WARP, Array, stack
from app.virtual_gpu.errors import Access
from app.virtual_gpu.instructions.load_store import address_reader, load_from, routes, space_of
from app.virtual_gpu.instructions.matrix import NARROW, TYPES, kinds_of, register_type, shape_of
from app.virtual_gpu.instructions.operands import Step, as_list, computes, decodes, reader, value_of, writer
from app.virtual_gpu.memory.threads import check_alignment, unit
from app.virtual_gpu.program import Instruction


class _Fragment:
    """A tile in memory is a number of lines, a stride apart. The lanes move it in chunks, and then trade elements."""

    def __init__(self, instruction: Instruction) -> None:
        (action, which), kind = instruction.modifiers[:2], kinds_of(instruction)[0]
        (m, n, k), self._in_a_byte = shape_of(instruction), NARROW.get(kind, 1)
        k, self._element = k // self._in_a_byte, UNSIGNED[1 if kind in NARROW else TYPES[kind].itemsize]
        registers, address = instruction.operands[:2] if action == "load" else instruction.operands[1::-1]
        self._registers, self._bits = as_list(registers), register_type(kind)
        self._space, self._line = space_of(instruction, address), instruction.line
        self._locate = address_reader(address, self._space)
        rows, columns = {"a": (m, k), "b": (n, k)}.get(which, (m, n))
        packed = self._bits.itemsize // self._element.itemsize
        width = packed if which in "ab" else 2  # neighbouring elements that a lane holds
        lane, element = np.arange(WARP)[:, None], np.arange(len(self._registers) * packed)
        across, down = np.divmod(element // width, rows // 8)
        row, column = 8 * down + lane // 4, ((4 * across + lane % 4) * width + element % width) % columns
        along_rows = ("row" in instruction.modifiers) != (which == "b")
        self._held = row * columns + column if along_rows else column * rows + row
        """For each lane, where its elements are in the tile."""
        length = columns if along_rows else rows
        self._stride = instruction.operands[2] if len(instruction.operands) > 2 else length * self._in_a_byte
        self._line_bytes, self._tile_bytes = length * self._element.itemsize, rows * columns * self._element.itemsize
        self._chunk = min(16, self._line_bytes, self._tile_bytes // WARP)

    def _addresses(self, batch: Batch, access: Access) -> list[Array]:
        """Each lane's chunks."""
        base, stride = self._locate(batch), value_of(batch, self._stride, "s32").astype(np.int64)
        pitch = stride // self._in_a_byte * self._element.itemsize
        check_alignment(batch.threads(self._line).harmless(base | pitch), 16, access, self._space or "global")
        first = batch.lane.astype(np.int64) * self._chunk
        places = (np.divmod(first + each, self._line_bytes) for each in range(0, self._tile_bytes, WARP * self._chunk))
        return [base + line * pitch + offset for line, offset in places]

    def load(self, batch: Batch) -> None:
        addresses = self._addresses(batch, "read")
        chunks = [load_from(batch, self._space, each, self._chunk, self._line) for each in addresses]
        tiles = np.concatenate([batch.by_warp(each) for each in chunks], axis=-1).view(self._element)
        words = tiles.take(self._held, axis=-1).view(self._bits).reshape(len(tiles), batch.shape[1], -1)
        for position, register in enumerate(self._registers):
            writer(register, self._bits)(batch, np.ascontiguousarray(words[..., position]))
        batch.warps.clock.tick()

    def store(self, batch: Batch) -> None:
        words = stack([np.broadcast_to(reader(each, self._bits)(batch), batch.shape) for each in self._registers])
        held = words.view(self._element).reshape(len(words), -1, self._held.size)
        chunks = held.take(self._held.argsort(axis=None), axis=-1).view(unit(self._chunk))
        for position, addresses in enumerate(self._addresses(batch, "write")):
            values = chunks[..., position * WARP : (position + 1) * WARP].reshape(batch.shape)
            for memory, threads, places in routes(batch, self._space, addresses, self._line):
                memory.store(threads, places, values)
        batch.warps.clock.tick()


@decodes("wmma")
def move_fragment(instruction: Instruction) -> Step | None:
    if (action := instruction.modifiers[0]) == "mma":
        return None
    fragment = _Fragment(instruction)
    return fragment.load if action == "load" else fragment.store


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

    transposes, count = "trans" in instruction.modifiers, len(targets)

    def step(batch: Batch) -> None:
        # Each of the first 8, 16 or 32 lanes names a row. The other lanes' addresses don't count.
        named = batch.by_warp(locate(batch))
        named = named if count == 4 else np.tile(named[..., : 8 * count], 4 // count)
        rows = load_from(batch, space, named.reshape(len(named), -1), 16, instruction.line)
        blocks = len(rows)
        tiles = np.ascontiguousarray(rows).view(np.uint16).reshape(blocks, -1, 4, 8, 8)[:, :, :count]
        tiles = tiles.transpose(2, 0, 1, 4, 3) if transposes else tiles.transpose(2, 0, 1, 3, 4)
        words = np.ascontiguousarray(tiles).reshape(count, blocks, -1).view(np.uint32)
        for write, tile in zip(writers, words, strict=True):
            write(batch, tile)
        batch.warps.clock.tick()

    return step


@decodes("movmatrix")
def move_matrix(instruction: Instruction) -> Step | None:
    return computes(instruction, lambda a: a if a.shape[1] == 1 and not a.any() else _transposed(a), "b32")
