"""The shared memory of a batch: one row of bytes for each block."""

import re

import numpy as np

from app.virtual_gpu.checks.races import RaceDetector, ThreadOrder
from app.virtual_gpu.checks.unwritten import UnwrittenBytes
from app.virtual_gpu.datatypes import Array
from app.virtual_gpu.errors import Access
from app.virtual_gpu.linker import DYNAMIC_SHARED_START
from app.virtual_gpu.memory.global_memory import Update
from app.virtual_gpu.memory.threads import Threads, check_alignment, out_of_bounds, unit
from app.virtual_gpu.program import Program, aligned


def _readable(name: str) -> str:
    """The last part of a mangled name, which is the array's own."""
    if name.startswith("_Z"):
        for found in re.finditer(r"E(\d+)(?=(\w+))", name):
            if re.fullmatch(r"(_\d+)?", found[2][int(found[1]) :]) and len(found[2]) >= int(found[1]):
                return found[2][: int(found[1])]
    return name


class SharedMemory:
    def __init__(self, program: Program, dynamic_bytes: int, block_count: int) -> None:
        self._regions = [(_readable(name), start, size) for name, start, size in program.shared]
        if program.dynamic_shared:
            self._regions.append((program.dynamic_shared, DYNAMIC_SHARED_START, dynamic_bytes))
        self._size = aligned(max((start + size for _, start, size in self._regions), default=0), 32)
        self._room = np.zeros(self._size + 1, np.int32)
        """How many bytes are left of the array at each address."""
        for _, start, size in self._regions:
            self._room[start : start + size] = np.arange(size, 0, -1)
        self._bytes: Array = np.full((block_count, self._size), 0xFF, np.uint8)  # a NaN in every float type
        self._order = ThreadOrder(self._size, self._regions)
        # Triton's compiler lays out and guards its array itself. It reads padding and stores redundantly on purpose.
        is_checked = not program.is_triton
        self._races = RaceDetector(self._order, "shared memory", 0, self._bytes.size) if is_checked else None
        self.unwritten = UnwrittenBytes(block_count, self._size) if is_checked else None

    def synchronise_block(self) -> None:
        if self._races:
            self._races.forget()

    def synchronise_warps(self) -> None:
        self._order.time += 1

    def checked(self, threads: Threads, addresses: Array, size: int, access: Access) -> Array:
        addresses = threads.harmless(addresses)
        room = self._room.take(addresses, mode="clip")
        if room.min() < size:
            raise out_of_bounds(int(addresses[room < size][0]), size, access, "shared", self._regions)
        check_alignment(addresses, size, access, "shared")
        return addresses

    def load(self, threads: Threads, addresses: Array, size: int, *, strong: bool = False) -> Array:
        addresses = self.checked(threads, addresses, size, "read")
        elements, index = self._bytes.view(unit(size)), addresses >> (size.bit_length() - 1)
        if self._races and not strong:
            self._races.read(threads, addresses, size)
        elif self._races and (addresses != addresses[:, :1]).any():
            # No flag is polled here: this is the volatile tail of a reduction, which trusts only its own warp.
            self.synchronise_warps()
            self._races.read(threads, addresses, size, is_remembered=False)
        if len(index) == 1:
            return np.asarray(elements.take(index[0], axis=1))
        return np.asarray(elements.take(index + threads.rows * elements.shape[1]))

    def store(self, threads: Threads, addresses: Array, values: Array, *, strong: bool = False) -> None:
        size, mask = values.itemsize, threads.mask
        addresses = self.checked(threads, addresses, size, "write")
        elements, shift = self._bytes.view(unit(size)), size.bit_length() - 1
        if self.unwritten:
            self.unwritten.mark(threads, addresses, size)
        if not self._races and mask is None and addresses.shape == (1, threads.shape[1]):
            elements[:, addresses[0] >> shift] = values
            return
        places, new = threads.pick(addresses + threads.rows * self._size), threads.pick(values)
        elements, index = elements.reshape(-1), places >> shift
        if self._races and not strong:
            old = elements.take(index)
            elements[index] = new
            self._races.write(threads, places, old, new, elements, index)
        else:
            elements[index] = new

    def update(
        self, threads: Threads, addresses: Array, size: int, apply: Update, *, signals: bool, acquires: bool
    ) -> Array:
        addresses = self.checked(threads, addresses, size, "write")
        if signals:
            self.synchronise_block()  # may be a lock, and what that guards is not followed
        elif self._races:
            self._races.read(threads, addresses, size, verb="updates")
        if signals and self.unwritten:
            self.unwritten.mark(threads, addresses, size)
        index = threads.pick(addresses + threads.rows * self._size) // size
        return threads.spread(apply(self._bytes.view(unit(size)).reshape(-1), index, threads))
