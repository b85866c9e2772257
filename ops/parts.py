"""Judging a block that is too large to hold, a part of one output at a time.

An op that says `in_parts` gets such a block's inputs as `ops.bounds.stored.Stored` arrays, and its large results stay
unevaluated. A part is a block like any other, except that its reference gives only one slab of one output.
"""

from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

from ops.blocks import Block, Part, Region, cuts
from ops.bounds import long_rows
from ops.case import Case
from ops.evaluation import Cut, InProcess
from ops.layout import uncut


def applies(case: Case, *, transforms: bool = False) -> bool:
    """With `transforms`, an element's bound depends on all others of its block."""
    return case.in_parts and not transforms


def of_block(case: Case, block: Block, *, transforms: bool = False, sharing: bool = False) -> list[Block]:
    """The block itself, unless it is too large.

    With `sharing`, what the parts have in common is found once, so they suit just one set of inputs.
    """
    if not (ways := applies(case, transforms=transforms) and _cuts(case)):
        return [block]
    shared: dict[object, Any] | None = {} if sharing else None
    return [
        Part.of(block, case.outputs[0], {name: slab}, shared)
        for name in case.outputs
        for slab in (_slabs(block[name], ways[name]) if name in ways else [block[name]])
    ]


def of_output(case: Case, block: Block, name: str, *, transforms: bool = False, sharing: bool = False) -> list[Block]:
    """Those that give some of one output."""
    return [each for each in of_block(case, block, transforms=transforms, sharing=sharing) if name in given(case, each)]


def given(case: Case, block: Block) -> Collection[str]:
    """The outputs that a block or a part gives."""
    return region.wanted if isinstance(region := block[case.outputs[0]], Part) else case.outputs


def _slabs(region: Region, cut: Cut) -> list[Region]:
    (axis, step), span = cut, region[cut.axis]
    return [(*region[:axis], each, *region[axis + 1 :]) for each in cuts(span.stop, step, span.start)]


@lru_cache(maxsize=8)
def _cuts(case: Case) -> Mapping[str, Cut]:
    assert isinstance(case.evaluator, InProcess)
    if all(uncut(case.layout[name]) <= long_rows.LONGEST_WHOLE for name in case.outputs):
        return {}
    block = case.smallest_block
    return case.evaluator.cuts(case, case.stand_ins(block), block[case.outputs[0]])
