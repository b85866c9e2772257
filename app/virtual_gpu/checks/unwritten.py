"""Keeps track of the bytes of shared memory that hold nothing defined."""

from functools import reduce

import numpy as np

from app.virtual_gpu.datatypes import Array, both
from app.virtual_gpu.memory.threads import Threads, unit

_NEVER_WRITTEN = 0xFFFF


class UnwrittenBytes:
    """Each byte holds 0 if it is defined, or else where its value came from, as in `Batch.undefined`.

    One row stands for all blocks until they differ.
    """

    def __init__(self, block_count: int, size: int) -> None:
        self._block_count = block_count
        self._origins = np.full((1, size), _NEVER_WRITTEN, np.uint16)

    def mark(self, threads: Threads, addresses: Array, size: int, origins: Array | None = None) -> None:
        origins = np.zeros((1, 1), np.uint16) if origins is None else origins
        if len(self._origins) == 1:
            if max(len(addresses), len(origins), 1 if threads.mask is None else len(threads.mask)) == 1:
                threads = Threads(threads.mask, (1, threads.shape[1]), 0, 0)
            elif not origins.any() and not self._origins.reshape(-1, size).take(addresses // size, axis=0).any():
                return
            else:
                self._origins = self._origins.repeat(self._block_count, axis=0)
        index = threads.pick(addresses + threads.rows * self._origins.shape[1]) // size
        if origins.any() or size > 16:
            self._origins.reshape(-1, size)[index] = threads.pick(origins)[:, None]
        else:
            self._origins.reshape(-1).view(unit(2 * size))[index] = np.zeros((), unit(2 * size))

    def origins(self, threads: Threads, addresses: Array, size: int, count: int) -> Array | None:
        """For `count` elements of `size` bytes, along a last axis. One defined byte makes an element defined."""
        addresses = threads.harmless(addresses)
        if len(self._origins) > 1:
            addresses = addresses + threads.rows * self._origins.shape[1]
        found = self._origins.reshape(-1, size * count).take(addresses // (size * count), axis=0)
        if not found.any():
            return None
        found = reduce(np.minimum, (found[..., byte::size] for byte in range(size)))
        found = np.where(found == _NEVER_WRITTEN, np.uint16(min(threads.line + 1, _NEVER_WRITTEN - 1)), found)
        return np.asarray(found * both(threads.mask, np.ones((1, 1), bool))[..., None])
