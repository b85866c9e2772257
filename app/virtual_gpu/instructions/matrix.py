"""The tensor cores: `mma`, `wmma`, `ldmatrix` and `movmatrix`.

Across a warp, one register holds a tile of 8 rows. Each row is spread over 4 neighbouring lanes.
"""

import re
from typing import Any

import numpy as np

from app.virtual_gpu.batch import Batch
from app.virtual_gpu.datatypes import DTYPES, UNSIGNED, WARP, Array, join, split, stack
from app.virtual_gpu.instructions.load_store import address_reader, load_from, routes, space_of
from app.virtual_gpu.instructions.operands import Step, as_list, computes, decodes, reader, value_of, writer
from app.virtual_gpu.instructions.rounding import widened
from app.virtual_gpu.memory.threads import check_alignment
from app.virtual_gpu.program import Instruction, Operand, Register

_TYPES = {**DTYPES, "e4m3": np.dtype("float8_e4m3fn"), "e5m2": np.dtype("float8_e5m2")}
_KEPT_FRAGMENTS = 24


def _shape(instruction: Instruction) -> tuple[int, int, int]:
    (found,) = filter(None, (re.fullmatch(r"m(\d+)n(\d+)k(\d+)", each) for each in instruction.modifiers))
    return int(found[1]), int(found[2]), int(found[3])


def _bits(kind: str) -> np.dtype[Any]:
    return UNSIGNED[8 if kind == "f64" else 4]


def _elements(value: Array, kind: str) -> Array:
    if kind in ("s4", "u4"):
        octets = split(value, DTYPES[f"{kind[0]}8"])
        return stack([octets << 4 >> 4, octets >> 4])
    return (
        widened(split(value & 0xFFFFE000 if kind == "tf32" else value, _TYPES[kind]))
        if kind[0] not in "su"
        else split(value, _TYPES[kind])
    )


def _operand(batch: Batch, registers: list[Operand], kind: str, rows: int, depth: int) -> Array:
    """A or transposed B, as (blocks or 1, warps, rows, depth). Tiles go down first, and then across."""
    owners = [batch.registers[each.number] if isinstance(each, Register) else None for each in registers]
    key = (kind, rows, *map(id, owners))
    if key in batch.fragments:  # a fragment is used for a whole row or column of products
        return batch.fragments[key][1]
    values = [reader(each, _bits(kind))(batch) for each in registers]
    matrix = np.empty((max(map(len, values)), batch.shape[1] // WARP, rows, depth))
    for position, value in enumerate(values):
        warps = batch.by_warp(value)
        tile = _elements(warps, kind).reshape(*warps.shape[:2], 8, -1)
        column, row = divmod(position, rows // 8)
        if column * tile.shape[-1] < depth:  # wmma's float16 fragments hold copies beyond that
            matrix[:, :, 8 * row : 8 * row + 8, column * tile.shape[-1] : (column + 1) * tile.shape[-1]] = tile
    if all(each is not None for each in owners):
        if len(batch.fragments) >= _KEPT_FRAGMENTS:
            del batch.fragments[next(iter(batch.fragments))]
        batch.fragments[key] = owners, matrix  # type: ignore[assignment]
    return matrix


def _accumulated(total: Array, kind: str, saturates: bool) -> Array:
    if kind == "f32":  # toward zero
        bits = total.view(np.uint64)
        bits &= 0xFFFFFFFFE0000000
    if kind == "s32":
        total = (total.clip(-(2**31), 2**31 - 1) if saturates else total).astype(np.int64)
    return total.astype(DTYPES[kind])


def _product(instruction: Instruction, kinds: list[str]) -> Step:
    (m, n, k), (d_kind, a_kind, b_kind, c_kind) = _shape(instruction), kinds
    d, a, b, c = (as_list(each) for each in instruction.operands)
    readers = [reader(each, DTYPES["b32" if c_kind == "f16" else c_kind]) for each in c]
    writers = [writer(each, DTYPES["b32" if d_kind == "f16" else d_kind]) for each in d]

    saturates = "satfinite" in instruction.modifiers

    def step(batch: Batch) -> None:
        product = _operand(batch, a, a_kind, m, k) @ _operand(batch, b, b_kind, n, k).swapaxes(-1, -2)
        addends = [read(batch) for read in readers]
        if c_kind == "f16":
            addends = [split(each, DTYPES["f16"])[..., half] for each in addends for half in (0, 1)]
        blocks = max(len(product), *map(len, addends))
        totals = np.empty((len(addends), blocks, batch.shape[1]))
        for position, addend in enumerate(addends):
            totals[position] = addend
        # Elements go in pairs along a row, then down the tiles, and then across them.
        by_tile = totals.reshape(n // 8, m // 8, 2, blocks, -1, WARP)
        for across in range(n // 8):
            tiles = np.ascontiguousarray(product[..., 8 * across : 8 * across + 8])
            by_tile[across] += tiles.reshape(len(product), -1, m // 8, WARP, 2).transpose(2, 4, 0, 1, 3)
        results = list(_accumulated(totals, d_kind, saturates))
        if d_kind == "f16":
            results = [join(stack(results[start : start + 2])) for start in range(0, len(results), 2)]
        for write, result in zip(writers, results, strict=True):
            write(batch, result)

    return step


def _kinds(instruction: Instruction) -> list[str]:
    return [each for each in instruction.modifiers if each in _TYPES or each in ("s4", "u4")]


@decodes("mma")
def multiply(instruction: Instruction) -> Step | None:
    kinds = _kinds(instruction)
    is_quad_pair = _shape(instruction) == (8, 8, 4) and "f64" not in kinds
    if len(kinds) != 4 or is_quad_pair or instruction.modifiers[0] != "sync":
        return None
    return _product(instruction, kinds)


@decodes("wmma")
def warp_matrix(instruction: Instruction) -> Step | None:
    kinds = _kinds(instruction)
    if instruction.modifiers[0] == "mma":
        if "b1" in instruction.modifiers:
            return None
        return _product(instruction, kinds if len(kinds) == 4 else [kinds[0], "f16", "f16", kinds[1]])
    return _move_fragment(instruction, kinds[0]) if kinds and kinds[0] in _TYPES else None


def _move_fragment(instruction: Instruction, kind: str) -> Step:
    action, which = instruction.modifiers[:2]
    (m, n, k), size = _shape(instruction), _TYPES[kind].itemsize
    registers, address = instruction.operands[:2] if action == "load" else instruction.operands[1::-1]
    registers, bits, space = as_list(registers), _bits(kind), space_of(instruction, address)
    rows, columns = {"a": (m, k), "b": (n, k)}.get(which, (m, n))
    packed = bits.itemsize // size
    width = packed if which in "ab" else 2  # neighbouring elements that a lane holds
    along_rows = ("row" in instruction.modifiers) != (which == "b")
    stride = instruction.operands[2] if len(instruction.operands) > 2 else columns if along_rows else rows
    locate = address_reader(address, space)

    def addresses(batch: Batch) -> list[Array]:
        lane, base, step = batch.lane.astype(np.int64), locate(batch), value_of(batch, stride, "s32").astype(np.int64)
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
