"""A counter-based generator: any stretch of a stream can be drawn alone, so threads never change the values."""

import hashlib

import numpy as np

from ops.dtypes import Array
from ops.jit import compiled

_TABLE_BITS = 13
_TABLE_SIZE = 1 << _TABLE_BITS
_BATCH = 1024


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


def pick(drawn: Array, key: np.uint64, start: int, table: Array, loose_bits: np.uint64) -> None:
    """Fill `drawn` with independent picks from a table of bit patterns, with `loose_bits` scrambled.

    An element uses as many random bits as it has, and 16 at least, so one word serves several. `start` is a multiple
    of four.
    """
    words = np.empty(_BATCH, np.uint64)
    _pick(drawn, key, start, table, loose_bits, words, words.view(f"u{max(drawn.itemsize, 2)}"))


@compiled
def _pick(
    drawn: Array, key: np.uint64, start: int, table: Array, loose_bits: np.uint64, words: Array, pieces: Array
) -> None:
    """`pieces` is a view of `words`. Two simple loops are vectorised where one would not be."""
    per_word = pieces.size // words.size
    for first in range(0, drawn.size, pieces.size):
        target, counter = drawn[first : first + pieces.size], (start + first) // per_word
        for i in range(-(-target.size // per_word)):
            words[i] = _word(key, counter + i)
        for i in range(target.size):
            piece = np.uint64(pieces[i])
            target[i] = table[piece & np.uint64(_TABLE_SIZE - 1)] ^ (piece >> np.uint64(_TABLE_BITS) & loose_bits)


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
