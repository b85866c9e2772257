"""The products of the tensor cores: `mma` and `wmma.mma`.

Across a warp, one register holds a tile of 8 rows. Each row is spread over 4 neighbouring lanes.
"""

import re
from typing import Any

import numpy as np

from app.virtual_gpu.batch import Batch
from app.virtual_gpu.datatypes import DTYPES, UNSIGNED, WARP, Array, join, split, stack
from app.virtual_gpu.instructions.operands import Reader, Step, as_list, decodes, reader, value_of, writer
from app.virtual_gpu.instructions.rounding import widened
from app.virtual_gpu.memory.threads import unit
from app.virtual_gpu.program import Instruction, Operand

TYPES = {**DTYPES, "e4m3": np.dtype("float8_e4m3fn"), "e5m2": np.dtype("float8_e5m2")}
NARROW = {"s4": 2, "u4": 2, "b1": 8}
"""How many elements of each fit in a byte."""


def shape_of(instruction: Instruction) -> tuple[int, int, int]:
    (found,) = filter(None, (re.fullmatch(r"m(\d+)n(\d+)k(\d+)", each) for each in instruction.modifiers))
    return int(found[1]), int(found[2]), int(found[3])


def register_type(kind: str) -> np.dtype[Any]:
    return UNSIGNED[8 if kind == "f64" else 4]


def _elements(value: Array, kind: str) -> Array:
    if kind == "b1":
        return np.unpackbits(split(value, DTYPES["u8"]), axis=-1, bitorder="little")
    if kind in NARROW:
        octets = split(value, DTYPES[f"{kind[0]}8"])
        return stack([octets << 4 >> 4, octets >> 4])
    return (
        widened(split(value & 0xFFFFE000 if kind == "tf32" else value, TYPES[kind]))
        if kind[0] not in "su"
        else split(value, TYPES[kind])
    )


def _planes(values: list[Array], threads: int, dtype: np.dtype[Any]) -> Array:
    """As (values, blocks or 1, threads)."""
    planes = np.empty((len(values), max(map(len, values)), threads), dtype)
    for position, value in enumerate(values):
        planes[position] = value
    return planes


