"""Making a task's sizes small enough to verify. docs/tasks.md states the rule."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from app.references.pytorch.work import Work
from ops.own.description import Budget

Sizes = dict[str, int]
Measure = Callable[[Mapping[str, int]], Work]

_SETTING = re.compile(r"kernel|stride|pad|dilation|patch|window|pool_size|seed", re.IGNORECASE)
# Where a round saves less, the work lies in sizes that can't be changed.
_WORTH_A_ROUND = 0.9
# A kernel that was written for the task's sizes may well need whole tiles. They are kept for up to so many budgets.
_TILE, _WORTH_WHOLE_TILES = 32, 3


class _Stage(NamedTuple):
    """How far sizes fall. Each keeps its remainder modulo half of that."""

    floor: int
    batch_floor: int


class _Group(NamedTuple):
    """Equal sizes, which change together."""

    names: tuple[str, ...]
    is_batch: bool


_STAGES = (_Stage(64, 32), _Stage(32, 16), _Stage(16, 4), _Stage(8, 2))


def shrunk(own: Sizes, measure: Measure, work: Work, budget: Budget) -> tuple[Sizes, Work]:
    """Those of `own` that have to change, and what is left of `work`."""
    sizes = {name: size for name, size in own.items() if not _SETTING.search(name)}
    groups = _groups(sizes, measure, work)
    tiled = {name for each in groups if not each.is_batch for name in each.names if sizes[name] % _TILE == 0}
    search = _Search(groups, measure, budget, sizes, work).finished()
    if any(search.sizes[name] % _TILE for name in tiled):
        in_tiles = _Search(groups, measure, budget, sizes, work, in_tiles=True).finished()
        search = in_tiles if in_tiles.work.cost(budget) <= _WORTH_WHOLE_TILES else search
    changed, work = {name: size for name, size in search.sizes.items() if size != own[name]}, search.work
    for name in [name for name, size in changed.items() if size not in work.dimensions and not work.is_cut_short]:
        # It may be no size at all, but a clamp's limit or a factor.
        if measure(changed | {name: own[name]}) == work:
            del changed[name]
    return changed, work


def _groups(sizes: Sizes, measure: Measure, work: Work) -> list[_Group]:
    """The smallest come first. A batch comes last and goes its own way, unless it has to equal another size."""
    batches = {name: size // 2 for name, size in sizes.items() if "batch" in name.lower()}
    others = [size for name, size in sizes.items() if name not in batches]
    if any(sizes[name] in others for name in batches) and not measure(batches).is_like(work):
        batches = {}
    found: dict[tuple[bool, int], list[str]] = {}
    for name, size in sizes.items():
        found.setdefault((name in batches, size), []).append(name)
    return [_Group(tuple(found[key]), key[0]) for key in sorted(found)]


@dataclass
class _Search:
    groups: Sequence[_Group]
    measure: Measure
    budget: Budget
    sizes: Sizes
    work: Work
    in_tiles: bool = False
    """Sizes of a tile or more keep their remainder modulo a tile, at every stage."""

    def finished(self) -> "_Search":
        for stage in _STAGES:
            self._descend(stage)
        return self

    def _descend(self, stage: _Stage) -> None:
        moving = list(self.groups)
        while (cost := self.work.cost(self.budget)) > 1 and self._halved(moving, stage) != self.sizes:
            found = self._tried(moving, stage)
            if not found:
                moving, found = self._as_far_as_valid(moving, stage)
            if not found or (found[1].cost(self.budget) > _WORTH_A_ROUND * cost and not self.work.is_cut_short):
                return
            if found[1].cost(self.budget) < 1 / 4:
                found = self._just_enough(moving, stage) or found
            self.sizes, self.work = found

    def _halved(self, moving: Collection[_Group], stage: _Stage) -> Sizes:
        """Distinct sizes stay distinct, and in their order."""
        smaller, below = dict(self.sizes), 0
        for group in self.groups:
            size = self.sizes[group.names[0]]
            if group in moving:
                floor = stage.batch_floor if group.is_batch else stage.floor
                least = max(size // 2, floor, 0 if group.is_batch else below + 1)
                step = _TILE if self.in_tiles and size >= _TILE and not group.is_batch else floor // 2
                fitting = range(least + (size - least) % step, size, step)
                size = next((each for each in fitting if each not in smaller.values() or not group.is_batch), size)
            smaller |= dict.fromkeys(group.names, below := size)
        return smaller

    def _tried(self, moving: Collection[_Group], stage: _Stage) -> tuple[Sizes, Work] | None:
        """None unless that changes something and leaves the task valid."""
        sizes = self._halved(moving, stage)
        return (sizes, work) if sizes != self.sizes and (work := self.measure(sizes)).is_like(self.work) else None

    def _as_far_as_valid(self, groups: list[_Group], stage: _Stage) -> tuple[list[_Group], tuple[Sizes, Work] | None]:
        """The groups that can be halved, found one by one, and what that gives."""
        moving: list[_Group] = []
        best = None
        for group in groups:
            if found := self._tried([*moving, group], stage):
                moving, best = [*moving, group], found
        return moving, best

    def _just_enough(self, moving: list[_Group], stage: _Stage) -> tuple[Sizes, Work] | None:
        """Halving all at once can leave so little that no tile is filled."""
        ordered = moving[::-1]
        tried = (self._tried(ordered[:count], stage) for count in range(1, len(ordered)))
        return next((each for each in tried if each and each[1].cost(self.budget) <= 1), None)
