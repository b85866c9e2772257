"""What orders the accesses of different threads. Where it is unsure whether two are ordered, it takes them to be.

A launch has one clock, which ticks whenever threads synchronise. To *release* is to offer what one has done so far to
others, and to *acquire* is to take up all that is on offer. Which flag or lock that went through is not followed.
"""

from collections import defaultdict
from functools import partial
from typing import Protocol

import numpy as np

from app.virtual_gpu.datatypes import WARP, Array, Mask
from app.virtual_gpu.memory.threads import Threads

ACTOR_BITS, LAST_TIME = 22, (1 << 25) - 1


class Clock:
    def __init__(self) -> None:
        self.time = 1

    def tick(self) -> int:
        """Returns the time that has now passed."""
        passed, self.time = self.time, min(self.time + 1, LAST_TIME)
        return passed


class Warps:
    """Vector clocks for the warps of a batch's blocks."""

    def __init__(self, clock: Clock, shape: tuple[int, int]) -> None:
        self.clock = clock
        self._shape = shape[0], shape[1] // WARP
        self._met = np.zeros(shape[0], np.int32)
        """When each block was last at a barrier with all of its threads."""
        self._offered: defaultdict[int | None, Array] = defaultdict(partial(np.zeros, self._shape, np.int32))
        """By the address of an `mbarrier`, or None for all flags and locks."""
        self._known: Array | None = None
        """By block, warp and other warp: up to when the first has seen what the second did."""

    def _among(self, mask: Mask) -> Array:
        if mask is None or mask.shape[1] == 1:
            return np.ones((1, 1), bool) if mask is None else mask
        return np.asarray(mask.reshape(len(mask), -1, WARP).any(axis=2))

    def meet(self, blocks: Array) -> None:
        np.copyto(self._met, self.clock.tick(), where=blocks[:, 0])

    def history(self, mask: Mask) -> Array:
        """All that these threads have done or seen, by block and warp."""
        warps = self._among(mask)
        own: Array = warps * np.int32(self.clock.tick())
        return own if self._known is None else np.maximum(own, (self._known * warps[..., None]).max(axis=1))

    def learn(self, mask: Mask, history: Array) -> None:
        if self._known is None:
            self._known = np.zeros((*self._shape, self._shape[1]), np.int32)
        np.maximum(self._known, history[:, None] * self._among(mask)[..., None], out=self._known)
        self.clock.tick()

    def release(self, mask: Mask, through: int | None = None) -> None:
        np.maximum(self._offered[through], self.history(mask), out=self._offered[through])

    def acquire(self, mask: Mask, through: int | None = None) -> None:
        self.learn(mask, self._offered[through])

    def seen_by(self, mask: Mask) -> Array:
        """Their `history`, with the barriers of the whole block."""
        return np.asarray(np.maximum(self.history(mask), self._met[:, None] * self._among(mask).any(1, keepdims=True)))

    def unordered(self, blocks: Array, first: Array, second: Array, time: Array) -> Array:
        """Whether the second warps have yet to see what the first did at that time."""
        unseen: Array = self._met[blocks] < time
        return unseen if self._known is None else unseen & (self._known[blocks, second, first] < time)


class Order(Protocol):
    """Of the actors in one state space."""

    space: str
    clock: Clock
    team_bits: int
    """Actors whose numbers differ only in this many low bits are warps of one block."""

    def actors(self, threads: Threads) -> Array: ...
    def places(self, threads: Threads, addresses: Array) -> Array: ...
    def unordered(self, first: Array, time: Array, second: Array, *, was_written: bool) -> Array: ...
    def describe(self, name: str, place: int, first: int, second: int, time: int) -> tuple[str, str, str, str]: ...


