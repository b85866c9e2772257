"""Tensor statistics, merged from blocks."""

import math
from collections.abc import Sequence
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


def merged(blocks: Sequence[Moments]) -> dict[str, float]:
    """The counts of NaN and Inf. Then the finite elements' `min`, `max`, `mean` and `std`, as far as there are any."""
    whole = blocks[0] if len(blocks) == 1 else _joined(blocks)
    stats: dict[str, float] = {"nan_count": whole.nans, "inf_count": whole.infinities}
    if whole.finite:
        stats |= {"min": whole.lowest, "max": whole.highest}
        if math.isfinite(whole.squares) and math.isfinite(whole.mean):
            stats |= {"mean": whole.mean, "std": math.sqrt(whole.squares / whole.finite)}
    return stats


def _joined(blocks: Sequence[Moments]) -> Moments:
    parts = [each for each in blocks if each.finite]
    count = sum(each.finite for each in parts)
    mean = sum(each.mean * (each.finite / count) for each in parts)
    return Moments(
        count,
        sum(each.nans for each in blocks),
        sum(each.infinities for each in blocks),
        min((each.lowest for each in parts), default=math.inf),
        max((each.highest for each in parts), default=-math.inf),
        mean,
        sum(each.squares + each.finite * (each.mean - mean) * (each.mean - mean) for each in parts),
    )
