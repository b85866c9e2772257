"""Tensor statistics, merged from blocks."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ops.dtypes import Array, widened
from ops.judging import scans


class Moments(NamedTuple):
    finite: int
    nans: int
    infinities: int
    lowest: float
    highest: float
    mean: float
    squares: float


def scannable(values: Array) -> Array:
    """Flat, in one of the few types that the scans are compiled for."""
    return (values if values.dtype == np.float32 else widened(values)).ravel()


def moments(values: Array) -> Moments:
    return Moments(*scans.moments(scannable(values.astype(np.float64) if values.dtype == np.uint64 else values)))


def merged(blocks: Iterable[Moments]) -> dict[str, float]:
    """The counts of NaN and Inf. Then the finite elements' `min`, `max`, `mean` and `std`, as far as there are any."""
    blocks = list(blocks)
    stats: dict[str, float] = {
        "nan_count": sum(each.nans for each in blocks),
        "inf_count": sum(each.infinities for each in blocks),
    }
    if parts := [each for each in blocks if each.finite]:
        count = sum(each.finite for each in parts)
        mean = sum(each.mean * (each.finite / count) for each in parts)
        squares = sum(each.squares + each.finite * (each.mean - mean) * (each.mean - mean) for each in parts)
        stats |= {"min": min(each.lowest for each in parts), "max": max(each.highest for each in parts)}
        if math.isfinite(squares):
            stats |= {"mean": mean, "std": math.sqrt(squares / count)}
    return stats
