"""Cutting a layout into blocks that can be evaluated apart."""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from ops.dtypes import Array
from ops.layout import Free, Layout, sizes, uncut

# A block's float64 temporaries should stay in the cache, yet each pass must be long enough that threads seldom wait for
# the interpreter's lock.
ORDINARY = 5 << 16  # with room, so that a size just past a power of two is not halved once more
_LEAST_FOR_PRODUCTS, _MOST_FOR_PRODUCTS, _MOST_READS = 1 << 19, 1 << 21, 4
_CHUNK = 1 << 18

Region = tuple[slice, ...]
Block = Mapping[str, Region]
"""The part of each tensor that belongs to one independent piece of the work."""


class Part(tuple[slice, ...]):
    """Stands for the first output's region where only some of a block's results are wanted. See `ops.parts`."""

    block: Block
    wanted: Block
    shared: dict[object, Any] | None
    """Holds the work that the block's parts have in common. They must all get the same inputs."""

    @classmethod
    def of(cls, block: Block, first: str, wanted: Block, shared: dict[object, Any] | None = None) -> Block:
        """A block with the same inputs, whose results are only the `wanted` regions of those outputs."""
        region = cls(wanted.get(first, block[first]))
        region.block, region.wanted, region.shared = block, wanted, shared
        return {**block, **wanted, first: region}

    def __repr__(self) -> str:
        return f"Part({self.wanted})"


def cuts(stop: int, step: int, start: int = 0) -> list[slice]:
    """A range in slices of `step`. The last may be shorter."""
    return [slice(at, min(at + step, stop)) for at in range(start, stop, step)]


def split(layout: Layout, elements: int) -> list[Block]:
    """Blocks that cover the layout, with about `elements` of each tensor at most, where its free axes allow."""
    if all(math.prod(sizes(dims)) <= elements for dims in layout.values()):
        return [_block(layout, {}, {})]
    # Each block takes a tensor that can't be cut whole. So that this stays linear, the rest is cut no finer.
    shared = [math.prod(sizes(dims)) for dims in layout.values() if not any(isinstance(dim, Free) for dim in dims)]
    steps = _steps(layout, max(elements, max(shared, default=0) // 2))
    starts = itertools.product(*(range(0, max(axis.size, 1), step) for axis, step in steps.items()))
    return [_block(layout, steps, dict(zip(steps, start, strict=True))) for start in starts]


def for_product(layout: Layout, inputs: Collection[str], rows: int) -> int:
    """The `elements` to `split` by, for work that multiplies matrices. A block may outgrow the cache for `rows` rows.

    Blocks grow until their reads of a shared input come to no more than a few times the largest tensor.
    """

    def read(name: str, steps: Mapping[Free, int]) -> int:
        times = math.prod(-(-axis.size // step) for axis, step in steps.items() if axis not in layout[name])
        return times * totals[name]

    totals = {name: math.prod(sizes(dims)) for name, dims in layout.items()}
    largest, most = max(totals.values()), max(_MOST_FOR_PRODUCTS, rows * max(uncut(layout[name]) for name in inputs))
    # An intermediate has to stay in the cache, and where just one input is cut, small blocks lose nothing.
    starts_small = any(name[0] == "_" for name in layout) or sum(totals[n] > uncut(layout[n]) for n in inputs) < 2
    elements = ORDINARY if starts_small else min(max(largest // _MOST_READS, _LEAST_FOR_PRODUCTS), _MOST_FOR_PRODUCTS)
    while elements < most and any(read(name, _steps(layout, elements)) > _MOST_READS * largest for name in inputs):
        elements = min(2 * elements, most)
    return elements


def around(layout: Layout, elements: int, tensor: str, index: tuple[int, ...]) -> Block:
    """The block of `split` that holds one element of a tensor."""
    steps = _steps(layout, elements)
    place = dict(zip(layout[tensor], index, strict=True))
    return _block(layout, steps, {axis: place.get(axis, 0) // step * step for axis, step in steps.items()})


def part(tensor: Array, region: Region) -> Array:
    """A view of the region, even at rank 0, where NumPy would give a scalar."""
    return tensor[region] if region else tensor


def cut_to(tensors: Mapping[str, Array], block: Block) -> dict[str, Array]:
    return {name: part(tensor, block[name]) for name, tensor in tensors.items()}


def size(region: Region) -> int:
    return math.prod(cut.stop - cut.start for cut in region)


def within(region: Region, outer: Region) -> Region:
    """The same region, counted from the start of one that holds it."""
    return tuple(slice(cut.start - at.start, cut.stop - at.start) for cut, at in zip(region, outer, strict=True))


def holds(region: Region, index: tuple[int, ...]) -> bool:
    return all(cut.start <= at < cut.stop for at, cut in zip(index, region, strict=True))


def index_in(region: Region, place: int) -> tuple[int, ...]:
    """The index in the whole tensor of a region's element, which is counted in row order."""
    local = np.unravel_index(place, [cut.stop - cut.start for cut in region])
    return tuple(int(at) + cut.start for at, cut in zip(local, region, strict=True))


def chunks(*tensors: Array, writing: bool = False) -> Iterator[tuple[Array, ...]]:
    """Tensors of one shape, flat and side by side, in runs that are cheap to widen. `writing` is for the first."""
    modes: list[Any] = [["readwrite" if writing else "readonly"], *[["readonly"]] * (len(tensors) - 1)]
    with np.nditer(tensors, ["external_loop", "buffered", "zerosize_ok"], modes, order="C", buffersize=_CHUNK) as runs:
        for _ in runs:
            yield runs[:]


def _steps(layout: Layout, elements: int) -> dict[Free, int]:
    steps = {dim: max(dim.size, 1) for dims in layout.values() for dim in dims if isinstance(dim, Free)}
    tensors = [([dim for dim in dims if isinstance(dim, Free)], uncut(dims)) for dims in layout.values()]
    while True:
        largest, axis = elements, None
        for free, whole in tensors:
            # Cutting the outermost axis first keeps a block contiguous.
            outermost = next((dim for dim in free if steps[dim] > 1), None)
            if outermost and (size := whole * math.prod(map(steps.__getitem__, free))) > largest:
                largest, axis = size, outermost
        if axis is None:
            return steps
        steps[axis] = -(-steps[axis] // 2) if elements > 1 else 1


def _block(layout: Layout, steps: Mapping[Free, int], starts: Mapping[Free, int]) -> Block:
    spans: dict[object, slice] = {axis: slice(at, min(at + steps[axis], axis.size)) for axis, at in starts.items()}
    return {
        name: tuple(spans.get(dim) or slice(0, size) for dim, size in zip(dims, sizes(dims), strict=True))
        for name, dims in layout.items()
        if not name.startswith("_")
    }
