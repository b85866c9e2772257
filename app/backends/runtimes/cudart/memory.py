"""The runtime's functions that allocate, copy and fill memory."""

import itertools

from app.backends.runtimes.cudart.words import Int, Stream, put_word
from app.backends.runtimes.mirror import Bytes, host_bytes
from app.backends.runtimes.virtual import ALIGNMENT, filled_bytes
from app.backends.runtimes.virtual_device import DEFAULT_STREAM, VirtualDevice
from app.sandbox.kernel_host import DEVICE_ADDRESSES
from app.virtual_gpu import Allocation, Fault
from app.virtual_gpu.errors import Access
from app.virtual_gpu.memory.threads import out_of_bounds

_DEFAULT = Stream(DEFAULT_STREAM)
_GAP = 1 << 26
_POISONS = (0xFF, 0x7B)
"""NaN or -1, and then a huge number, which a maximum does not hide."""


class MemoryCalls:
    def __init__(self, device: VirtualDevice) -> None:
        self._device, self._streams = device, device.streams
        self.is_host_readable = False
        """Whether host code can follow device pointers, as PyTorch's own ops must."""
        self._own: dict[int, Allocation] = {}
        self._free_from = DEVICE_ADDRESSES.start
        self._poisons = itertools.cycle(_POISONS)
        self._poison = next(self._poisons)
        device.memory.append(lambda: list(self._own.values()))

    def change_poison(self) -> None:
        self._poison = next(self._poisons)

    def add(self, name: str, content: Bytes, *, host_too: bool = False) -> Allocation:
        address = content.ctypes.data if host_too or self.is_host_readable else self._free_from
        self._free_from += (content.size // _GAP + 2) * _GAP  # no address is used again, so a use after free shows
        self._own[address] = Allocation(name, address, content)
        return self._own[address]

    def _allocate(self, result: int, size: int, function: str, *, host_too: bool = False) -> None:
        content = filled_bytes(size, self._poison)
        put_word(result, self.add(f"the memory from {function}", content, host_too=host_too).address if size else 0)

    def cudaMalloc(self, result: int, size: int) -> None:
        self._allocate(result, size, "cudaMalloc")

    def cudaMallocAsync(self, result: int, size: int) -> None:
        self._allocate(result, size, "cudaMallocAsync")

    def cudaMallocPitch(self, result: int, pitch: int, width: int, height: int) -> None:
        put_word(pitch, padded := width + -width % ALIGNMENT)
        self._allocate(result, padded * height, "cudaMallocPitch")

    def cudaMallocManaged(self, result: int, size: int) -> None:
        self._allocate(result, size, "cudaMallocManaged", host_too=True)

    def cudaMallocHost(self, result: int, size: int) -> None:
        self._allocate(result, size, "cudaMallocHost", host_too=True)

    cudaHostAlloc = cudaMallocHost

    def cudaHostGetDevicePointer(self, result: int, address: int) -> None:
        put_word(result, address)

    def cudaFree(self, address: int) -> None:
        self._streams.synchronise()
        self._release(address)

    cudaFreeHost = cudaFree

    def cudaFreeAsync(self, address: int, stream: Stream) -> None:
        self._streams.queue(stream, None, lambda: self._release(address))

    def _release(self, address: int) -> None:
        if address and not self._own.pop(address, None):
            raise Fault("launch", "the host code frees memory that it did not allocate, or has freed already")

    def _on_device(self, address: int) -> bool:
        """Or pinned, which the device reaches by itself too."""
        return address in DEVICE_ADDRESSES or any(
            0 <= address - each.address < each.content.size for each in self._device.allocations()
        )

    def _device_bytes(self, address: int, size: int, access: Access) -> Bytes:
        allocations = self._device.allocations()
        for each in allocations:
            if 0 <= address - each.address <= each.content.size - size:
                return each.content[address - each.address :][:size]
        regions = [(each.name, each.address, each.content.size) for each in allocations]
        outside = next((start + length for _, start, length in regions if 0 <= address - start < length), address)
        fault = out_of_bounds(address, size, access, "global", regions)
        fault.args, fault.address = (f"in a copy or a memset, {fault}",), outside
        raise fault

    def cudaMemcpyAsync(self, target: int, source: int, size: int, kind: Int, stream: Stream) -> None:
        if not size:
            return
        # Ordinary memory of the host is read before the call returns, and has been written by then.
        staged = None if self._on_device(source) else host_bytes(source, size).copy()
        to_device = self._on_device(target)

        def copy() -> None:
            into = self._device_bytes(target, size, "write") if to_device else host_bytes(target, size)
            into[:] = self._device_bytes(source, size, "read") if staged is None else staged

        self._streams.queue(stream, "a copy", copy)
        if not to_device:
            self._streams.synchronise(self._streams.record(stream))

    def cudaMemcpy(self, target: int, source: int, size: int, kind: Int) -> None:
        self.cudaMemcpyAsync(target, source, size, kind, _DEFAULT)
        self._wait_for_copy(target, source)

    def _wait_for_copy(self, target: int, source: int) -> None:
        """Even a plain cudaMemcpy returns at once if it stays within the device."""
        if not (target in DEVICE_ADDRESSES and source in DEVICE_ADDRESSES):
            self._streams.synchronise(self._streams.record(_DEFAULT))

    def cudaMemcpy2DAsync(
        self, target: int, to_pitch: int, source: int, pitch: int, width: int, height: int, kind: Int, stream: Stream
    ) -> None:
        for row in range(height):
            self.cudaMemcpyAsync(target + row * to_pitch, source + row * pitch, width, kind, stream)

    def cudaMemcpy2D(
        self, target: int, to_pitch: int, source: int, pitch: int, width: int, height: int, kind: Int
    ) -> None:
        self.cudaMemcpy2DAsync(target, to_pitch, source, pitch, width, height, kind, _DEFAULT)
        self._wait_for_copy(target, source)

    def cudaMemsetAsync(self, target: int, value: Int, size: int, stream: Stream) -> None:
        if size:
            self._streams.queue(stream, "a memset", lambda: self._device_bytes(target, size, "write").fill(value & 255))

    def cudaMemset(self, target: int, value: Int, size: int) -> None:
        self.cudaMemsetAsync(target, value, size, _DEFAULT)

    def cudaMemset2DAsync(self, target: int, pitch: int, value: Int, width: int, height: int, stream: Stream) -> None:
        for row in range(height):
            self.cudaMemsetAsync(target + row * pitch, value, width, stream)

    def cudaMemset2D(self, target: int, pitch: int, value: Int, width: int, height: int) -> None:
        self.cudaMemset2DAsync(target, pitch, value, width, height, _DEFAULT)
