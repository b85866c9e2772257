"""The trials that are tied to the kernel, so that it can't pass with answers that it has learnt by heart."""

import numpy as np

from ops import blocks
from ops.blocks import Block
from ops.case import Case
from ops.trials import noise
from ops.trials.plan import Kind, Trial

_SAMPLED_BLOCKS, _SAMPLED_ELEMENTS = 2, 1 << 17


def added(planned: list[Trial]) -> list[Trial]:
    if len(planned) < 2:  # nothing is drawn
        return planned
    finite = [each for each in planned if not each.kind.is_special]
    return [*finite, Trial(Kind.UNSEEN, tied=True), *planned[len(finite) :]]


def with_typical_tied(planned: list[Trial]) -> list[Trial]:
    """For the many edge shapes, which so need no more launches."""
    return [each._replace(tied=each.kind is Kind.TYPICAL) for each in planned]


def sample(case: Case, trial: Trial, seed: int) -> list[Block] | None:
    """Small blocks around elements that the seed picks, and around any edge values. None if all are to be judged."""
    output = case.outputs[0]
    if trial.kind is not Kind.UNSEEN or len(case.blocks) == 1 or not case.size(output):
        return None
    count = 1 if blocks.size(case.smallest_block[output]) >= _SAMPLED_BLOCKS * _SAMPLED_ELEMENTS else _SAMPLED_BLOCKS
    places = noise.below(case.size(output), count, noise.stream(seed, "sample")).tolist()
    places += [0, case.size(output) - 1] if trial.carries else []
    indices = zip(*(each.tolist() for each in np.unravel_index(places, case.shapes[output])), strict=True)
    found = [blocks.around(case.layout, _SAMPLED_ELEMENTS, output, index) for index in indices]
    return list({repr(block): block for block in found}.values())