class GlobalOrder:
    """The actors are warps. Between blocks, the first must have released, and the second acquired."""

    space = "global"

    def __init__(self, clock: Clock, block_count: int, warp_count: int, *, trusts_warps: bool) -> None:
        """With `trusts_warps`, one warp may signal for the others, as the spin locks of Triton's tutorials do."""
        self._trusts_warps = trusts_warps
        self.clock = clock
        self.team_bits = (warp_count - 1).bit_length()
        self._released, self._fenced, self._acquired, self._flagged = np.zeros((4, block_count), np.int32)
        self._covered = np.zeros((block_count, warp_count), np.int32)
        """Up to when each warp's work was known to one that raised a flag."""
        self.warps: Warps
        """Of the batch that is running."""
        self.first_block = 0

    def _blocks(self, threads: Threads) -> Array:
        blocks: Array = threads.first_block + threads.rows[:, 0]
        return blocks[threads.mask.any(axis=1)] if threads.mask is not None and len(threads.mask) > 1 else blocks

    def fence(self, threads: Threads) -> None:
        """Without one, a flag may reach another block before the plain stores that came first."""
        blocks = self._blocks(threads)
        self._fenced[blocks] = self._released[blocks] = self.clock.tick()

    def signal(self, threads: Threads, *, acquires: bool) -> None:
        blocks, time = self._blocks(threads), self.clock.tick()
        self._released[blocks] = time
        if acquires:
            self._acquired[blocks] = time
            self.warps.acquire(threads.mask)

    def flag(self, threads: Threads) -> None:
        """Before an atomic or a strong store."""
        self.warps.release(threads.mask)
        if not self._trusts_warps:
            self._flagged[self._blocks(threads)] = self.clock.time
            covered, seen = self._covered[threads.first_block :][: threads.shape[0]], self.warps.seen_by(threads.mask)
            np.maximum(covered, seen, out=covered)

    def actors(self, threads: Threads) -> Array:
        return np.asarray((threads.first_block + threads.rows) << self.team_bits | threads.columns // WARP)

    def places(self, threads: Threads, addresses: Array) -> Array:
        return addresses

    def unordered(self, first: Array, time: Array, second: Array, *, was_written: bool) -> Array:
        block, other = first >> self.team_bits, second >> self.team_bits
        warp, other_warp = (each & (1 << self.team_bits) - 1 for each in (first, second))
        result: Array = (self._released[block] < time) | (self._acquired[other] < time)
        if was_written:
            result |= (self._fenced[block] < time) | (self._flagged[block] > time) & (self._covered[block, warp] < time)
        if (same := block == other).any():
            result[same] = self.warps.unordered(
                block[same] - self.first_block, warp[same], other_warp[same], time[same]
            )
        return result

    def describe(self, name: str, place: int, first: int, second: int, time: int) -> tuple[str, str, str, str]:
        (block, warp), (other, other_warp) = (divmod(each, 1 << self.team_bits) for each in (first, second))
        where = f"byte {place:,} of {name}"
        if block == other:
            return f"warp {warp} of block {block}", f"its warp {other_warp}", where, "with no barrier between them"
        reason = "and blocks run in any order"
        if min(self._released[other], self._acquired[block]) >= time:
            lack = "__threadfence()" if self._fenced[other] < time else "barrier"
            reason = f"and that block signals with no {lack} after it"
        return f"block {block}", f"block {other}", where, reason


class SharedOrder:
    """The actors are threads. The lanes of a warp are ordered by any instruction that the warp executes together."""

    space = "shared"
    team_bits = 0

    def __init__(self, warps: Warps, threads: int, block_bytes: int, regions: list[tuple[str, int, int]]) -> None:
        self.clock = warps.clock
        self._warps, self._threads, self._block_bytes, self._regions = warps, threads, block_bytes, regions

    def actors(self, threads: Threads) -> Array:
        return np.asarray(threads.rows * self._threads + threads.columns)

    def places(self, threads: Threads, addresses: Array) -> Array:
        return np.asarray(addresses + threads.rows * self._block_bytes)

    def unordered(self, first: Array, time: Array, second: Array, *, was_written: bool) -> Array:
        warp, other = first % self._threads // WARP, second % self._threads // WARP
        at_once = (time == self.clock.time) & (time < LAST_TIME)
        return np.where(warp == other, at_once, self._warps.unordered(first // self._threads, warp, other, time))

    def describe(self, name: str, place: int, first: int, second: int, time: int) -> tuple[str, str, str, str]:
        place %= self._block_bytes
        array, start, _ = max((each for each in self._regions if each[1] <= place), key=lambda each: each[1])
        where = f"byte {place - start:,} of {array} in {name}"
        return (
            f"thread {first % self._threads}",
            f"thread {second % self._threads}",
            where,
            "with no barrier between them",
        )
