"""Decides which threads of a batch run next."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from app.virtual_gpu.barriers import Barriers
from app.virtual_gpu.batch import Batch
from app.virtual_gpu.checks import undefined_values
from app.virtual_gpu.checks.endless import Repetition, endless_loop
from app.virtual_gpu.datatypes import DTYPES, Array, narrowed
from app.virtual_gpu.errors import MALFORMED, Fault, UnsupportedError
from app.virtual_gpu.flow import Segment, is_warp_wide
from app.virtual_gpu.instructions import decode
from app.virtual_gpu.instructions.operands import reader, value_of
from app.virtual_gpu.program import Instruction

Groups = dict[Segment, Array]
_PATIENCE = 4
"""Rounds of polling in which nothing is written, before other blocks get a turn."""
_LONGEST_TURN = 4096
"""Rounds after which any loop is taken to be polling."""
_WATCHED, _WATCHED_EVERY = 6, 64
"""The rounds in which loops are checked for being endless."""


def _add(groups: Groups, segment: Segment, mask: Array) -> None:
    groups[segment] = narrowed(groups[segment] | mask) if segment in groups else mask


class Scheduler:
    """Threads at the same place run as one group, and the group that is furthest behind runs first."""

    def __init__(self, batch: Batch, entry: Segment) -> None:
        self._batch = batch
        self._alive = narrowed(batch.existing)
        self._ready: Groups = {entry: self._alive}
        self._awaiting_warp: Groups = {}
        self._polling: Groups = {}
        self._barriers = Barriers(batch)
        self._rounds = 0
        self._spinning: set[Segment] = set()
        """Loops that only another thread can end."""
        self._repetitions: defaultdict[Segment, Repetition] = defaultdict(lambda: Repetition(batch))
        self._counts_at: dict[Segment, tuple[int, int]] = {}
        """The polls and the changes of memory so far, when each segment last began."""

    def run(self, *, lags: bool) -> Iterator[int | None]:
        """Yields whenever the threads seem to wait for a block of another batch: the loop's line, if they surely do.

        With `lags`, it also yields before its first store.
        """
        batch, idle, writes, waiting_in_vain = self._batch, 0, -1, Repetition(self._batch)
        batch.resume()
        while True:
            while self._ready:
                segment = min(self._ready, key=lambda each: each.rank)
                if lags and segment.stores:
                    lags = False
                    yield None
                    batch.resume()
                self._enter(segment, self._ready.pop(segment))
            if released := self._barriers.release(self._alive, self._kept()):
                for segment, mask in released:
                    _add(self._ready, segment, mask)
            elif self._polling:
                idle = idle + 1 if writes == batch.memory.changes else 0
                writes = batch.memory.changes
                if idle >= _PATIENCE:
                    idle = 0
                    is_stuck = waiting_in_vain.recurs(self._polling.values(), tuple(self._polling))
                    yield next(iter(self._polling)).line if is_stuck else None
                    batch.resume()
                self._ready, self._polling = self._polling, {}
            elif self._awaiting_warp:  # the lanes meet at different instructions, which sm_70 and later allow
                waiting, self._awaiting_warp = self._awaiting_warp, {}
                self._refuse_split_exchange(waiting)
                others = self._kept(waiting)
                for segment, mask in waiting.items():
                    self._run_segment(segment, mask, others)
            else:
                self._barriers.check_none_waits()
                return

    def _refuse_split_exchange(self, waiting: Groups) -> None:
        warps_at: dict[str, Array] = {}
        for segment, mask in waiting.items():
            name, warps = str(segment.body[0]), self._batch.ballot(mask) != 0
            if segment.body[0].name != "bar" and (warps & warps_at.get(name, False)).any():
                raise UnsupportedError(f"the virtual GPU lacks a {name} whose lanes are in different branches")
            warps_at[name] = warps | warps_at.get(name, False)

    def _kept(self, *more: Groups) -> int:
        kept = self._barriers.live
        for groups in (self._ready, self._awaiting_warp, self._polling, *more):
            for segment in groups:
                kept |= segment.live
        return kept

    def _enter(self, segment: Segment, mask: Array) -> None:
        if segment.body and is_warp_wide(first := segment.body[0]):
            if segment in self._awaiting_warp:
                mask = narrowed(mask | self._awaiting_warp.pop(segment))
            if mask.shape[1] > 1 and (self._ready or self._awaiting_warp or self._polling or self._barriers.waiting):
                absent = self._batch.ballot(self._alive & ~mask)
                if first.name not in ("mma", "wmma", "ldmatrix", "movmatrix"):
                    absent = absent & value_of(self._batch, first.operands[-1], "b32")
                held = mask & (absent != 0)
                if held.any():
                    self._awaiting_warp[segment] = narrowed(held)
                    mask = narrowed(mask & ~held)
                    if not mask.any():
                        return
        self._run_segment(segment, mask)

    def _run_segment(self, segment: Segment, mask: Array, also_kept: int = 0) -> None:
        batch, registers = self._batch, self._batch.registers
        group = None if mask.size == 1 else mask
        batch.mask, kept = group, self._kept() | also_kept
        batch.kept = kept
        self._counts_at[segment] = batch.polls, batch.memory.changes
        if self._barriers.waiting:
            self._barriers.note_bypass(segment, mask)
        instruction = segment.ending
        try:
            if segment.body and is_warp_wide(segment.body[0]):
                batch.warps.clock.tick()
            for instruction in segment.body:
                if instruction.guard is None or self._apply_guard(instruction, mask):
                    step = instruction.step or decode(instruction)
                    if batch.undefined:
                        undefined_values.follow(batch, instruction)
                    else:
                        step(batch)
                    batch.mask, batch.kept = group, kept
                for number in instruction.last_uses:
                    if not (kept and kept >> number & 1):
                        registers[number] = None
            instruction = segment.ending
            self._leave(segment, mask)
        except Fault as fault:
            fault.line = fault.line or (instruction and instruction.line) or None
            raise
        except MALFORMED as error:
            raise UnsupportedError(f"the virtual GPU lacks this form of the instruction {instruction}") from error

    def _guarded(self, instruction: Instruction, mask: Array) -> Array:
        if instruction.guard is None:
            return mask
        flags = reader(instruction.guard, DTYPES["pred"])(self._batch)
        return flags if mask.size == 1 else mask & flags

    def _apply_guard(self, instruction: Instruction, mask: Array) -> bool:
        chosen = self._guarded(instruction, mask)
        count = np.count_nonzero(chosen)
        if 0 < count < chosen.size:
            self._batch.mask, self._batch.kept = narrowed(chosen), -1
        return bool(count)

    def _leave(self, segment: Segment, mask: Array) -> None:
        ending, rest = segment.ending, mask
        if ending:
            if self._batch.undefined and ending.guard and segment.guards_a_store:
                undefined_values.check_use(
                    self._batch, [ending.guard.number], ending.line, "decides about a store", may_race=True
                )
            taken = self._guarded(ending, mask)
            if taken.any():
                rest = mask & ~taken
                if not rest.any():
                    self._take(segment, ending, mask)
                    return
                self._take(segment, ending, narrowed(taken))
                rest = narrowed(rest)
        if segment.following:
            self._go(segment, segment.following, rest)

    def _take(self, segment: Segment, ending: Instruction, mask: Array) -> None:
        if ending.name == "exit":
            self._alive = narrowed(self._alive & ~mask)
            self._barriers.note_exit(mask)
            for waiting in list(self._awaiting_warp):
                _add(self._ready, waiting, self._awaiting_warp.pop(waiting))
        elif ending.name != "bra":
            for following, released in self._barriers.arrive(segment, ending, mask):
                _add(self._ready, following, released)
        elif not ending.operands:
            self._go(segment, segment.targets[0], mask)
        else:
            index = value_of(self._batch, ending.operands[0], "u32")
            for position in np.unique(
                np.broadcast_to(index, self._batch.shape)[np.broadcast_to(mask, self._batch.shape)]
            ):
                self._go(segment, segment.targets[position], narrowed(mask & (index == position)))

    def _go(self, origin: Segment, target: Segment, mask: Array) -> None:
        """A loop that polls memory in vain lets everyone else run first, or a spin lock would never open."""
        is_polling = False
        if target.rank <= origin.rank:
            self._rounds += 1
            polls, changes = self._counts_at.get(target, (0, 0))
            is_polling = polls != self._batch.polls and changes == self._batch.memory.changes
            is_polling |= self._rounds % _LONGEST_TURN == 0
            if -self._rounds % _WATCHED_EVERY < _WATCHED and self._repetitions[target].recurs([mask]):
                if not self._batch.launch.program.deciding.reads_memory:
                    raise endless_loop(origin.line)
                self._spinning.add(target)
            is_polling |= target in self._spinning
        _add(self._polling if is_polling else self._ready, target, mask)
