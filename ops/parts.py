"""Judging a block that is too large to hold, a part of one output at a time.

An op that says `in_parts` gets such a block's inputs as `ops.bounds.stored.Stored` arrays, and its large results stay
unevaluated. A part is a block like any other, except that its reference gives only one slab of one output.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from ops.blocks import Block, Part
from ops.bounds import long_rows
from ops.case import Case
from ops.evaluation import Cut, InProcess
from ops.memory import uncut


def applies(case: Case, *, transforms: bool = False) -> bool:
    """With `transforms`, an element's bound depends on all others of its block."""
    return isinstance(case.evaluator, InProcess) and case.evaluator.op.in_parts and not transforms


def of_block(case: Case, block: Block, *, transforms: bool = False, sharing: bool = False) -> list[Block]:
    """With `sharing`, what the parts have in common is found once, so they suit just one set of inputs."""
    if not (cuts := applies(case, transforms=transforms) and _cuts(case)):
        return [block]
    small = {name: block[name] for name in case.outputs if name not in cuts}
    wanted: list[Block] = [small] if small else []
    for name, (axis, step) in cuts.items():
        region = block[name]
        before, (start, stop), after = region[:axis], (region[axis].start, region[axis].stop), region[axis + 1 :]
        wanted += [{name: (*before, slice(at, min(at + step, stop)), *after)} for at in range(start, stop, step)]
    shared: dict[object, Any] | None = {} if sharing else None
    return [Part.of(block, case.outputs[0], each, shared) for each in wanted]


def gives(case: Case, block: Block, name: str) -> bool:
    return not isinstance(region := block[case.outputs[0]], Part) or name in region.wanted


@lru_cache(maxsize=8)
def _cuts(case: Case) -> Mapping[str, Cut]:
    assert isinstance(case.evaluator, InProcess)
    if all(uncut(case.layout[name]) <= long_rows.LONGEST_WHOLE for name in case.outputs):
        return {}
    block = case.smallest_block
    return case.evaluator.cuts(case, case.stand_ins(block), block[case.outputs[0]])
