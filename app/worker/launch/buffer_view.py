"""A buffer's memory as the worker sees it: filling it, and noticing a change."""

import os
from functools import partial

import numpy as np

from app.worker.launch.buffers import Buffer
from ops.dtypes import Array, bits
from ops.jit import compiled
from ops.threads import Threads

Digest = list[int] | bytes

_SMALL_BYTES = 32 << 10
# Only the worker knows it, so no kernel can aim at a digest.
_KEY = np.frombuffer(bytearray(os.urandom(4096)), np.uint64)


class BufferView:
    def __init__(self, buffer: Buffer, memory: Array, threads: Threads) -> None:
        self.buffer = buffer
        self.window = buffer.window(memory)
        self.tensor = buffer.view(memory)
        self._bits = bits(self.tensor)
        self._slack = buffer.slack
        self._is_small = buffer.window_length <= _SMALL_BYTES
        self._threads = threads

    def surround(self, canary: int) -> None:
        for part in self._slack:
            self.window[part] = canary

    def is_surrounded_by(self, canary: int) -> bool:
        return not any(np.count_nonzero(self.window[part] != canary) for part in self._slack)

    def digest(self) -> Digest:
        """Of the tensor and its slack. It takes the place of a copy, which would double a large job's memory."""
        return self.window.tobytes() if self._is_small else digest(self.window.view(np.uint64), self._threads)

    def assign(self, source: Array | int) -> None:
        """A number is a bit pattern for every element."""
        target, source = self._bits, source if isinstance(source, int) else bits(source)
        if self._is_small or not target.flags.c_contiguous:
            target[...] = source
            return
        flat = source if isinstance(source, int) else source.ravel()
        self._threads.over(partial(_assign_chunk, target.reshape(-1), flat), target.size)


def digest(words: Array, threads: Threads) -> Digest:
    return threads.over(lambda chunk: _hash(words[chunk], _KEY), words.size)


@compiled
def _hash(words: Array, key: Array) -> int:
    """A hash of 64-bit words (UMAC's NH). Whoever lacks the key changes them unnoticed once in 2^32 tries."""
    state, low = np.uint64(0), np.uint64(0xFFFFFFFF)
    for start in range(0, words.size, key.size):
        part, products = words[start : start + key.size], np.uint64(0)
        for i in range(part.size):
            keyed = part[i] + key[i]
            products += (keyed & low) * (keyed >> np.uint64(32)) + keyed
        state = (state ^ (state >> np.uint64(29))) * (key[0] | np.uint64(1)) + products
    return int(np.int64(state))


def _assign_chunk(target: Array, source: Array | int, chunk: slice) -> None:
    target[chunk] = source if isinstance(source, int) else source[chunk]
