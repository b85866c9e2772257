"""Where tensors lie in the shared memory, and what surrounds them."""

import enum
import math
import mmap
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from app.planning.arguments import Arg
from app.planning.plan import Plan
from app.planning.signature import contiguous
from app.planning.variations import USUAL_ALIGNMENT, Arrangement, maps_sparsely, outermost_axis
from app.sandbox.kernel_host import GUARD
from app.schemas.kernel import Kernel
from ops import Case
from ops.dtypes import Array, DType, bits, format_of, integer_range, is_float
from ops.layout import Shape

WRAP_REACH = 1 << 31
"""How many elements before a tensor a signed 32-bit offset can point."""


class Side(enum.IntEnum):
    """Which guard region a buffer touches."""

    START = enum.auto()
    END = enum.auto()
    """As far as its alignment allows."""
    FLUSH = enum.auto()
    """The end, to the byte."""


class Buffer(NamedTuple):
    """One tensor in a window of whole pages. Offsets and lengths are in bytes, strides in elements."""

    name: str
    dtype: DType
    shape: Shape
    strides: Shape
    window_offset: int
    window_length: int
    start: int
    """Within the window."""
    length: int
    sparse_strides: Shape | None = None
    """The kernel's strides, where its process maps each row of the window far from the next."""
    overread: int = 0
    """What the kernel may read after it."""
    zeroed: bool = False
    """It starts each launch as zeros, and not as poison."""

    @property
    def rows(self) -> int:
        """How many equal pieces the window is mapped in."""
        return self.shape[outermost_axis(self.shape)] if self.sparse_strides else 1

    @property
    def as_mapped(self) -> "Buffer":
        """As the kernel sees it."""
        if self.sparse_strides is None:
            return self
        axis = outermost_axis(self.shape)
        gaps = (self.rows - 1) * (self.sparse_strides[axis] - self.strides[axis]) * self.dtype.itemsize
        return self._replace(
            strides=self.sparse_strides, window_length=self.window_length + gaps, length=self.length + gaps
        )

    @property
    def is_contiguous(self) -> bool:
        return self.strides == contiguous(self.shape)

    def window(self, memory: Array) -> Array:
        return memory[self.window_offset : self.window_offset + self.window_length].view(f"u{self.dtype.itemsize}")

    def view(self, memory: Array) -> Array:
        strides = [step * self.dtype.itemsize for step in self.strides]
        return np.ndarray(self.shape, self.dtype, memory, self.window_offset + self.start, strides)

    @property
    def slack(self) -> list[slice | Array]:
        """The window's elements that are not the tensor's."""
        size = self.dtype.itemsize
        first, stop, count = self.start // size, (self.start + self.length) // size, self.window_length // size
        if self.is_contiguous:
            return [part for part in (slice(stop, count), slice(0, first)) if part.start < part.stop]
        outside = np.ones(count, bool)
        np.ndarray(self.shape, bool, outside, first, self.strides)[...] = False
        return [outside]


def lay_out(
    case: Case, kernel: Kernel, arrangement: Arrangement, scratch: Sequence[tuple[Arg, Shape]] = ()
) -> dict[str, Buffer]:
    """A buffer for each tensor, at its window's start. An in-place output has its input's."""
    tensors = [(name, case.dtypes[name], shape, name in kernel.zeroed) for name, shape in case.shapes.items()]
    tensors += [(arg.parameter.name, arg.parameter.dtype, shape, arg.zeroed) for arg, shape in scratch]
    buffers, offset = {}, 0
    for name, dtype, shape, zeroed in tensors:
        if name in kernel.inplace:
            continue
        shift = arrangement.shifts.get(name, 0)
        overread = -(-kernel.supports.reads_past_end // dtype.itemsize) * dtype.itemsize * (name in case.inputs)
        strides = arrangement.strides.get(name) or contiguous(shape)
        sparse_strides = strides if arrangement.sparse and name in arrangement.strides else None
        strides = _in_whole_pages(shape, dtype, overread) if sparse_strides else strides
        last = sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
        length = (last + 1) * dtype.itemsize if all(shape) else 0
        window = max(-(-(length + overread + shift) // mmap.PAGESIZE), 1) * mmap.PAGESIZE
        buffers[name] = Buffer(
            name, dtype, shape, strides, offset, window, shift, length, sparse_strides, overread, zeroed
        )
        offset += window
    return buffers | {output: buffers[source] for output, source in kernel.inplace.items()}


def moved_to(side: Side, buffers: Mapping[str, Buffer], kernel: Kernel) -> Mapping[str, Buffer]:
    """From their windows' start. The windows stay."""
    if side is Side.START:
        return buffers
    alignment = max(kernel.supports.alignment, USUAL_ALIGNMENT) if side is Side.END else 1
    moved = {}
    for name, each in buffers.items():
        room = each.window_length - each.start - each.length - each.overread
        moved[name] = each._replace(start=each.start + room // alignment * alignment)
    return moved


def _in_whole_pages(shape: Shape, dtype: DType, overread: int) -> Shape:
    """Strides that give each row along the outermost axis pages of its own."""
    axis, page = outermost_axis(shape), mmap.PAGESIZE // dtype.itemsize
    pitch = -(-(math.prod(shape[axis + 1 :]) + overread // dtype.itemsize) // page) * page
    return (pitch,) * (axis + 1) + contiguous(shape)[axis + 1 :]


def guard(buffer: Buffer) -> int:
    """The unmapped bytes before it. An offset that wraps must still land in them."""
    return GUARD + (WRAP_REACH * buffer.dtype.itemsize if buffer.sparse_strides else 0)


def sparse_room(plan: Plan) -> int:
    """The addresses that the gaps and guards of sparse buffers may take. Only a page that is mapped costs memory."""
    return 4 * WRAP_REACH * sum(each.itemsize for each in plan.case.dtypes.values()) if maps_sparsely(plan) else 0


@cache
def canary(dtype: DType, turn: int) -> int:
    """The bits of a NaN, so that a stray read spoils the result, or of an unlikely integer."""
    if not is_float(dtype):
        return int.from_bytes(bytes([(0x5B + 0x25 * turn) % 0xF0 + 8]) * dtype.itemsize, "little")
    if dtype.itemsize == 1:
        # The only two patterns that are NaN in both float8 formats.
        return (0x7F, 0xFF)[turn % 2]
    # A signalling NaN: arithmetic on it sets the quiet bit, so even `out += ...` shows as a change.
    return int(bits(np.array(np.inf, dtype))) + 1 + (turn * 5) % 61


@cache
def poison(dtype: DType, turn: int) -> int:
    """What an output holds before a launch. Not always NaN, which fmax and comparisons would hide."""
    if not is_float(dtype) or turn % 3 == 0:
        return canary(dtype, turn + 29)
    sign = 1 if turn % 3 == 1 else -1
    return int(bits(np.array(sign * format_of(dtype).largest, dtype))) - 11 - turn % 61


def overread_canary(dtype: DType, turn: int) -> int:
    """Where a kernel may read. NaN alone would not do, since a maximum or a minimum hides it."""
    if is_float(dtype) or turn % 3 == 0:
        return poison(dtype, turn)
    return int(bits(np.array(integer_range(dtype)[turn % 3 - 1], dtype)))