def _operand_reader(registers: list[Operand], kind: str, rows: int, depth: int) -> Reader:
    """A or transposed B, as (blocks or 1, warps, rows, depth). Tiles go down first, and then across."""
    bits = register_type(kind)
    readers, tile_row = [reader(each, bits) for each in registers], unit(4 * bits.itemsize)

    def read(batch: Batch) -> Array:
        planes = _planes([each(batch) for each in readers], batch.shape[1], bits)
        blocks, warps = planes.shape[1], batch.shape[1] // WARP
        columns = planes.view(tile_row).reshape(-1, rows // 8, blocks, warps, 8)
        words = np.empty((blocks, warps, rows // 8, 8, len(columns)), tile_row)
        for position, column in enumerate(columns):
            words[..., position] = column.transpose(1, 2, 0, 3)
        elements = _elements(words.view(bits), kind).reshape(blocks, warps, rows, -1)
        return elements[..., :depth].astype(np.float64, copy=False)  # wmma's float16 fragments hold copies beyond that

    return read


def _accumulated(total: Array, kind: str, saturates: bool) -> Array:
    if kind == "f32":  # toward zero
        bits = total.view(np.uint64)
        bits &= 0xFFFFFFFFE0000000
    if kind == "s32":
        total = (total.clip(-(2**31), 2**31 - 1) if saturates else total).astype(np.int64)
    return total.astype(DTYPES[kind])


def _product(instruction: Instruction, kinds: list[str]) -> Step:
    (m, n, k), (d_kind, a_kind, b_kind, c_kind) = shape_of(instruction), kinds
    d, a, b, c = (as_list(each) for each in instruction.operands[:4])
    readers = [reader(each, DTYPES["b32" if c_kind == "f16" else c_kind]) for each in c]
    writers = [writer(each, DTYPES["b32" if d_kind == "f16" else d_kind]) for each in d]

    saturates, is_sparse = "satfinite" in instruction.modifiers, len(instruction.operands) > 4
    read_left, read_right = _operand_reader(a, a_kind, m, k >> is_sparse), _operand_reader(b, b_kind, n, k)

    def step(batch: Batch) -> None:
        left, right = read_left(batch), read_right(batch).swapaxes(-1, -2)
        if is_sparse:
            metadata, selector = instruction.operands[4:]
            left = _expanded(batch, left, value_of(batch, metadata, "b32"), selector, a_kind)
        product = left @ (1 - right) + (1 - left) @ right if "xor" in instruction.modifiers else left @ right
        addends = [read(batch) for read in readers]
        if c_kind == "f16":
            addends = [split(each, DTYPES["f16"])[..., half] for each in addends for half in (0, 1)]
        # Elements go in pairs along a row, then down the tiles, and then across them.
        tiles = np.ascontiguousarray(product.view("V64").transpose(3, 0, 1, 2)).view(np.float64)
        by_register = tiles.reshape(n // 8, len(product), -1, m // 8, WARP, 2).transpose(0, 3, 5, 1, 2, 4)
        sums = _planes(addends, batch.shape[1], addends[0].dtype)
        sums = sums.reshape(n // 8, m // 8, 2, sums.shape[1], -1, WARP)
        totals = np.add(by_register, sums, order="C").reshape(len(addends), -1, batch.shape[1])
        results = list(_accumulated(totals, d_kind, saturates))
        if d_kind == "f16":
            results = [join(stack(results[start : start + 2])) for start in range(0, len(results), 2)]
        for write, result in zip(writers, results, strict=True):
            write(batch, result)

    return step


def kinds_of(instruction: Instruction) -> list[str]:
    return [each for each in instruction.modifiers if each in TYPES or each in NARROW]


def _expanded(batch: Batch, kept: Array, metadata: Array, selector: int, kind: str) -> Array:
    """A sparse A, from the half of it that is kept. Each 4 bits of metadata place two elements, or one of tf32."""
    words = batch.by_warp(metadata).reshape(len(metadata), -1, 8, 4)
    count = kept.shape[-1] * TYPES[kind].itemsize // 16
    if kind[0] in "su":  # lanes take turns between the upper and the lower row
        words = words[..., 2 * count * selector :][..., : 2 * count]
        rows, bits = np.concatenate([words[..., 0::2], words[..., 1::2]], axis=2), 32
    else:  # a word has 16 bits for each
        words = words[..., count * selector :][..., :count]
        rows, bits = np.concatenate([words & 0xFFFF, words >> 16], axis=2), 16
    places = (rows[..., None] >> np.arange(0, bits, 2, dtype=np.uint32) & 3).reshape(*rows.shape[:3], -1)
    places = places + np.arange(places.shape[-1]) // 2 * 4
    kept, places = np.broadcast_arrays(kept, places[..., ::2] // 2 if kind == "tf32" else places)
    dense = np.zeros((*kept.shape[:3], 2 * kept.shape[-1]))
    np.put_along_axis(dense, places, kept, axis=-1)
    return dense


def _quad_pair_product(instruction: Instruction, kinds: list[str]) -> Step:
    """Volta's m8n8k4. Lanes 4q to 4q + 3, with the four that are 16 further on, work out a product of their own."""
    lane, element = np.arange(WARP)[:, None], np.arange(8)
    pair, own, upper = lane // 4 % 4, lane % 4, lane // 16 * 4
    across, along = (pair, own + upper, element[:4]), (pair, element[:4] + upper, own)
    a_layout, b_layout = (each for each in instruction.modifiers if each in ("row", "col"))
    of_total = {
        "f16": (pair, own + upper, element),
        "f32": (pair, (lane & 1) + (element & 2) + upper, (element & 5) + (lane & 2)),
    }
    d, a, b, c = instruction.operands

    def gathered(batch: Batch, registers: list[Operand], kind: str, places: tuple[Any, ...]) -> Array:
        words = stack([np.broadcast_to(reader(each, DTYPES["b32"])(batch), batch.shape) for each in registers])
        matrices = np.zeros((words[..., 0].size // WARP, 4, 8, 8))
        matrices[(slice(None), *places)] = words.view(DTYPES[kind]).reshape(len(matrices), WARP, -1)
        return matrices

    def step(batch: Batch) -> None:
        left = gathered(batch, a, "f16", across if a_layout == "row" else along)
        right = gathered(batch, b, "f16", across if b_layout == "col" else along)
        total = left @ right.swapaxes(-1, -2) + gathered(batch, c, kinds[3], of_total[kinds[3]])
        result = _accumulated(np.ascontiguousarray(total[(slice(None), *of_total[kinds[0]])]), kinds[0], False)
        for position, register in enumerate(d):
            writer(register, DTYPES["b32"])(batch, result.view(np.uint32)[..., position].reshape(batch.shape).copy())

    return step


@decodes("mma")
def multiply(instruction: Instruction) -> Step | None:
    kinds = kinds_of(instruction)
    if len(kinds) != 4 or (instruction.modifiers[0] != "sync" and kinds[1] in NARROW):
        return None
    is_quad_pair = shape_of(instruction) == (8, 8, 4) and "f64" not in kinds
    return (_quad_pair_product if is_quad_pair else _product)(instruction, kinds)


@decodes("wmma")
def warp_multiply(instruction: Instruction) -> Step | None:
    if instruction.modifiers[0] != "mma":
        return None
    kinds = kinds_of(instruction)
    return _product(instruction, kinds if len(kinds) == 4 else [kinds[0], "f16", "f16", kinds[1]])
