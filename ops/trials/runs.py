"""The lengths of sequences, alone or as offsets: empty, full, very uneven, and ending where a tile or a page does."""

import math

import numpy as np

from ops.dtypes import Array
from ops.layout import Shape
from ops.trials import noise
from ops.trials.plan import Kind, Trial

_ONE_EMPTY_IN = 3
_TILES = (64, 32, 16, 8, 4, 2, 1)
_STEPS = 3  # just below a power of two, at it, and just above


def seam_count(most: int) -> int:
    """How many lengths it takes to meet every power of two, with its neighbours."""
    return _STEPS * max(most.bit_length(), 1)


def lengths(count: int, least: int, most: int, trial: Trial, key: np.uint64) -> Array:
    drawn = least + noise.below(most - least + 1, count, key)
    match trial.kind:
        case Kind.TYPICAL:
            drawn[0] = max(min((most - most // 8) | 1, most - 1), min(1, most), least)
        case Kind.SCALES:
            drawn[[-1, 0]] = (least, most) if trial.turn % 2 == 0 else (most, max(least, min(1, most)))
        case Kind.SPARSE:
            drawn[[-1, 0]] = most, least
        case Kind.WIDE | Kind.EDGES | Kind.SPECIAL:
            # Each step visits the powers in turn, so no length comes twice before all have come.
            places, width = np.arange(count), seam_count(most) // _STEPS
            powers = 1 << (noise.below(width, _STEPS, key)[places % _STEPS] + places // _STEPS) % width
            steps = (places + trial.turn + (trial.kind is Kind.WIDE)) % _STEPS - 1
            drawn = np.clip(powers + steps, least, most)
        case _:
            drawn[0] = most
    return drawn


def offsets(shape: Shape, total: int, kind: Kind, shift: int, key: np.uint64, *, shortest: int) -> Array:
    """`shift` moves the pattern of long and empty runs along."""
    rows, count = math.prod(shape[:-1]), shape[-1] - 1
    drawn = np.zeros((rows, count + 1), np.int64)
    for row in range(rows if count else 0):
        sizes = _runs(count, total - shortest * count, kind, shift + row, noise.stream(int(key), row))
        drawn[row, 1:] = np.cumsum(sizes + shortest)
    return drawn.reshape(shape)


def _runs(count: int, total: int, kind: Kind, shift: int, key: np.uint64) -> Array:
    """Lengths that add up to the total."""
    sizes = np.zeros(count, np.int64)
    match kind:
        case Kind.SPARSE:
            sizes[-shift % _ONE_EMPTY_IN % count] = total  # one that is empty in `scales`
        case Kind.WIDE:
            sizes[:total] = 1
            sizes[-1 - shift % count] += total - sizes.sum()
        case Kind.SCALES if count > 1:
            filled = (np.arange(count) + shift) % _ONE_EMPTY_IN != 0
            sizes[filled] = _split(total, int(filled.sum()), key)
        case Kind.EDGES | Kind.SPECIAL:
            tile = next((each for each in _TILES if each * count <= total), 1)
            sizes = tile * _split(total // tile, count, key)
            sizes[-1] += total % tile
        case _:
            sizes = _split(total, count, key)
    return sizes


def _split(total: int, count: int, key: np.uint64) -> Array:
    return np.diff(np.sort(noise.below(total + 1, count - 1, key)), prepend=0, append=total)
