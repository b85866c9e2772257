"""The shared memory of a batch: one row of bytes for each block."""

import re

import numpy as np

from app.virtual_gpu.checks.ordering import SharedOrder, Warps
from app.virtual_gpu.checks.races import Doubt, RaceDetector
from app.virtual_gpu.checks.unwritten import UnwrittenBytes
from app.virtual_gpu.datatypes import Array
from app.virtual_gpu.errors import Access
from app.virtual_gpu.memory.global_memory import Update
from app.virtual_gpu.memory.threads import Strength, Threads, check_alignment, out_of_bounds, unit
from app.virtual_gpu.program import DYNAMIC_SHARED_START, Program, aligned


def _readable(name: str) -> str:
    """The last part of a mangled name, which is the array's own."""
    if name.startswith("_Z"):
        for found in re.finditer(r"E(\d+)(?=(\w+))", name):
            if re.fullmatch(r"(_\d+)?", found[2][int(found[1]) :]) and len(found[2]) >= int(found[1]):
                return found[2][: int(found[1])]
    return name


class SharedMemory:
    def __init__(
        self, program: Program, dynamic_bytes: int, shape: tuple[int, int], warps: Warps, doubts: list[Doubt]
    ) -> None:
        block_count, self._warps = shape[0], warps
        self._regions = [(_readable(name), start, size) for name, start, size in program.shared]
        if program.dynamic_shared:
            self._regions.append((program.dynamic_shared, DYNAMIC_SHARED_START, dynamic_bytes))
        self._size = aligned(max((start + size for _, start, size in self._regions), default=0), 32)
        self._room = np.zeros(self._size + 1, np.int32)
        """How many bytes are left of the array at each address."""
        for _, start, size in self._regions:
            self._room[start : start + size] = np.arange(size, 0, -1)
        self.content: Array = np.full((block_count, self._size), 0xFF, np.uint8)  # a NaN in every float type
        order = SharedOrder(warps, shape[1], self._size, self._regions)
        # Triton's compiler lays out and guards its array itself. It reads padding and stores redundantly on purpose.
        is_checked = not program.is_triton
        self._races = RaceDetector(order, doubts, "shared memory", 0, self.content.size) if is_checked else None
        self.unwritten = UnwrittenBytes(block_count, self._size) if is_checked else None

    def forget_accesses(self) -> None:
        """Once all of them are ordered before any to come."""
        if self._races:
            self._races.forget()

    def checked(self, threads: Threads, addresses: Array, size: int, access: Access) -> Array:
        addresses = threads.harmless(addresses)
        room = self._room.take(addresses, mode="clip")
        if room.min() < size:
            raise out_of_bounds(int(addresses[room < size][0]), size, access, "shared", self._regions)
        check_alignment(addresses, size, access, "shared")
        return addresses

    def load(self, threads: Threads, addresses: Array, size: int, strength: Strength = "plain") -> Array:
        addresses = self.checked(threads, addresses, size, "read")
        elements, index = self.content.view(unit(size)), addresses >> (size.bit_length() - 1)
        if self._races and strength == "plain":
            self._races.read(threads, addresses, size)
        elif self._races:
            self._warps.clock.tick()
            if (addresses != addresses[:, :1]).any():  # no flag is polled here: this is the tail of a reduction
                self._races.check_read(threads, addresses, size)
            if strength == "volatile":
                self._races.read_volatile(threads, addresses, size)
        if strength == "signal":
            self._warps.acquire(threads.mask)
        if len(index) == 1:
            return np.asarray(elements.take(index[0], axis=1))
        return np.asarray(elements.take(index + threads.rows * elements.shape[1]))

    def store(self, threads: Threads, addresses: Array, values: Array, strength: Strength = "plain") -> None:
        size, mask = values.itemsize, threads.mask
        addresses = self.checked(threads, addresses, size, "write")
        elements, shift = self.content.view(unit(size)), size.bit_length() - 1
        if self.unwritten:
            self.unwritten.mark(threads, addresses, size)
        if not self._races and mask is None and addresses.shape == (1, threads.shape[1]):
            elements[:, addresses[0] >> shift] = values
            return
        places, new = threads.pick(addresses + threads.rows * self._size), threads.pick(values)
        elements, index = elements.reshape(-1), places >> shift
        if not self._races:
            elements[index] = new
            return
        old = elements.take(index)
        elements[index] = new
        if strength == "plain":
            self._races.write(threads, places, old, new, elements, index)
            return
        self._warps.release(threads.mask)
        if strength == "volatile":
            self._races.write_volatile(threads, addresses, size, old != new)
            self._warps.clock.tick()

    def expect(self, threads: Threads, addresses: Array, values: Array) -> None:
        """A store that comes later here, but may come at once on a GPU."""
        if self._races:
            places = threads.pick(addresses + threads.rows * self._size)
            old = self.content.view(values.dtype).reshape(-1).take(places // values.itemsize)
            self._races.check_write(threads, places, old, threads.pick(values))

    def update(
        self, threads: Threads, addresses: Array, size: int, apply: Update, *, signals: bool, acquires: bool
    ) -> Array:
        addresses = self.checked(threads, addresses, size, "write")
        if self._races and not signals:
            self._races.check_read(threads, addresses, size, "updates")
        self._warps.release(threads.mask)
        if self._races and not signals:
            self._races.update(threads, addresses, size)
        if signals and self.unwritten:
            self.unwritten.mark(threads, addresses, size)
        if acquires:
            self._warps.acquire(threads.mask)
        index = threads.pick(addresses + threads.rows * self._size) // size
        return threads.spread(apply(self.content.view(unit(size)).reshape(-1), index, threads))
