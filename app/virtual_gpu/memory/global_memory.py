"""Global memory: the allocations of a launch, and nothing between them."""

import contextlib
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from app.virtual_gpu.checks.ordering import GlobalOrder
from app.virtual_gpu.checks.races import Doubt, RaceDetector
from app.virtual_gpu.datatypes import Array
from app.virtual_gpu.errors import Access, Fault
from app.virtual_gpu.memory.threads import Strength, Threads, check_alignment, out_of_bounds, unit

Update = Callable[[Array, Array, Threads], Array]
"""Given memory's elements and an index for each thread that takes part, applies an atomic. Returns what it found."""


@dataclass(frozen=True)
class Allocation:
    name: str
    address: int
    content: Array
    """Writable bytes."""


class _Buffer:
    def __init__(self, allocation: Allocation, races: RaceDetector | None) -> None:
        self.start, self._content, self.races = allocation.address, allocation.content, races
        self.end = self.start + self._content.size
        self._views: dict[int, Array] = {}

    def elements(self, addresses: Array, size: int) -> tuple[Array, Array]:
        skipped = -self.start % size
        if size not in self._views:
            count = (self._content.size - skipped) // size
            self._views[size] = self._content[skipped : skipped + count * size].view(unit(size))
        index = addresses - (self.start + skipped)
        index >>= size.bit_length() - 1
        return self._views[size], index


class GlobalMemory:
    def __init__(self, allocations: Sequence[Allocation], order: GlobalOrder | None, *, has_copies: bool) -> None:
        self.order, self._has_copies = order, has_copies
        self._allocations = sorted(allocations, key=attrgetter("address", "content.size"))
        self._starts = [each.address for each in self._allocations]
        self._buffers: dict[int, _Buffer] = {}
        """By their addresses. A launch touches few of all that are live."""
        self.doubts: list[Doubt] = []
        """That the present instruction's reads have left, in any state space."""
        self.changes = 0
        """Grows whenever a thread may have signalled to another."""

    def add(self, allocation: Allocation) -> None:
        position = bisect_right(self._starts, allocation.address)
        self._starts.insert(position, allocation.address)
        self._allocations.insert(position, allocation)

    def remove(self, address: int) -> None:
        position = bisect_right(self._starts, address) - 1
        del self._starts[position], self._allocations[position]
        self._buffers.pop(address, None)

    def _buffer_at(self, address: int) -> _Buffer:
        found = self._allocations[bisect_right(self._starts, address) - 1]
        if found.address not in self._buffers:
            lead = found.address % 32  # cells are aligned, so that an access of any size has whole ones
            extent = (found.name, found.address - lead, lead + found.content.size)
            races = RaceDetector(self.order, self.doubts, *extent, has_copies=self._has_copies) if self.order else None
            self._buffers[found.address] = _Buffer(found, races)
        return self._buffers[found.address]

    def _locate(
        self, threads: Threads, addresses: Array, size: int, access: Access, *, swaps: bool = False
    ) -> Iterator[tuple[_Buffer, Threads, Array]]:
        addresses = threads.harmless(addresses)
        low, high = int(addresses.min()), int(addresses.max())
        buffer = self._buffer_at(low)
        if buffer.start <= low and high + size <= buffer.end:
            check_alignment(addresses, size, access, "global")
            yield buffer, threads, addresses
            return
        regions = [(each.name, each.address, each.content.size) for each in self._allocations]
        owners = np.maximum(np.searchsorted(self._starts, addresses, side="right") - 1, 0)
        starts, lengths = np.array(self._starts)[owners], np.array([each[2] for each in regions])[owners]
        outside = (addresses < starts) | (addresses > starts + lengths - size)
        for address in dict.fromkeys(addresses[outside].tolist()):
            fault = out_of_bounds(address, size, access, "global", regions)
            if not (swaps and size == 4 and address % 4 == 0):
                raise fault
            with self._word_at_edge(address, fault) as word:
                yield word, threads.among(addresses == address), np.full((1, 1), address)
        for owner in np.unique(owners[~outside]):
            yield from self._locate(threads.among((owners == owner) & ~outside), addresses, size, access)

    @contextlib.contextmanager
    def _word_at_edge(self, address: int, fault: Fault) -> Iterator[_Buffer]:
        """An atomic on fewer than 4 bytes is done by swapping their whole word. The rest of that must not change."""
        owner, word = self._allocations[bisect_right(self._starts, address + 3) - 1], np.zeros(4, np.uint8)
        places = address - owner.address + np.arange(4)
        inside = (places >= 0) & (places < owner.content.size)
        if not inside.any():
            raise fault
        word[inside] = owner.content[places[inside]]
        yield _Buffer(Allocation(owner.name, address, word), None)
        if word[~inside].any():
            raise fault
        owner.content[places[inside]] = word[inside]

    def load(self, threads: Threads, addresses: Array, size: int, strength: Strength = "plain") -> Array:
        result = None
        for buffer, part, places in self._locate(threads, addresses, size, "read", swaps=strength == "guess"):
            elements, index = buffer.elements(places, size)
            values = elements.take(index)
            result = values if result is None or part.mask is None else np.where(part.mask, values, result)
            if buffer.races and strength == "plain":
                buffer.races.read(part, places, size)
            elif buffer.races and strength == "volatile":
                buffer.races.read_volatile(part, places, size)
        assert result is not None
        if strength in ("volatile", "signal") and self.order:
            self.order.signal(threads, acquires=True)
        return result

    def store(self, threads: Threads, addresses: Array, values: Array, strength: Strength = "plain") -> None:
        if strength != "plain" and self.order:
            self.order.flag(threads)
        for buffer, part, places in self._locate(threads, addresses, values.itemsize, "write"):
            picked, new = part.pick(places), part.pick(values)
            elements, index = buffer.elements(picked, values.itemsize)
            old = elements.take(index)
            elements[index] = new
            self.changes += old[:8].tobytes() != new[:8].tobytes() or old.tobytes() != new.tobytes()
            if buffer.races and strength == "plain":
                buffer.races.write(part, picked, old, new, elements, index)
            elif buffer.races and strength == "volatile":
                buffer.races.write_volatile(part, places, values.itemsize, old != new)
        if strength != "plain" and self.order:
            self.order.signal(threads, acquires=False)

    def update(
        self, threads: Threads, addresses: Array, size: int, apply: Update, *, signals: bool, acquires: bool
    ) -> Array:
        result = np.zeros(threads.shape, unit(size))
        if self.order:
            self.order.flag(threads)
        for buffer, part, places in self._locate(threads, addresses, size, "write", swaps=signals):
            elements, index = buffer.elements(part.pick(places), size)
            if buffer.races and signals:
                buffer.races.signal(part.pick(places), size)
            elif buffer.races:
                buffer.races.check_read(part, places, size, "updates")
                buffer.races.update(part, places, size)
            old = apply(elements, index, part)
            self.changes += bool((elements.take(index) != old).any())
            result |= part.spread(old)
        if self.order:
            self.order.signal(threads, acquires=acquires)
        return result
