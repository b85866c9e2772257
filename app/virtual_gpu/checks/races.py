"""Finds two accesses to the same bytes that nothing orders, of which one changes them.

Each cell of memory keeps stamps of its last write, its last atomic or volatile update, and its last reads. Right
kernels do race where the value is then dropped, so some reads only leave a `Doubt`: a fault if the value is used.
"""

from collections import deque
from itertools import repeat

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
        self._writes: list[Array] = []
        self._updates: list[Array] = []
        self._reads: list[Array] = []
        """Each is empty until it is needed. The last two keep two actors for a cell, of whom one is not the next."""
        self._log: deque[tuple[Threads, Array, int, int]] = deque()
        """Reads matter only once something is written, so they wait here until then."""
        self._logged = 0

    def forget(self) -> None:
        self._writes, self._updates, self._reads, self._logged, self._cell_bytes = [], [], [], 0, 32
        self._log.clear()

    def read(self, threads: Threads, addresses: Array, size: int) -> None:
        self.check_read(threads, addresses, size)
        self._doubts += self._overtaking(threads, addresses, size, "reads", self._updates)
        self._remember(threads, addresses, size)

    def read_volatile(self, threads: Threads, addresses: Array, size: int) -> None:
        for tables in (self._writes, self._updates):
            self._doubts += self._overtaking(threads, addresses, size, "reads", tables)

    def check_read(self, threads: Threads, addresses: Array, size: int, verb: str = "reads") -> None:
        for doubt in self._overtaking(threads, addresses, size, verb, self._writes):
            readers = np.stack([threads.pick(addresses), threads.pick(threads.rows)], axis=1)
            if not (self._has_copies and verb == "reads" and len(np.unique(readers, axis=0)) < len(readers)):
                raise doubt[1]
            self._doubts.append(doubt)

    def _overtaking(self, threads: Threads, addresses: Array, size: int, verb: str, tables: list[Array]) -> list[Doubt]:
        """The reads that may come before the writes, or the updates, in those tables."""
        if not tables:
            return []
        cells, found = self._cells(threads.pick(self._order.places(threads, addresses)), size), []
        was_written = tables is self._writes
        for table in tables:
            if (earlier := table.take(cells)).any():
                stamps = self._stamps(threads, self._order.clock.time)
                matters = earlier & _REDUNDANT == 0
                if was_written:
                    matters &= ~self._is_repeated(earlier, stamps)
                if (racing := self._racing(earlier, stamps, matters, was_written=was_written)) is not None:
                    fault = self._fault(racing, cells, earlier, stamps, verb, "writes" if was_written else "updates")
                    found.append((threads.spread(np.asarray(racing.any(axis=1))), fault))
        return found

    def _remember(self, threads: Threads, addresses: Array, size: int) -> None:
        self._log.append((threads, addresses, size, self._order.clock.time))
        self._logged += max(addresses.size, 1024)
        while self._logged > _LOGGED_ADDRESSES:
            self._logged -= max(self._log.popleft()[1].size, 1024)

    def update(self, threads: Threads, addresses: Array, size: int) -> None:
        """An atomic, after its `check_read`. It races with plain accesses, and not with its like."""
        self._record(self._updates, threads, addresses, size, self._order.clock.time)

    def write_volatile(self, threads: Threads, addresses: Array, size: int, changed: Array) -> None:
        cells = self._cells(threads.pick(self._order.places(threads, addresses)), size)[changed]
        stamps = self._stamps(threads, self._order.clock.time)[changed]
        last, _ = self._filled(self._updates, 2)
        last[cells] = stamps
        last[cells[last.take(cells) != stamps]] |= _REDUNDANT  # where several store, a reader may be one of them

    def check_write(self, threads: Threads, places: Array, old: Array, new: Array) -> tuple[Array, Array]:
        """`places` and what follows have one entry for each thread that takes part. Returns cells and their stamps."""
        self._record_reads()
        cells, stamps = self._cells(places, new.itemsize), self._stamps(threads, self._order.clock.time)
        changed = self._differs(old, new)
        flags = ~changed
        if self._writes and (earlier := self._writes[0].take(cells)).any():
            if (racing := self._racing(earlier, stamps, changed, was_written=True)) is not None:
                raise self._fault(racing, cells, earlier, stamps, "writes", "writes another value to")
            if flags.any():  # writing one's own value again must not hide the first write from readers
                flags = flags * np.where(earlier == 0, _REDUNDANT, self._flags_of_twins(earlier, stamps))
        for table, verb in (*zip(self._reads, repeat("reads")), *zip(self._updates, repeat("updates"))):
            others = table.take(cells)
            matters = changed & (others & _REDUNDANT == 0)
            if verb == "updates":  # whoever came last to a counter may reset it
                matters &= _actor(self._updates[0].take(cells) ^ stamps) != 0
            if self._has_copies:
                matters &= ~self._is_repeated(others, stamps)
            if (racing := self._racing(others, stamps, matters, was_written=False)) is not None:
                raise self._fault(racing, cells, others, stamps, "writes", verb)
        return cells, stamps | flags

    def write(self, threads: Threads, places: Array, old: Array, new: Array, elements: Array, index: Array) -> None:
        """Called after the write."""
        cells, stamps = self.check_write(threads, places, old, new)
        (writes,) = self._filled(self._writes, 1)
        writes[cells] = stamps
        if len(index) > 1 and not (index[1:] > index[:-1]).all():
            winners = writes.take(cells)
            if (shared := winners != stamps).any():
                lost = self._differs(elements.take(index), new)
                if (racing := self._racing(winners, stamps, lost, was_written=True)) is not None:
                    raise self._fault(racing, cells, winners, stamps, "writes", "writes another value to")
                np.bitwise_or.at(writes, cells[shared], self._flags_of_twins(winners, stamps)[shared])

    def signal(self, places: Array, size: int) -> None:
        """These bytes are a lock or a flag, which a plain store may have opened."""
        if self._writes:
            cells = self._cells(places, size)
            self._writes[0][cells] = 0

    def _flags_of_twins(self, earlier: Array, later: Array) -> Array:
        """For a write of the value that the earlier one wrote."""
        apart = _actor(earlier ^ later)
        return np.asarray(earlier & 3 | (apart >> self._order.team_bits != 0) * _REDUNDANT | (apart != 0) * _REPEATED)

    def _is_repeated(self, earlier: Array, later: Array) -> Array:
        return np.asarray((earlier & _REPEATED != 0) & (_actor(earlier ^ later) >> self._order.team_bits == 0))

    def _filled(self, tables: list[Array], count: int) -> list[Array]:
        tables += [
            np.zeros(-(-self._size // 32) * 32 // self._cell_bytes, np.int64) for _ in range(count - len(tables))
        ]
        return tables

    def _cells(self, places: Array, size: int) -> Array:
        """One row for each access."""
        if size < self._cell_bytes:
            factor, self._cell_bytes = self._cell_bytes // size, size
            for tables in (self._writes, self._updates, self._reads):
                tables[:] = [each.repeat(factor) for each in tables]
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
            self._record(self._reads, *self._log.popleft())
        self._logged = 0

    def _record(self, tables: list[Array], threads: Threads, addresses: Array, size: int, time: int) -> None:
        cells = self._cells(threads.pick(self._order.places(threads, addresses)), size)
        stamps, (last, other) = self._stamps(threads, time), self._filled(tables, 2)
        previous = last.take(cells)
        last[cells] = stamps
        winners = last.take(cells)
        if (losers := winners != stamps).any() and self._has_copies:
            last[cells[losers]] |= _REPEATED
        for candidates, chosen in ((previous, previous != 0), (stamps | _REPEATED, losers)):
            if chosen.any():
                self._keep_other(other, cells, np.broadcast_to(candidates, cells.shape), chosen, winners)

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
