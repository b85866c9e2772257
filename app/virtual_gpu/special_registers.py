"""The read-only registers that tell a thread where it is."""

import numpy as np

from app.virtual_gpu.datatypes import WARP, Array
from app.virtual_gpu.program import WINDOWS

Dimensions = tuple[int, int, int]
CLOCKS = {"%clock", "%clock64", "%globaltimer", "%globaltimer_lo"}
GRID_WORKSPACE = WINDOWS["const"] + 256
"""What a cooperative launch passes to `grid.sync()`."""
_MULTIPROCESSORS = 108


def _values(grid: Dimensions, block: Dimensions, shared_bytes: int, blocks: Array, threads: Array) -> dict[str, Array]:
    lane = threads % WARP
    own = np.left_shift(1, lane)
    values: dict[str, Array | int] = {
        "%laneid": lane,
        "%warpid": threads // WARP,
        "%nwarpid": 64,
        "%smid": blocks % _MULTIPROCESSORS,
        "%nsmid": _MULTIPROCESSORS,
        "%gridid": 1,
        "%lanemask_eq": own,
        "%lanemask_lt": own - 1,
        "%lanemask_le": 2 * own - 1,
        "%lanemask_gt": ~(2 * own - 1),
        "%lanemask_ge": ~(own - 1),
        "%dynamic_smem_size": shared_bytes,
        "%envreg0": 0,
        "%envreg1": GRID_WORKSPACE >> 32,
        "%envreg2": GRID_WORKSPACE & 0xFFFFFFFF,
    }
    for name, index, sizes in (("tid", threads, block), ("ctaid", blocks, grid)):
        for axis, size in zip("xyz", sizes, strict=True):
            values[f"%{name}.{axis}"] = index % size if size > 1 else 0
            values[f"%n{name}.{axis}"] = size
            index = index // size
    return {name: np.atleast_2d(value) for name, value in values.items()}


_NAMES = frozenset(_values((1, 1, 1), (1, 1, 1), 0, np.zeros(1, int), np.zeros(1, int)))


def is_special(name: str) -> bool:
    return name in _NAMES


def special_values(
    grid: Dimensions, block: Dimensions, shared_bytes: int, blocks: Array, threads: Array
) -> dict[str, Array]:
    values = _values(grid, block, shared_bytes, blocks, threads)
    return {
        name: (each[:1, :1] if (each == each[0, 0]).all() else each).astype(np.uint32) for name, each in values.items()
    }
