"""Each thread's own stack: its local arrays, and the arguments of its calls."""

import numpy as np

from app.virtual_gpu.datatypes import Array
from app.virtual_gpu.errors import Access
from app.virtual_gpu.memory.threads import Strength, Threads, check_alignment, out_of_bounds, unit


class LocalMemory:
    def __init__(self, size: int, shape: tuple[int, int]) -> None:
        self._size = size
        self.content = np.full((*shape, size), 0xFF, np.uint8)  # a NaN, so that a sum that was never cleared shows

    def _locate(self, threads: Threads, addresses: Array, size: int, access: Access) -> tuple[Array, Array]:
        addresses = threads.harmless(addresses)
        outside = (addresses < 0) | (addresses > self._size - size)
        if outside.any():
            raise out_of_bounds(int(addresses[outside][0]), size, access, "local", [("the stack", 0, self._size)])
        check_alignment(addresses, size, access, "local")
        stacks = (threads.rows * threads.shape[1] + threads.columns) * (self._size // size)
        return self.content.reshape(-1).view(unit(size)), stacks + addresses // size

    def load(self, threads: Threads, addresses: Array, size: int, strength: Strength = "plain") -> Array:
        elements, index = self._locate(threads, addresses, size, "read")
        return elements.take(index)

    def store(self, threads: Threads, addresses: Array, values: Array, strength: Strength = "plain") -> None:
        elements, index = self._locate(threads, addresses, values.itemsize, "write")
        elements[threads.pick(index)] = threads.pick(values)
