"""The trials that are tied to the kernel, so that it can't pass with answers that it has learnt by heart."""

from dataclasses import replace

import numpy as np

from ops import blocks
from ops.blocks import Block
from ops.case import Case
from ops.trials import noise
from ops.trials.plan import Kind, Trial

_SAMPLED_BLOCKS, _SAMPLED_ELEMENTS = 2, 1 << 17


def with_tied_trial(planned: list[Trial], *, requested: bool) -> list[Trial]:
    """The requested shape gets one more. At the many edge shapes, `typical` itself is tied."""
    if len(planned) < 2:  # nothing is drawn
        return planned
    if not requested:
        return [replace(planned[0], tied=True), *planned[1:]]
    finite = [each for each in planned if not each.kind.is_special]
    return [*finite, Trial(Kind.UNSEEN, tied=True), *planned[len(finite) :]]


def sample(case: Case, seed: int) -> list[Block] | None:
    """Small blocks around elements that the seed picks. None where the whole is no more work."""
    output = case.outputs[0]
    if len(case.blocks) == 1 or not case.size(output):
        return None
    places = noise.below(case.size(output), _SAMPLED_BLOCKS, noise.stream(seed, "sample"))
    indices = zip(*(each.tolist() for each in np.unravel_index(places, case.shapes[output])), strict=True)
    found = [blocks.around(case.layout, _SAMPLED_ELEMENTS, output, index) for index in indices]
    return list({repr(block): block for block in found}.values())
