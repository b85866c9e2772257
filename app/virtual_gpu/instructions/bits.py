"""Moves, logic, shifts and bit fields."""

import numpy as np

from app.virtual_gpu.batch import Batch
from app.virtual_gpu.datatypes import DTYPES, UNSIGNED, Array, join, split, stack
from app.virtual_gpu.instructions.operands import Formula, Step, computes, decodes, reader, writer
from app.virtual_gpu.program import WINDOWS, Instruction

_LOGIC: dict[str, Formula] = {
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "cnot": lambda a: a == 0,
}
_REVERSED_BYTES = np.array([int(f"{each:08b}"[::-1], 2) for each in range(256)], np.uint8)


@decodes("mov")
def move(instruction: Instruction) -> Step | None:
    (kind,), (target, source) = instruction.modifiers, instruction.operands
    dtype = DTYPES[kind]
    if isinstance(source, list):
        part = UNSIGNED[dtype.itemsize // len(source)]
        readers, write = [reader(each, part) for each in source], writer(target, dtype)
        return lambda batch: write(batch, join(stack([read(batch) for read in readers])))
    if not isinstance(target, list):
        return computes(instruction, lambda a: a, kind)
    part = UNSIGNED[dtype.itemsize // len(target)]
    read, writers = reader(source, dtype), [writer(each, part) for each in target]

    def unpack(batch: Batch) -> None:
        parts = split(read(batch), part)
        for position, write in enumerate(writers):
            write(batch, parts[..., position])

    return unpack


@decodes("cvta")
def convert_address(instruction: Instruction) -> Step | None:
    space, kind = instruction.modifiers[-2:]
    if space == "global":
        return computes(instruction, lambda a: a, kind)
    window = WINDOWS[space]
    return computes(instruction, lambda a: a - window if "to" in instruction.modifiers else a + window, kind)


@decodes("isspacep")
def is_in_space(instruction: Instruction) -> Step | None:
    (space,) = instruction.modifiers
    if space == "global":
        return computes(
            instruction, lambda a: ~np.isin(a >> 32, [WINDOWS["shared"] >> 32, WINDOWS["local"] >> 32]), "pred", ["u64"]
        )
    return computes(instruction, lambda a: a >> 32 == WINDOWS[space] >> 32, "pred", ["u64"])


@decodes(*_LOGIC)
def logic(instruction: Instruction) -> Step | None:
    return computes(instruction, _LOGIC[instruction.name], instruction.modifiers[0])


@decodes("lop3")
def lookup_table(instruction: Instruction) -> Step | None:
    table = instruction.operands[4]

    def formula(a: Array, b: Array, c: Array, _: Array) -> Array:
        result = np.zeros((1, 1), np.uint32)
        for row in range(8):
            if table >> row & 1:
                result = result | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
        return result

    return computes(instruction, formula, "b32")


@decodes("shl", "shr")
def shift(instruction: Instruction) -> Step | None:
    (kind,) = instruction.modifiers
    move = np.left_shift if instruction.name == "shl" else np.right_shift  # both shift everything out, as PTX does
    return computes(instruction, lambda a, n: move(a, np.minimum(n, 64).astype(a.dtype)), kind, [kind, "u32"])


@decodes("shf")
def funnel_shift(instruction: Instruction) -> Step | None:
    direction, mode, kind = instruction.modifiers

    def formula(low: Array, high: Array, count: Array) -> Array:
        count = np.minimum(count, 32) if mode == "clamp" else count & 31
        return np.asarray(high << count | low >> 32 - count if direction == "l" else high << 32 - count | low >> count)

    return computes(instruction, formula, kind)


def _ones(count: Array, like: Array) -> Array:
    return np.asarray(~(~np.zeros((1, 1), like.dtype) << count.astype(like.dtype)))


@decodes("bfe")
def extract_field(instruction: Instruction) -> Step | None:
    (kind,) = instruction.modifiers

    def formula(a: Array, start: Array, length: Array) -> Array:
        length = length & 255
        field = a >> (start & 255).astype(a.dtype) & _ones(length, a)
        spare = (8 * a.itemsize - np.minimum(length, 8 * a.itemsize)).astype(a.dtype)
        return np.asarray(field << spare >> spare if kind[0] == "s" else field)

    return computes(instruction, formula, kind, [kind, "u32", "u32"])


@decodes("bfi")
def insert_field(instruction: Instruction) -> Step | None:
    (kind,) = instruction.modifiers

    def formula(field: Array, base: Array, start: Array, length: Array) -> Array:
        mask = _ones(length & 255, base) << (start & 255)
        return np.asarray(base & ~mask | field << (start & 255) & mask)

    return computes(instruction, formula, kind, [kind, kind, "u32", "u32"])


@decodes("bmsk", "szext")
def mask_or_extend(instruction: Instruction) -> Step | None:
    mode, kind = instruction.modifiers

    def limited(count: Array) -> Array:
        return np.asarray(np.minimum(count, 32) if mode == "clamp" else count & 31)

    def extend(a: Array, count: Array) -> Array:
        spare = (32 - limited(count)).astype(a.dtype)
        return np.asarray(a << spare >> spare)

    if instruction.name == "bmsk":
        return computes(instruction, lambda start, length: _ones(limited(length), start) << limited(start), kind)
    return computes(instruction, extend, kind, [kind, "u32"])


def _bit_length(a: Array) -> Array:
    for distance in (1, 2, 4, 8, 16, 32):
        a = a | a >> distance
    return np.asarray(np.bitwise_count(a)).astype(np.int32)


@decodes("popc", "clz", "brev", "bfind")
def count_bits(instruction: Instruction) -> Step | None:
    kind = instruction.modifiers[-1]
    width = int(kind[1:])

    def highest(a: Array) -> Array:
        position = _bit_length(np.where(a < 0, ~a, a)) - 1
        return np.where(position < 0, -1, width - 1 - position) if "shiftamt" in instruction.modifiers else position

    if instruction.name == "brev":
        return computes(instruction, lambda a: join(_REVERSED_BYTES[split(a, UNSIGNED[1])[..., ::-1]]), kind)
    formulas: dict[str, Formula] = {"popc": np.bitwise_count, "clz": lambda a: width - _bit_length(a), "bfind": highest}
    return computes(instruction, formulas[instruction.name], "u32", [kind])


@decodes("fns")
def find_nth_set(instruction: Instruction) -> Step | None:
    def formula(mask: Array, base: Array, offset: Array) -> Array:
        result, left = np.full((1, 1), -1), np.maximum(abs(offset), 1)
        for distance in range(32):
            position = base + np.sign(offset) * distance
            is_set = (position >= 0) & (position < 32) & (mask >> position & 1 == 1)
            left = left - is_set
            result = np.where(is_set & (left == 0), position, result)
        return result

    return computes(instruction, formula, "s32")


_PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


@decodes("prmt")
def permute(instruction: Instruction) -> Step | None:
    mode = instruction.option(*_PERMUTATIONS)

    def formula(a: Array, b: Array, selector: Array) -> Array:
        if mode:
            selector = np.array(_PERMUTATIONS[mode], np.uint32)[selector & 3]
        picked = []
        for position in range(4):
            choice = selector >> 4 * position
            if choice.size == 1:
                byte = split(b if choice[0, 0] & 4 else a, UNSIGNED[1])[..., choice[0, 0] & 3]
            else:
                byte = (np.where(choice & 4, b, a) >> 8 * (choice & 3)).astype(np.uint8)
            picked.append(np.where(choice & 8, (byte >> 7) * 255, byte) if (choice & 8).any() else byte)
        return join(stack(picked))

    return computes(instruction, formula, "b32")
