"""Making a task's sizes small enough to verify. docs/tasks.md states the rule."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from app.references.pytorch.work import Work
from ops.own.description import Budget

Sizes = dict[str, int]

_SETTING = re.compile(r"kernel|stride|pad|dilation|patch|window|pool_size|seed", re.IGNORECASE)
_BATCH = re.compile(r"batch", re.IGNORECASE)
# Where a round saves less, the work lies in sizes that can't be changed.
_WORTH_A_ROUND = 0.9


class _Stage(NamedTuple):
    """How far sizes fall. Each keeps its remainder modulo half of that."""

    floor: int
    batch_floor: int


_STAGES = (_Stage(64, 32), _Stage(32, 16), _Stage(16, 4), _Stage(8, 2))


def _groups(sizes: Sizes) -> list[tuple[str, ...]]:
    """Equal sizes change together, except that a batch goes its own way. The smallest come first, batches last."""
    groups: dict[tuple[bool, int], list[str]] = {}
    for name, size in sizes.items():
        groups.setdefault((bool(_BATCH.search(name)), size), []).append(name)
    return [tuple(groups[key]) for key in sorted(groups)]


def halved(sizes: Sizes, moving: Collection[tuple[str, ...]], stage: _Stage) -> Sizes:
    """Distinct sizes stay distinct, and in their order."""
    smaller, below = dict(sizes), 0
    for group in _groups(sizes):
        size, is_batch = sizes[group[0]], _BATCH.search(group[0])
        if group in moving:
            floor = stage.batch_floor if is_batch else stage.floor
            least, taken = max(size // 2, floor, 0 if is_batch else below + 1), set(smaller.values())
            fitting = range(least + (size - least) % (floor // 2), size, floor // 2)
            size = next((each for each in fitting if each not in taken or not is_batch), size)
        smaller |= dict.fromkeys(group, below := size)
    return smaller


def shrunk(own: Sizes, measure: Callable[[Mapping[str, int]], Work], work: Work, budget: Budget) -> tuple[Sizes, Work]:
    """Those of `own` that have to change, and what is left of `work`."""
    sizes = {name: size for name, size in own.items() if not _SETTING.search(name)}
    for stage in _STAGES:
        moving = _groups(sizes)
        while work.cost(budget) > 1 and (smaller := halved(sizes, moving, stage)) != sizes:
            if not (less := measure(smaller)).is_like(work):
                moving, smaller, less = _as_far_as_valid(sizes, moving, stage, measure, work)
            if less.cost(budget) > _WORTH_A_ROUND * work.cost(budget) and not work.is_cut_short:
                break
            sizes, work = smaller, less
    changed = {name: size for name, size in sizes.items() if size != own[name]}
    for name in [name for name, size in changed.items() if size not in work.dimensions]:
        # It may be no size at all, but a clamp's limit or a factor.
        if measure(without := changed | {name: own[name]}) == work and not work.is_cut_short:
            changed = without
    return {name: size for name, size in changed.items() if size != own[name]}, work


def _as_far_as_valid(
    sizes: Sizes,
    groups: list[tuple[str, ...]],
    stage: _Stage,
    measure: Callable[[Mapping[str, int]], Work],
    work: Work,
) -> tuple[list[tuple[str, ...]], Sizes, Work]:
    """The groups that can be halved, found one by one, and what that gives."""
    moving: list[tuple[str, ...]] = []
    best, least = sizes, work
    for group in groups:
        smaller = halved(sizes, [*moving, group], stage)
        if smaller != best and (less := measure(smaller)).is_like(work):
            moving, best, least = [*moving, group], smaller, less
    return moving, best, least
