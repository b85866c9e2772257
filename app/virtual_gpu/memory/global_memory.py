"""Global memory: the allocations of a launch, and nothing between them."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from app.virtual_gpu.checks.races import BlockOrder, RaceDetector
from app.virtual_gpu.datatypes import Array
from app.virtual_gpu.errors import Access
from app.virtual_gpu.memory.threads import Threads, check_alignment, out_of_bounds, unit

Update = Callable[[Array, Array, Threads], Array]
"""Given memory's elements and an index for each thread that takes part, applies an atomic. Returns what it found."""


@dataclass(frozen=True)
class Allocation:
    name: str
    address: int
    content: Array
    """Writable bytes."""


class _Buffer:
    def __init__(self, allocation: Allocation, order: BlockOrder | None) -> None:
        self.name, self.start, self._content = allocation.name, allocation.address, allocation.content
        self.end = self.start + self._content.size
        # Indexes count from an aligned address, so that an element of any size has a whole one.
        self._origin = self.start - self.start % 32
        self.races = order and RaceDetector(order, self.name, self._origin, self.end - self._origin)

    def elements(self, addresses: Array, size: int) -> tuple[Array, Array]:
        skipped = -self.start % size
        count = (self._content.size - skipped) // size
        index = addresses - (self.start + skipped)
        index >>= size.bit_length() - 1
        return self._content[skipped : skipped + count * size].view(unit(size)), index


class GlobalMemory:
    def __init__(self, allocations: Sequence[Allocation], block_count: int) -> None:
        self.order = BlockOrder(block_count) if 1 < block_count <= BlockOrder.MOST_BLOCKS else None
        ordered = sorted(allocations, key=lambda each: (each.address, each.content.size))
        self._buffers = [_Buffer(each, self.order) for each in ordered]
        self._starts = [each.start for each in self._buffers]
        self.changes = 0
        """Grows whenever a thread may have signalled to another."""

    def _locate(
        self, threads: Threads, addresses: Array, size: int, access: Access
    ) -> Iterator[tuple[_Buffer, Threads, Array]]:
        addresses = threads.harmless(addresses)
        low, high = int(addresses.min()), int(addresses.max())
        buffer = self._buffers[bisect_right(self._starts, low) - 1]
        if buffer.start <= low and high + size <= buffer.end:
            check_alignment(addresses, size, access, "global")
            yield buffer, threads, addresses
            return
        owners = np.maximum(np.searchsorted(self._starts, addresses, side="right") - 1, 0)
        starts, ends = np.array(self._starts)[owners], np.array([each.end for each in self._buffers])[owners]
        outside = (addresses < starts) | (addresses > ends - size)
        if outside.any():
            address = int(addresses[outside][0])
            regions = [(each.name, each.start, each.end - each.start) for each in self._buffers]
            raise out_of_bounds(address, size, access, "global", regions)
        for owner in np.unique(owners):
            yield from self._locate(threads.among(owners == owner), addresses, size, access)

    def load(self, threads: Threads, addresses: Array, size: int, *, strong: bool = False) -> Array:
        result = None
        for buffer, part, places in self._locate(threads, addresses, size, "read"):
            elements, index = buffer.elements(places, size)
            values = elements.take(index)
            result = values if result is None or part.mask is None else np.where(part.mask, values, result)
            if buffer.races and not strong:
                buffer.races.read(part, places, size)
        assert result is not None
        if strong and self.order:
            self.order.synchronise(threads, acquires=True)
        return result

    def store(self, threads: Threads, addresses: Array, values: Array, *, strong: bool = False) -> None:
        self.changes += 1
        for buffer, part, places in self._locate(threads, addresses, values.itemsize, "write"):
            picked, new = part.pick(places), part.pick(values)
            elements, index = buffer.elements(picked, values.itemsize)
            old = elements.take(index)
            elements[index] = new
            if buffer.races and not strong:
                buffer.races.write(part, picked, old, new, elements, index)
        if strong and self.order:
            self.order.synchronise(threads, acquires=False)

    def update(
        self, threads: Threads, addresses: Array, size: int, apply: Update, *, signals: bool, acquires: bool
    ) -> Array:
        result = np.zeros(threads.shape, unit(size))
        for buffer, part, places in self._locate(threads, addresses, size, "write"):
            elements, index = buffer.elements(part.pick(places), size)
            if buffer.races and signals:
                buffer.races.signal(part.pick(places), size)
            elif buffer.races:
                buffer.races.read(part, places, size, verb="updates")
            old = apply(elements, index, part)
            self.changes += bool((elements.take(index) != old).any())
            result |= part.spread(old)
        if self.order:
            self.order.synchronise(threads, acquires=acquires)
        return result
