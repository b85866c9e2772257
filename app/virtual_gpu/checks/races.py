"""Finds two accesses to the same bytes that nothing orders, of which one changes them.

The actors are threads in shared memory, and blocks in global memory. Each cell of memory keeps a stamp of its last
write, and of its last reads. Where it is unsure whether two accesses are ordered, it takes them to be.
"""

from collections import deque
from typing import Protocol

import numpy as np

from app.virtual_gpu.datatypes import WARP, Array
from app.virtual_gpu.errors import Access, Fault, on_line
from app.virtual_gpu.memory.threads import Threads

# A stamp's bits, lowest first: whether the write changed nothing, the line, the actor, the time. 0 is no access.
_LINE, _ACTOR, _TIME = 1, 17, 39
_LAST_TIME = (1 << 24) - 1
_LOGGED_ADDRESSES = 1 << 21


def _actor(stamps: Array) -> Array:
    return stamps >> _ACTOR & (1 << _TIME - _ACTOR) - 1


class Order(Protocol):
    """What orders the accesses of different actors."""

    space: str
    time: int

    def actors(self, threads: Threads) -> Array: ...
    def places(self, threads: Threads, addresses: Array) -> Array: ...
    def unordered(self, earlier: Array, later: Array) -> Array: ...
    def describe(self, name: str, place: int, first: int, second: int) -> tuple[str, str, str, str]: ...


class BlockOrder:
    """Two blocks' accesses are ordered if, in between, the first may have signalled and the second may have looked."""

    MOST_BLOCKS = 1 << _TIME - _ACTOR
    space = "global"

    def __init__(self, block_count: int) -> None:
        self.time = 1
        self._released = np.zeros(block_count, np.int32)
        self._acquired = np.zeros(block_count, np.int32)

    def synchronise(self, threads: Threads, *, acquires: bool) -> None:
        blocks = threads.first_block + threads.rows[:, 0]
        if threads.mask is not None and len(threads.mask) > 1:
            blocks = blocks[threads.mask.any(axis=1)]
        self._released[blocks] = self.time
        if acquires:
            self._acquired[blocks] = self.time
        self.time = min(self.time + 1, _LAST_TIME)

    def actors(self, threads: Threads) -> Array:
        return threads.first_block + threads.rows

    def places(self, threads: Threads, addresses: Array) -> Array:
        return addresses

    def unordered(self, earlier: Array, later: Array) -> Array:
        time = earlier >> _TIME
        return np.asarray((self._released[_actor(earlier)] < time) | (self._acquired[_actor(later)] < time))

    def describe(self, name: str, place: int, first: int, second: int) -> tuple[str, str, str, str]:
        return f"block {first}", f"block {second}", f"byte {place:,} of {name}", "and blocks run in any order"


