"""A counter-based generator: any stretch of a stream can be drawn alone, so threads never change the values."""

import hashlib

import numpy as np

from ops.dtypes import Array
from ops.jit import compiled

TABLE_SIZE = 1024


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
    """Fill `drawn` with entries of a table of bit patterns, each with its `loose_bits` set at random."""
    for i in range(drawn.size):
        word = _word(key, start + i)
        drawn[i] = table[word >> np.uint64(54)] ^ (word & loose_bits)


@compiled
def below(limit: int, count: int, key: np.uint64) -> Array:
    """`count` integers from 0 up to `limit`."""
    drawn = np.empty(count, np.int64)
    for i in range(count):
        drawn[i] = _word(key, i) % np.uint64(limit)
    return drawn
