"""Cuts a program into basic blocks, orders them, and finds which registers are live."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise

from app.virtual_gpu.program import Instruction, Program

_WARP_WIDE = {"shfl", "vote", "match", "redux", "mma", "wmma", "ldmatrix", "movmatrix"}


def is_barrier(instruction: Instruction) -> bool:
    return instruction.name in ("bar", "barrier") and "warp" not in instruction.modifiers


def is_warp_wide(instruction: Instruction) -> bool:
    return instruction.name in _WARP_WIDE or (instruction.name == "bar" and "warp" in instruction.modifiers)


@dataclass(eq=False)
class Segment:
    """A basic block. Threads wait for each other only before its first instruction, or at its last."""

    body: list[Instruction]
    ending: Instruction | None
    """A branch, an exit or a barrier."""
    following: "Segment | None" = None
    targets: "list[Segment]" = field(default_factory=list)
    rank: int = 0
    """Running the lowest rank first brings threads together again after a branch."""
    live: int = 0
    """A bit for each register that is read from here on before it is written."""

    guards_a_store: bool = False
    """Whether its branch alone decides if global memory is written. Other branches may be libdevice's own."""

    @property
    def successors(self) -> "list[Segment]":
        return [*self.targets, self.following] if self.following else self.targets

    @property
    def instructions(self) -> list[Instruction]:
        return [*self.body, self.ending] if self.ending else self.body

    @property
    def stores(self) -> bool:
        """To what may be global memory."""
        return any(
            (each.name == "st" or each.option("exch")) and not each.option("shared", "local") for each in self.body
        )

    @property
    def line(self) -> int:
        return next((each.line for each in reversed(self.instructions) if each.line), 0)

    def reachable(self) -> "set[Segment]":
        found: set[Segment] = set()
        pending = [self]
        while pending:
            fresh = set(pending.pop().successors) - found
            found |= fresh
            pending += fresh
        return found


def _ends_segment(instruction: Instruction) -> bool:
    return instruction.name in ("bra", "exit") or is_barrier(instruction)


def segments_of(program: Program) -> list[Segment]:
    """In the order of their ranks, the entry first."""
    code = program.instructions
    starts = {0, len(code)}
    for position, each in enumerate(code):
        if _ends_segment(each):
            starts.update((position + 1, *each.targets))
        elif is_warp_wide(each) and (each.name not in ("mma", "ldmatrix") or code[position - 1].name != each.name):
            starts.add(position)
    spans = list(pairwise(sorted(starts)))
    at = {
        start: Segment(code[start : end - 1], code[end - 1], rank=start)
        if _ends_segment(code[end - 1])
        else Segment(code[start:end], None, rank=start)
        for start, end in spans
    }
    for start, end in spans:
        segment, last = at[start], code[end - 1]
        segment.targets = [at[each] for each in last.targets]
        if last.guard or last.name not in ("bra", "exit"):
            segment.following = at[end]
    ordered = _reverse_postorder(at[0])
    entrances = Counter(each for segment in ordered for each in segment.successors)
    for rank, segment in enumerate(ordered):
        segment.rank = rank
        _mark_polling_loads(segment)
        segment.guards_a_store = any(
            each.name in ("st", "atom", "red") and "global" in each.modifiers
            for successor in segment.successors
            if entrances[successor] == 1
            for each in successor.body
        )
    _find_live_registers(ordered)
    return ordered


def _mark_polling_loads(segment: Segment) -> None:
    """A loop that reads one address until its value changes waits for a flag. Older code does so with `ld.cg`."""
    if segment.ending is None or segment.ending.guard is None or segment not in segment.successors:
        return
    written = {number for each in segment.body for number in each.writes}
    tested = {number for each in segment.body if segment.ending.guard.number in each.writes for number in each.reads}
    for each in segment.body:
        if each.name == "ld" and tested.intersection(each.writes) and written.isdisjoint(each.reads):
            each.modifiers.insert(0, "relaxed")


def _reverse_postorder(entry: Segment) -> list[Segment]:
    seen, finished, path = {entry}, [], [entry]
    while path:
        if fresh := [each for each in path[-1].successors if each not in seen]:
            path.append(max(fresh, key=lambda each: each.rank))  # so a loop's exit, later in the text, ranks later
            seen.add(path[-1])
        else:
            finished.append(path.pop())
    return finished[::-1]


def _live_after(segment: Segment) -> int:
    live = 0
    for each in segment.successors:
        live |= each.live
    return live


def _find_live_registers(segments: list[Segment]) -> None:
    overwritten = {}
    for segment in segments:
        read: set[int] = set()
        written: set[int] = set()
        for each in reversed(segment.instructions):
            if not each.guard:
                read.difference_update(each.writes)
                written.update(each.writes)
            read.update(each.reads)
        segment.live = sum(1 << each for each in read)
        overwritten[segment] = sum(1 << each for each in written)
    changed = True
    while changed:
        changed = False
        for segment in reversed(segments):
            live = segment.live | (_live_after(segment) & ~overwritten[segment])
            changed |= live != segment.live
            segment.live = live
    for segment in segments:
        after = _live_after(segment)
        needed: dict[int, bool] = {}
        for each in reversed(segment.instructions):
            each.last_uses = [
                n for n in {*each.reads, *each.writes} if not (needed[n] if n in needed else after >> n & 1)
            ]
            if not each.guard:
                needed.update(dict.fromkeys(each.writes, False))
            needed.update(dict.fromkeys(each.reads, True))