class ThreadOrder:
    """Between two barriers, only the lanes of a warp are ordered, by a warp-wide instruction."""

    space = "shared"

    def __init__(self, block_bytes: int, regions: list[tuple[str, int, int]]) -> None:
        self.time = 1
        self._block_bytes, self._regions = block_bytes, regions

    def actors(self, threads: Threads) -> Array:
        return threads.columns

    def places(self, threads: Threads, addresses: Array) -> Array:
        return np.asarray(addresses + threads.rows * self._block_bytes)

    def unordered(self, earlier: Array, later: Array) -> Array:
        return np.asarray((_actor(earlier) // WARP != _actor(later) // WARP) | (earlier >> _TIME == later >> _TIME))

    def describe(self, name: str, place: int, first: int, second: int) -> tuple[str, str, str, str]:
        place %= self._block_bytes
        array, start, _ = max((each for each in self._regions if each[1] <= place), key=lambda each: each[1])
        where = f"byte {place - start:,} of {array} in {name}"
        return f"thread {first}", f"thread {second}", where, "with no barrier between them"


class RaceDetector:
    def __init__(self, order: Order, name: str, origin: int, size: int) -> None:
        self._order, self._name, self._origin, self._size = order, name, origin, size
        self._cell_bytes = 32
        """As large as the smallest access allows."""
        self._writes: Array | None = None
        self._reads: list[Array] = []
        """Stamps of two different readers of each cell, so that one of them is not the next writer."""
        self._log: deque[tuple[Threads, Array, int, int]] = deque()
        """Reads matter only once something is written, so they wait here until then."""
        self._logged = 0

    def forget(self) -> None:
        self._writes, self._reads, self._logged, self._cell_bytes = None, [], 0, 32
        self._log.clear()

    def read(
        self, threads: Threads, addresses: Array, size: int, verb: str = "reads", *, is_remembered: bool = True
    ) -> None:
        if self._writes is not None:
            cells = self._cells(threads.pick(self._order.places(threads, addresses)), size)
            earlier = self._writes.take(cells)
            if earlier.any():
                stamps = self._stamps(threads, self._order.time)
                if (racing := self._racing(earlier, stamps, earlier & 1 == 0)) is not None:
                    raise self._fault(racing, cells, earlier, stamps, verb, "writes")
        if not is_remembered:
            return
        self._log.append((threads, addresses, size, self._order.time))
        self._logged += max(addresses.size, 1024)
        while self._logged > _LOGGED_ADDRESSES:
            self._logged -= max(self._log.popleft()[1].size, 1024)

    def write(self, threads: Threads, places: Array, old: Array, new: Array, elements: Array, index: Array) -> None:
        """Called after the write. `places` and what follows have one entry for each thread that takes part."""
        self._record_reads()
        size = new.itemsize
        cells, stamps = self._cells(places, size), self._stamps(threads, self._order.time)
        if self._writes is None:
            self._writes = self._table()
        changed = self._differs(old, new)
        earlier = self._writes.take(cells)
        redundant = ~changed
        if earlier.any():
            if (racing := self._racing(earlier, stamps, changed)) is not None:
                raise self._fault(racing, cells, earlier, stamps, "writes", "writes another value to")
            # Writing one's own value again must not hide the first write from readers.
            redundant &= (earlier & 1 == 1) | (_actor(earlier) != _actor(stamps))
        for table in self._reads:
            readers = table.take(cells)
            if (racing := self._racing(readers, stamps, changed)) is not None:
                raise self._fault(racing, cells, readers, stamps, "writes", "reads")
        marked = stamps | redundant
        self._writes[cells] = marked
        if len(index) > 1 and not (index[1:] > index[:-1]).all():
            winners = self._writes.take(cells)
            if (shared := winners != marked).any():
                lost = self._differs(elements.take(index), new)
                if (racing := self._racing(winners, stamps, lost)) is not None:
                    raise self._fault(racing, cells, winners, stamps, "writes", "writes another value to")
                self._writes[cells[shared]] |= 1

    def signal(self, places: Array, size: int) -> None:
        """These bytes are a lock or a flag, which a plain store may have opened."""
        if self._writes is not None:
            cells = self._cells(places, size)
            self._writes[cells] = 0

    def _table(self) -> Array:
        return np.zeros(-(-self._size // 32) * (32 // self._cell_bytes), np.int64)

    def _cells(self, places: Array, size: int) -> Array:
        """One row for each access."""
        if size < self._cell_bytes:
            factor, self._cell_bytes = self._cell_bytes // size, size
            self._writes = None if self._writes is None else self._writes.repeat(factor)
            self._reads = [each.repeat(factor) for each in self._reads]
        first: Array = ((places - self._origin) >> (self._cell_bytes.bit_length() - 1))[:, None]
        return first if size == self._cell_bytes else first + np.arange(size // self._cell_bytes)

    def _differs(self, first: Array, second: Array) -> Array:
        """For each cell of each access."""
        word = min(self._cell_bytes, 8)
        differs = first[:, None].view(f"u{word}") != second[:, None].view(f"u{word}")
        return np.asarray(differs if word == self._cell_bytes else differs.view(f"u{self._cell_bytes // word}") != 0)

    def _stamps(self, threads: Threads, time: int) -> Array:
        common = (time & _LAST_TIME) << _TIME | min(threads.line, 0xFFFF) << _LINE
        return threads.pick(self._order.actors(threads) << _ACTOR | common)[:, None]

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
            for candidates in (previous, stamps):
                if (chosen := (candidates != winners) & (candidates != 0)).any():
                    chosen &= _actor(candidates) != _actor(winners)
                    other[cells[chosen]] = np.broadcast_to(candidates, cells.shape)[chosen]
        self._logged = 0

    def _racing(self, earlier: Array, later: Array, matters: Array) -> tuple[int, int] | None:
        suspects = (_actor(earlier ^ later) != 0) & (earlier != 0) & matters
        if not suspects.any():
            return None
        rows, columns = np.nonzero(suspects)
        found = np.flatnonzero(self._order.unordered(earlier[rows, columns], later[rows, 0]))
        return (rows[found[0]], columns[found[0]]) if found.size else None

    def _fault(self, at: tuple[int, int], cells: Array, earlier: Array, later: Array, verb: str, other: str) -> Fault:
        stamps = np.array([later[at[0], 0], earlier[at]])
        line, other_line = (int(each) for each in stamps >> _LINE & 0xFFFF)
        place = int(cells[at]) * self._cell_bytes
        first, second, where, reason = self._order.describe(self._name, place, *_actor(stamps).tolist())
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
