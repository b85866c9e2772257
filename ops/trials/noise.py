"""A counter-based generator: any stretch of a stream can be drawn alone, so threads never change the values."""

import hashlib

import numpy as np

from ops.dtypes import Array
from ops.jit import compiled

RUN = 64
_TABLE_SIZE = 8192 + RUN


def stream(*names: object) -> np.uint64:
    """The key of the stream with this name."""
    return np.uint64(int.from_bytes(hashlib.blake2b(repr(names).encode(), digest_size=8).digest(), "little"))


@compiled
def _word(key: np.uint64, counter: int) -> np.uint64:
    """SplitMix64."""
    state = key + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@compiled
def pick(drawn: Array, key: np.uint64, start: int, table: Array, loose_bits: np.uint64) -> None:
    """Fill `drawn` with runs from random places in a shuffled table of bit patterns, with `loose_bits` scrambled.

    One random word serves a whole run, so this is as fast as a copy. `start` is a multiple of `RUN`.
    """
    for first in range(0, drawn.size, RUN):
        word = _word(key, (start + first) // RUN)
        source = table[np.int64(word >> np.uint64(50)) % (table.size - RUN) :]
        target = drawn[first : first + RUN]
        flips = word & loose_bits
        for i in range(target.size):
            target[i] = source[i] ^ flips


def shuffled(entries: Array, loose_bits: int) -> Array:
    """A table for `pick`, in which the entries are about equally common."""
    words = below(1 << 62, _TABLE_SIZE, stream("table"))
    return np.asarray(np.resize(entries, _TABLE_SIZE)[np.argsort(words)] ^ (words & loose_bits).astype(entries.dtype))


@compiled
def below(limit: int, count: int, key: np.uint64) -> Array:
    """`count` integers from 0 up to `limit`."""
    drawn = np.empty(count, np.int64)
    for i in range(count):
        drawn[i] = _word(key, i) % np.uint64(limit)
    return drawn
