"""Cutting a layout into blocks that can be evaluated apart."""

import itertools
import math
from collections.abc import Mapping

from ops.dtypes import Array
from ops.layout import Dims, Free, Layout, sizes

Region = tuple[slice, ...]
Block = Mapping[str, Region]
"""The part of each tensor that belongs to one independent piece of the work."""


def split(layout: Layout, elements: int) -> list[Block]:
    """Blocks that cover the layout, with about `elements` of each tensor at most, where its free axes allow."""
    steps = _steps(layout, elements)
    starts = itertools.product(*(range(0, max(axis.size, 1), step) for axis, step in steps.items()))
    return [_block(layout, steps, dict(zip(steps, start, strict=True))) for start in starts]


def around(layout: Layout, elements: int, tensor: str, index: tuple[int, ...]) -> Block:
    """The block of `split` that holds one element of a tensor."""
    steps = _steps(layout, elements)
    place = dict(zip(layout[tensor], index, strict=True))
    return _block(layout, steps, {axis: place.get(axis, 0) // step * step for axis, step in steps.items()})


def part(tensor: Array, region: Region) -> Array:
    """A view of the region, even at rank 0, where NumPy would give a scalar."""
    return tensor[region] if region else tensor


def size(region: Region) -> int:
    return math.prod(cut.stop - cut.start for cut in region)


def _steps(layout: Layout, elements: int) -> dict[Free, int]:
    steps = {dim: max(dim.size, 1) for dims in layout.values() for dim in dims if isinstance(dim, Free)}

    def block_size(dims: Dims) -> int:
        return math.prod(
            steps[dim] if isinstance(dim, Free) else size for dim, size in zip(dims, sizes(dims), strict=True)
        )

    def cuttable(dims: Dims) -> list[Free]:
        return [dim for dim in dims if isinstance(dim, Free) and steps[dim] > 1]

    while large := [dims for dims in layout.values() if block_size(dims) > elements and cuttable(dims)]:
        # Cutting the outermost axis first keeps a block contiguous.
        axis = cuttable(max(large, key=block_size))[0]
        steps[axis] = -(-steps[axis] // 2)
    return steps


def _block(layout: Layout, steps: Mapping[Free, int], starts: Mapping[Free, int]) -> Block:
    cuts: dict[object, slice] = {axis: slice(at, min(at + steps[axis], axis.size)) for axis, at in starts.items()}
    return {
        name: tuple(cuts.get(dim) or slice(0, size) for dim, size in zip(dims, sizes(dims), strict=True))
        for name, dims in layout.items()
        if not name.startswith("_")
    }
