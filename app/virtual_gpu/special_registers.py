"""The read-only registers that tell a thread where it is."""

import math
from collections.abc import Callable

import numpy as np

from app.virtual_gpu.datatypes import WARP, Array
from app.virtual_gpu.limits import MULTIPROCESSORS
from app.virtual_gpu.program import WINDOWS

Dimensions = tuple[int, int, int]
CLOCKS = {"%clock", "%clock64", "%globaltimer", "%globaltimer_lo"}
GRID_WORKSPACE = WINDOWS["const"] + 256
"""What a cooperative launch passes to `grid.sync()`."""
GRID_REGISTERS = ("%envreg1", "%envreg2")
"""They hold its upper and its lower half. In any other launch they are 0, and `grid.sync()` traps."""
_CONSTANTS = {
    "%nwarpid": 64,
    "%nsmid": MULTIPROCESSORS,
    "%gridid": 1,
    "%envreg0": 0,
    **dict(zip(GRID_REGISTERS, divmod(GRID_WORKSPACE, 1 << 32), strict=True)),
}
_OF_THREAD: dict[str, Callable[[Array], Array]] = {
    "%laneid": lambda threads: threads % WARP,
    "%warpid": lambda threads: threads // WARP,
    "%lanemask_eq": lambda threads: 1 << threads % WARP,
    "%lanemask_lt": lambda threads: (1 << threads % WARP) - 1,
    "%lanemask_le": lambda threads: (2 << threads % WARP) - 1,
    "%lanemask_gt": lambda threads: -(2 << threads % WARP),
    "%lanemask_ge": lambda threads: -(1 << threads % WARP),
}
_INDEXES = {f"%{name}.{axis}" for name in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz"}
NAMES = frozenset([*_CONSTANTS, *_OF_THREAD, *_INDEXES, "%smid", "%dynamic_smem_size"])


def special_value(
    name: str, grid: Dimensions, block: Dimensions, shared_bytes: int, blocks: Array, threads: Array
) -> Array:
    value: Array | int
    if name in _INDEXES:
        index, sizes = (threads, block) if "tid" in name else (blocks, grid)
        axis = "xyz".index(name[-1])
        value = sizes[axis] if name[1] == "n" else index // math.prod(sizes[:axis]) % sizes[axis]
    elif name in _OF_THREAD:
        value = _OF_THREAD[name](threads)
    else:
        value = blocks % MULTIPROCESSORS if name == "%smid" else _CONSTANTS.get(name, shared_bytes)
    values = np.atleast_2d(value)
    return (values[:1, :1] if (values == values[0, 0]).all() else values).astype(np.uint32)
