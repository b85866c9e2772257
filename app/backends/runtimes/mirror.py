"""Copies of the tensors for a device with memory of its own.

Whole windows go there and back, inputs too, so that the worker's canaries and comparisons see what the device did.
Guard zones around each copy stand in for the guard pages.
"""

import ctypes
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import ml_dtypes  # noqa: F401  (gives NumPy the names of bfloat16 and the 8-bit floats)
import numpy as np
import numpy.typing as npt

from app.sandbox.kernel_host import Argument, Call, StrayWriteError

Bytes = npt.NDArray[np.uint8]

_ZONE = 256 << 10
_PAGE = 4096


class Memory(Protocol):
    keeps_misalignment: bool
    """Whether a kernel can be given a pointer that the device's allocator would never return."""

    def allocate(self, size: int) -> Any: ...
    def free(self, block: Any) -> None: ...
    def upload(self, block: Any, offset: int, content: Bytes) -> None: ...
    def download(self, block: Any, offset: int, content: Bytes) -> None: ...
    def pointer(self, block: Any, offset: int, length: int) -> Any: ...


class _Copy(NamedTuple):
    block: Any
    address: int
    host: Bytes
    before: Bytes
    after: Bytes


def extent(tensor: Argument) -> int:
    """From its first byte to the last that may be read."""
    assert tensor.shape is not None and tensor.strides is not None
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.strides, strict=True))
    return 0 if 0 in tensor.shape else (last + 1) * np.dtype(tensor.dtype).itemsize + tensor.overread


def host_bytes(address: int, length: int) -> Bytes:
    return np.frombuffer(memoryview((ctypes.c_char * length).from_address(address)), np.uint8)


def packed(scalar: Argument, declared: str | None) -> bytes:
    """Converted to the type that the kernel declares, as a C call would."""
    return np.array(scalar.value, scalar.dtype).astype(declared or scalar.dtype).tobytes()


class Mirror:
    def __init__(self, memory: Memory, call: Call, *, exact: bool) -> None:
        """With `exact`, each block is just its tensor, so that a sanitizer sees every access outside it."""
        self._memory = memory
        self._copies: list[_Copy] = []
        self._structs: list[Any] = []
        self.pointers: dict[int, Any] = {}
        """By the tensor's address in this process."""
        tensors = {each.value: each for each in call.arguments if each.shape is not None}
        for position, (address, tensor) in enumerate(tensors.items()):
            window = next(each for each in call.windows if each.address <= address <= each.address + each.length)
            first, length = (address, extent(tensor)) if exact else (window.address, window.length)
            # The tensor starts a page, unless it was put out of line on purpose.
            lead = (first - address) % _PAGE + address % 64 * memory.keeps_misalignment
            before, after = (guard_zone(0 if exact else size, position) for size in (_ZONE + lead, _ZONE))
            copy = _Copy(
                memory.allocate(max(before.size + length + after.size, 1)),
                first,
                host_bytes(first, length),
                before,
                after,
            )
            self._copies.append(copy)
            for offset, content in _parts(copy):
                memory.upload(copy.block, offset, content)
            self.pointers[address] = memory.pointer(copy.block, before.size + address - first, max(extent(tensor), 1))

    def place(self, content: bytes) -> Any:
        """Puts a struct beside the tensors, and gives the pointer to it."""
        self._structs.append(block := self._memory.allocate(len(content)))
        self._memory.upload(block, 0, np.frombuffer(content, np.uint8))
        return self._memory.pointer(block, 0, len(content))

    def bring_back(self) -> None:
        """Raises `StrayWriteError` if a guard zone has changed."""
        for block in self._structs:
            self._memory.free(block)
        for copy in self._copies:
            for offset, content in _parts(copy):
                seen = content if content is copy.host else np.empty_like(content)
                self._memory.download(copy.block, offset, seen)
                if seen is not content and (changed := np.flatnonzero(seen != content)).size:
                    furthest = changed[0 if content is copy.before else -1]
                    raise StrayWriteError(copy.address - copy.before.size + offset + int(furthest))
            self._memory.free(copy.block)


def _parts(copy: _Copy) -> Sequence[tuple[int, Bytes]]:
    parts = ((0, copy.before), (copy.before.size, copy.host), (copy.before.size + copy.host.size, copy.after))
    return [each for each in parts if each[1].size]


def guard_zone(size: int, position: int) -> Bytes:
    """NaN in every wider float format, and another for each buffer, so that copying one zone to another shows."""
    return np.full(size // 2 + 1, 0xFFF1 + position % 14, np.uint16).view(np.uint8)[:size]
