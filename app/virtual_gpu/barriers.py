"""Holds threads at `bar` and `barrier`, and finds barriers that not all of a block reach."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from app.virtual_gpu.batch import Batch
from app.virtual_gpu.datatypes import DTYPES, WARP, Array, narrowed
from app.virtual_gpu.errors import Fault, on_line
from app.virtual_gpu.flow import Segment
from app.virtual_gpu.instructions.operands import value_of, writer
from app.virtual_gpu.program import Instruction


@dataclass
class _Arrival:
    segment: Segment
    instruction: Instruction
    mask: Array
    number: int
    expected: Array | None
    """How many threads the barrier waits for, if not the whole block."""
    vote: Array | None
    waits: bool
    history: Array | None
    """What these threads had done by then, unless the barrier is for the whole block."""


class Barriers:
    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self.waiting: list[_Arrival] = []
        self._bypassed: list[tuple[Array, int]] = []
        self._reachable: dict[Segment, set[Segment]] = {}

    @property
    def live(self) -> int:
        live = 0
        for each in self.waiting:
            if each.waits and each.segment.following:
                live |= each.segment.following.live
        return live

    def arrive(self, segment: Segment, instruction: Instruction, mask: Array) -> list[tuple[Segment, Array]]:
        """Returns the threads that go on at once."""
        batch, operands, vote = self._batch, instruction.operands, None
        if "red" in instruction.modifiers:
            operands, vote = operands[1:-1], value_of(batch, operands[-1], "pred")
        waits = "arrive" not in instruction.modifiers
        numbers = value_of(batch, operands[0], "u32")
        expected = value_of(batch, operands[1], "u32") if len(operands) > 1 else None
        if numbers.size == 1:
            parts = {int(numbers[0, 0]): mask}
        else:
            parts = {n: chosen for n in range(16) if (chosen := mask & (numbers == n)).any()}
        for number, part in parts.items():
            history = None if expected is None else batch.warps.history(part)
            self.waiting.append(_Arrival(segment, instruction, part, number, expected, vote, waits, history))
        self._bypassed = [(threads & ~mask, line) for threads, line in self._bypassed]
        return [] if waits or segment.following is None else [(segment.following, mask)]

    def release(self, alive: Array, kept: int) -> list[tuple[Segment, Array]]:
        """Opens the barriers that are complete. Threads that have exited count as there, as on the hardware."""
        released = []
        for number in {each.number for each in self.waiting}:
            arrivals = [each for each in self.waiting if each.number == number]
            complete = self._complete(arrivals, alive)
            if not complete.any():
                continue
            self._check_same_barrier(arrivals, complete)
            self._order(arrivals, complete, alive)
            self._bypassed = []
            self._reduce(arrivals, complete, kept)
            for each in arrivals:
                going, each.mask = each.mask & complete, each.mask & ~complete
                if each.waits and each.segment.following and going.any():
                    released.append((each.segment.following, narrowed(going)))
        self.waiting = [each for each in self.waiting if each.mask.any()]
        return released

    def _order(self, arrivals: list[_Arrival], complete: Array, alive: Array) -> None:
        batch, histories = self._batch, [each.history for each in arrivals if each.history is not None]
        if len(histories) < len(arrivals):
            batch.warps.meet(complete)
            if (complete | ~alive).all():
                batch.shared.forget_accesses()
            return
        for each in arrivals:
            if each.waits:
                batch.warps.learn(each.mask & complete, reduce(np.maximum, histories))

    def _complete(self, arrivals: list[_Arrival], alive: Array) -> Array:
        there = reduce(np.logical_or, (each.mask for each in arrivals))
        complete = (there | ~alive).all(axis=1, keepdims=True)
        for each in arrivals:
            if each.expected is not None:
                count = WARP * self._batch.by_warp(there).any(axis=2).sum(axis=1, keepdims=True)
                begun = self._batch.by_warp(there).any(axis=2, keepdims=True)
                whole_warps = self._batch.by_warp(there | ~alive) | ~begun
                enough = (each.mask & (count >= each.expected)).any(axis=1) & whole_warps.all(axis=(1, 2))
                complete = complete | enough[:, None]
        return np.asarray(complete & there.any(axis=1, keepdims=True))

    def _reduce(self, arrivals: list[_Arrival], complete: Array, kept: int) -> None:
        batch = self._batch
        votes = [each.mask & each.vote for each in arrivals if each.vote is not None]
        if not votes:
            return
        yes = self._count(reduce(np.logical_or, votes))
        everyone = self._count(reduce(np.logical_or, (each.mask for each in arrivals)))
        for each in arrivals:
            if kind := each.instruction.option("popc", "and", "or"):
                result = {"popc": yes.astype(np.uint32), "and": yes == everyone, "or": yes > 0}[kind]
                batch.mask, batch.kept = each.mask & complete, kept
                writer(each.instruction.operands[0], DTYPES[each.instruction.types[0]])(batch, result)

    def _count(self, mask: Array) -> Array:
        return np.asarray((mask & self._batch.existing).sum(axis=1, keepdims=True))

    def _check_same_barrier(self, arrivals: list[_Arrival], complete: Array) -> None:
        """`__syncthreads()` must be the same one for the whole block. Numbered and unaligned barriers need not."""
        strict = [
            each
            for each in arrivals
            if each.expected is None and (each.instruction.name == "bar" or "aligned" in each.instruction.modifiers)
        ]
        for position, first in enumerate(strict):
            for second in strict[position + 1 :]:
                line, other = first.instruction.line, second.instruction.line
                if line != other and (complete[:, 0] & first.mask.any(axis=1) & second.mask.any(axis=1)).any():
                    raise Fault(
                        "barrier",
                        f"some threads of a block wait at the barrier{on_line(line)}, and others at the "
                        f"one{on_line(other)} (is one of them under a condition that differs between threads?)",
                        line=line,
                        other_line=other,
                    )

    def note_bypass(self, segment: Segment, mask: Array) -> None:
        """An early return is harmless. Going around a barrier, and on to the work behind it, is not."""
        if not any(each.name in ("st", "atom", "red") for each in segment.body):
            return
        for each in self.waiting:
            if each.expected is None:
                if each.segment not in self._reachable:
                    self._reachable[each.segment] = each.segment.reachable()
                if segment in self._reachable[each.segment] and segment.rank > each.segment.rank:
                    self._bypassed.append((mask & each.mask.any(axis=1, keepdims=True), each.instruction.line))

    def note_exit(self, mask: Array) -> None:
        for threads, line in self._bypassed:
            if (threads & mask).any():
                raise Fault(
                    "barrier",
                    f"some threads of a block go around the barrier{on_line(line)}, at which the others wait "
                    "(is it under a condition that differs between threads?)",
                    line=line,
                )

    def check_none_waits(self) -> None:
        for each in self.waiting:
            if each.waits:
                line = each.instruction.line
                raise Fault(
                    "barrier", f"threads wait for ever at the barrier{on_line(line)}: not all reach it", line=line
                )
