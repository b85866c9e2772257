"""Finds two accesses to the same bytes that nothing orders, of which one changes them.

Each cell of memory keeps stamps of its last write, its last atomic or volatile update, and its last reads. Right
kernels do race where the value is then dropped, so some reads only leave a `Doubt`: a fault if the value is used.
"""

from collections import deque

import numpy as np

from app.virtual_gpu.checks.ordering import ACTOR_BITS, Order
from app.virtual_gpu.datatypes import Array
from app.virtual_gpu.errors import SITE_BITS, Access, Fault, on_line
from app.virtual_gpu.memory.threads import Threads

# A stamp's bits, lowest first: two flags, the line, the actor, the time. 0 is no access.
_REDUNDANT = 1
"""The write changed nothing."""
_REPEATED = 2
"""Several warps of the block made the same access."""
_LINE = 2
_ACTOR = _LINE + SITE_BITS
_TIME = _ACTOR + ACTOR_BITS
_LOGGED_ADDRESSES = 1 << 21

Doubt = tuple[Array, Fault]
"""The threads whose read is a race, and that race."""


def _actor(stamps: Array) -> Array:
    return stamps >> _ACTOR & (1 << ACTOR_BITS) - 1


class RaceDetector:
    def __init__(
        self, order: Order, doubts: list[Doubt], name: str, origin: int, size: int, *, has_copies: bool = False
    ) -> None:
        """With `has_copies`, as in Triton, spare warps repeat a read and may drop its value."""
        self._order, self._doubts, self._name, self._origin, self._size = order, doubts, name, origin, size
        self._has_copies = has_copies
        self._cell_bytes = 32
        """As large as the smallest access allows."""
        self._writes: Array | None = None
        self._updates: Array | None = None
        self._reads: list[Array] = []
        """Stamps of two different readers of each cell, so that one of them is not the next writer."""
        self._log: deque[tuple[Threads, Array, int, int]] = deque()
        """Reads matter only once something is written, so they wait here until then."""
        self._logged = 0

    def forget(self) -> None:
        self._writes, self._updates, self._reads, self._logged, self._cell_bytes = None, None, [], 0, 32
        self._log.clear()

    def read(self, threads: Threads, addresses: Array, size: int) -> None:
        self.check_read(threads, addresses, size)
        self._doubt_read(threads, addresses, size, updated=True)
        self._remember(threads, addresses, size)

    def read_volatile(self, threads: Threads, addresses: Array, size: int) -> None:
        self._doubt_read(threads, addresses, size, updated=False)
        self._doubt_read(threads, addresses, size, updated=True)

    def check_read(self, threads: Threads, addresses: Array, size: int, verb: str = "reads") -> None:
        if doubt := self._overtaking(threads, addresses, size, verb, updated=False):
            readers = np.stack([threads.pick(addresses), threads.pick(threads.rows)], axis=1)
            if not (self._has_copies and verb == "reads" and len(np.unique(readers, axis=0)) < len(readers)):
                raise doubt[1]
            self._doubts.append(doubt)

    def _doubt_read(self, threads: Threads, addresses: Array, size: int, *, updated: bool) -> None:
        if doubt := self._overtaking(threads, addresses, size, "reads", updated=updated):
            self._doubts.append(doubt)

    def _overtaking(self, threads: Threads, addresses: Array, size: int, verb: str, *, updated: bool) -> Doubt | None:
        """The reads that may come before the last write, or before the last update."""
        if (self._updates if updated else self._writes) is None:
            return None
        cells = self._cells(threads.pick(self._order.places(threads, addresses)), size)
        table = self._updates if updated else self._writes
        assert table is not None
        earlier = table.take(cells)
        if not earlier.any():
            return None
        stamps = self._stamps(threads, self._order.clock.time)
        matters = (earlier & _REDUNDANT == 0) & ~self._is_repeated(earlier, stamps)
        racing = self._racing(earlier, stamps, matters, was_written=not updated)
        if racing is None:
            return None
        fault = self._fault(racing, cells, earlier, stamps, verb, "updates" if updated else "writes")
        return threads.spread(np.asarray(racing.any(axis=1))), fault

    def _remember(self, threads: Threads, addresses: Array, size: int) -> None:
        self._log.append((threads, addresses, size, self._order.clock.time))
        self._logged += max(addresses.size, 1024)
        while self._logged > _LOGGED_ADDRESSES:
            self._logged -= max(self._log.popleft()[1].size, 1024)

    def update(self, threads: Threads, addresses: Array, size: int) -> None:
        """An atomic, after its `check_read`. It races with plain accesses, and not with its like."""
        self._remember(threads, addresses, size)
        self.write_volatile(threads, addresses, size)

    def write_volatile(self, threads: Threads, addresses: Array, size: int, changed: Array | None = None) -> None:
        cells = self._cells(threads.pick(self._order.places(threads, addresses)), size)
        stamps = self._stamps(threads, self._order.clock.time)
        if self._updates is None:
            self._updates = self._table()
        if changed is None:
            self._updates[cells] = stamps
        else:  # where several store, a reader may be one of them
            self._updates[cells[changed]] = stamps[changed]
            self._updates[cells[changed & (self._updates.take(cells) != stamps).any(axis=1)]] |= _REDUNDANT

    def check_write(self, threads: Threads, places: Array, old: Array, new: Array) -> tuple[Array, Array]:
        """`places` and what follows have one entry for each thread that takes part. Returns cells and their stamps."""
        self._record_reads()
        cells, stamps = self._cells(places, new.itemsize), self._stamps(threads, self._order.clock.time)
        changed = self._differs(old, new)
        flags = ~changed
        if self._writes is not None and (earlier := self._writes.take(cells)).any():
            if (racing := self._racing(earlier, stamps, changed, was_written=True)) is not None:
                raise self._fault(racing, cells, earlier, stamps, "writes", "writes another value to")
            if flags.any():  # writing one's own value again must not hide the first write from readers
                flags = flags * np.where(earlier == 0, _REDUNDANT, self._flags_of_twins(earlier, stamps))
        for table in self._reads:
            readers = table.take(cells)
            matters = changed & ~self._is_repeated(readers, stamps) if self._has_copies else changed
            if (racing := self._racing(readers, stamps, matters, was_written=False)) is not None:
                raise self._fault(racing, cells, readers, stamps, "writes", "reads")
        return cells, stamps | flags

    def write(self, threads: Threads, places: Array, old: Array, new: Array, elements: Array, index: Array) -> None:
        """Called after the write."""
        cells, stamps = self.check_write(threads, places, old, new)
        if self._writes is None:
            self._writes = self._table()
        self._writes[cells] = stamps
        if len(index) > 1 and not (index[1:] > index[:-1]).all():
            winners = self._writes.take(cells)
            if (shared := winners != stamps).any():
                lost = self._differs(elements.take(index), new)
                if (racing := self._racing(winners, stamps, lost, was_written=True)) is not None:
                    raise self._fault(racing, cells, winners, stamps, "writes", "writes another value to")
                np.bitwise_or.at(self._writes, cells[shared], self._flags_of_twins(winners, stamps)[shared])

    def signal(self, places: Array, size: int) -> None:
        """These bytes are a lock or a flag, which a plain store may have opened."""
        if self._writes is not None:
            cells = self._cells(places, size)
            self._writes[cells] = 0

    def _flags_of_twins(self, earlier: Array, later: Array) -> Array:
        """For a write of the value that the earlier one wrote."""
        apart = _actor(earlier ^ later)
        return np.asarray(earlier & 3 | (apart >> self._order.team_bits != 0) * _REDUNDANT | (apart != 0) * _REPEATED)

    def _is_repeated(self, earlier: Array, later: Array) -> Array:
        return np.asarray((earlier & _REPEATED != 0) & (_actor(earlier ^ later) >> self._order.team_bits == 0))

    def _table(self) -> Array:
        return np.zeros(-(-self._size // 32) * (32 // self._cell_bytes), np.int64)

    def _cells(self, places: Array, size: int) -> Array:
        """One row for each access."""
        if size < self._cell_bytes:
            factor, self._cell_bytes = self._cell_bytes // size, size
            self._writes = None if self._writes is None else self._writes.repeat(factor)
            self._updates = None if self._updates is None else self._updates.repeat(factor)
            self._reads = [each.repeat(factor) for each in self._reads]
        first: Array = ((places - self._origin) >> (self._cell_bytes.bit_length() - 1))[:, None]
        return first if size == self._cell_bytes else first + np.arange(size // self._cell_bytes)

    def _differs(self, first: Array, second: Array) -> Array:
        """For each cell of each access."""
        word = min(self._cell_bytes, 8)
        differs = first[:, None].view(f"u{word}") != second[:, None].view(f"u{word}")
        return np.asarray(differs if word == self._cell_bytes else differs.view(f"u{self._cell_bytes // word}") != 0)

    def _stamps(self, threads: Threads, time: int) -> Array:
        return threads.pick(self._order.actors(threads) << _ACTOR | (time << _TIME | threads.line << _LINE))[:, None]

    def _record_reads(self) -> None:
        while self._log:
            threads, addresses, size, time = self._log.popleft()
            cells = self._cells(threads.pick(self._order.places(threads, addresses)), size)
            stamps = self._stamps(threads, time)
            self._reads = self._reads or [self._table(), self._table()]
            last, other = self._reads
            previous = last.take(cells)
            last[cells] = stamps
            winners = last.take(cells)
            if (losers := winners != stamps).any() and self._has_copies:
                last[cells[losers]] |= _REPEATED
            for candidates, chosen in ((previous, previous != 0), (stamps | _REPEATED, losers)):
                if chosen.any():
                    self._keep_other(other, cells, np.broadcast_to(candidates, cells.shape), chosen, winners)
        self._logged = 0

    def _keep_other(self, other: Array, cells: Array, candidates: Array, chosen: Array, winners: Array) -> None:
        """A reader from another block goes before one from the same."""
        apart, bits = _actor(candidates ^ winners) * chosen, self._order.team_bits
        if bits:
            kept = other.take(cells)
            is_taken = (kept != 0) & (_actor(kept ^ winners) >> bits != 0)
            near = (apart != 0) & ~is_taken
            other[cells[near]] = candidates[near]
        far = apart >> bits != 0
        other[cells[far]] = candidates[far]

    def _racing(self, earlier: Array, later: Array, matters: Array, *, was_written: bool) -> Array | None:
        suspects: Array = (_actor(earlier ^ later) != 0) & (earlier != 0) & matters
        if not suspects.any():
            return None
        first, second = earlier[suspects], np.broadcast_to(later, earlier.shape)[suspects]
        found = self._order.unordered(_actor(first), first >> _TIME, _actor(second), was_written=was_written)
        if not found.any():
            return None
        suspects[suspects] = found
        return suspects

    def _fault(self, racing: Array, cells: Array, earlier: Array, later: Array, verb: str, other: str) -> Fault:
        at = np.unravel_index(racing.argmax(), racing.shape)
        stamps = np.array([later[at[0], 0], earlier[at]])
        line, other_line = (int(each) for each in stamps >> _LINE & (1 << SITE_BITS) - 1)
        place, (actor, other_actor) = int(cells[at]) * self._cell_bytes, _actor(stamps).tolist()
        first, second, where, reason = self._order.describe(self._name, place, actor, other_actor, stamps[1] >> _TIME)
        access: Access = "read" if verb == "reads" else "write"
        return Fault(
            "race",
            f"{first} {verb} {where}{on_line(line)}, which {second} {other}{on_line(other_line)}, {reason}",
            line=line,
            other_line=other_line,
            address=self._origin + place,
            access=access,
            space=self._order.space,
        )
