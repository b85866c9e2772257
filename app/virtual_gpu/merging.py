"""Merges `mma` instructions that share their left operand into one wider product, which NumPy does far sooner."""

import re
from dataclasses import replace

from app.virtual_gpu.program import Instruction

_MERGEABLE = re.compile(r"mma\.sync\.aligned\.m16n8k\d+\.row\.col\.[\w.]+")
_MOST_MERGED = 8  # a wider product only takes more memory


def with_merged_products(code: list[Instruction]) -> list[Instruction]:
    entries = {target for each in code for target in each.targets}
    merged: list[Instruction] = []
    moved: dict[int, int] = {}
    waiting: list[Instruction] = []
    for position, each in enumerate(code):
        if waiting and (position in entries or not (_joins(each, waiting) or _may_go_first(each, waiting))):
            merged.append(_product_of(waiting))
            waiting = []
        moved[position] = len(merged)
        is_product = each.name == "mma" and not each.guard and _MERGEABLE.fullmatch(str(each))
        (waiting if is_product else merged).append(each)
    for each in merged:
        each.targets = [moved[target] for target in each.targets]
    return merged


def _awaits(instruction: Instruction, products: list[Instruction]) -> bool:
    touched = {*instruction.reads, *instruction.writes}
    return any(not touched.isdisjoint(each.writes) for each in products)


def _joins(instruction: Instruction, products: list[Instruction]) -> bool:
    first = products[0]
    is_alike = instruction.name == "mma" and instruction.modifiers == first.modifiers and not instruction.guard
    is_alike = is_alike and instruction.operands[1] == first.operands[1]
    return is_alike and len(products) < _MOST_MERGED and not _awaits(instruction, products)


def _may_go_first(instruction: Instruction, products: list[Instruction]) -> bool:
    """Compilers clear each sum just before its product."""
    if instruction.name != "mov" or _awaits(instruction, products):
        return False
    return all(set(instruction.writes).isdisjoint(each.reads) for each in products)


def _product_of(products: list[Instruction]) -> Instruction:
    first = products[0]
    results, _, right, addends = zip(*(each.operands for each in products), strict=True)
    return replace(
        first,
        modifiers=[each.replace("m16n8", f"m16n{8 * len(products)}") for each in first.modifiers],
        operands=[
            [register for each in results for register in each],
            first.operands[1],
            [register for each in zip(*right, strict=True) for register in each],
            [register for each in addends for register in each],
        ],
        reads=[number for each in products for number in each.reads],
        writes=[number for each in products for number in each.writes],
    )
