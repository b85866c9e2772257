"""The runtime's functions that register a library's kernels and variables, and that launch and reach them."""

import ctypes
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from app.backends.runtimes.cudart.device import INVALID_CONFIGURATION, INVALID_VALUE, DeviceCalls
from app.backends.runtimes.cudart.memory import MemoryCalls
from app.backends.runtimes.cudart.words import Dim3, Int, Stream, as_stream, put_int, put_word
from app.backends.runtimes.reports import compiling
from app.backends.runtimes.virtual import refuse_newer_gpus_shared_memory
from app.backends.runtimes.virtual_device import VirtualDevice, plain_name
from app.virtual_gpu import Allocation, Fault, Module, UnsupportedError, limits

_WRAPPER = struct.Struct("8xQ")
_FATBIN = struct.Struct("6xHQ")
_IMAGE = struct.Struct("H2xIQ")
_PTX = 1
_LAUNCH_CONFIGURATION = struct.Struct("6IQQ")
_MAX_DYNAMIC_SHARED = 8
_RESERVED_SHARED = 1 << 10


class _Code:
    """One source file's."""

    def __init__(self, wrapper: int, load: Callable[[bytes], Module]) -> None:
        self._wrapper, self._load = wrapper, load

    @cached_property
    def module(self) -> Module:
        (start,) = _read(_WRAPPER, self._wrapper)
        header, size = _read(_FATBIN, start)
        image = start + header
        while image < start + header + size:
            kind, image_header, image_size = _read(_IMAGE, image)
            if kind == _PTX:
                with compiling():
                    return self._load(ctypes.string_at(image + image_header, image_size))
            image += image_header + image_size
        raise UnsupportedError("the virtual GPU needs PTX, and this library has none")


@dataclass
class _Symbol:
    code: _Code
    name: str
    most_shared: int = limits.DEFAULT_SHARED_BYTES
    variable: Allocation | None = None


def _read(layout: struct.Struct, address: int) -> tuple[int, ...]:
    return layout.unpack(ctypes.string_at(address, layout.size))


class KernelCalls:
    def __init__(
        self, device: VirtualDevice, memory: MemoryCalls, errors: DeviceCalls, load: Callable[[bytes], Module]
    ) -> None:
        self._device, self._memory, self._errors, self._load = device, memory, errors, load
        self._codes: dict[int, _Code] = {}
        self._symbols: dict[int, _Symbol] = {}
        """Kernels and variables, by the addresses that stand for them on the host."""
        self._configurations: list[tuple[Dim3, Dim3, int, int]] = []

    def cudaRegisterFatBinary(self, wrapper: int) -> int:
        self._codes[wrapper] = _Code(wrapper, self._load)
        return wrapper

    def cudaRegisterFatBinaryEnd(self) -> None:
        """A module is read when it is first used."""

    def cudaInitModule(self) -> int:
        return True

    def cudaRegisterFunction(self, code: int, on_host: int, on_device: int, name: int) -> None:
        self._symbols[on_host] = _Symbol(self._codes[code], ctypes.string_at(name).decode())

    cudaRegisterVar = cudaRegisterFunction

    def cudaRegisterManagedVar(self, code: int, pointer: int, on_device: int, name: int) -> None:
        variable = self._codes[code].module.variable(ctypes.string_at(name).decode())
        put_word(pointer, self._memory.add(plain_name(variable.name), variable.content, host_too=True).address)

    def _symbol(self, on_host: int) -> _Symbol:
        if on_host not in self._symbols:
            raise Fault("launch", "the host code names a kernel or a device variable by an address that is neither's")
        return self._symbols[on_host]

    def cudaPushCallConfiguration(self, grid: Dim3, block: Dim3, shared: int, stream: Stream) -> None:
        self._configurations.append((grid, block, shared, stream))

    def cudaPopCallConfiguration(self, to_grid: int, to_block: int, to_shared: int, to_stream: int) -> None:
        if not self._configurations:
            raise Fault("launch", "a __global__ function is called with no <<<grid, block>>>")
        grid, block, shared, stream = self._configurations.pop()
        for address, sizes in ((to_grid, grid), (to_block, block)):
            (ctypes.c_uint32 * 3).from_address(address)[:] = list(sizes)
        put_word(to_shared, shared)
        put_word(to_stream, stream)

    def cudaGetKernel(self, result: int, on_host: int) -> None:
        put_word(result, on_host)

    def cudaLaunchKernel(self, on_host: int, grid: Dim3, block: Dim3, slots: int, shared: int, stream: Stream) -> int:
        kernel = self._symbol(on_host)
        if not all(grid):  # as for an empty tensor, where code that ignores the error is right
            return self._errors.failed(INVALID_CONFIGURATION)
        if shared > kernel.most_shared:
            raise Fault(
                "launch",
                f"{plain_name(kernel.name)} is launched with {shared:,} bytes of dynamic shared memory, and may have "
                f"{kernel.most_shared:,}; cudaFuncSetAttribute raises that, up to {limits.SHARED_BYTES:,} on sm_80",
            )
        sizes = [size for _, size in kernel.code.module.parameters(kernel.name)]
        addresses = (ctypes.c_uint64 * len(sizes)).from_address(slots) if sizes else ()
        values = [ctypes.string_at(address, size) for address, size in zip(addresses, sizes, strict=True)]
        self._device.launch("cuda", kernel.code.module, kernel.name, (grid, block, shared), values, stream)
        return 0

    cudaLaunchCooperativeKernel = cudaLaunchKernel

    def cudaLaunchKernelExC(self, configuration: int, on_host: int, slots: int) -> int:
        *sizes, shared, stream = _read(_LAUNCH_CONFIGURATION, configuration)
        return self.cudaLaunchKernel(on_host, Dim3(*sizes[:3]), Dim3(*sizes[3:]), slots, shared, as_stream(stream))

    def cudaFuncSetAttribute(self, on_host: int, attribute: Int, value: Int) -> int:
        if attribute != _MAX_DYNAMIC_SHARED:
            return 0
        refuse_newer_gpus_shared_memory(value)
        if value > limits.SHARED_BYTES:
            return self._errors.failed(INVALID_VALUE)
        self._symbol(on_host).most_shared = value
        return 0

    def cudaOccupancyMaxActiveBlocksPerMultiprocessor(self, result: int, on_host: int, block: Int, shared: int) -> None:
        by_memory = (limits.SHARED_BYTES + _RESERVED_SHARED) // (shared + _RESERVED_SHARED)
        put_int(result, min(limits.RESIDENT_THREADS // max(block, 1), limits.RESIDENT_BLOCKS, by_memory))

    cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags = cudaOccupancyMaxActiveBlocksPerMultiprocessor

    def _variable(self, on_host: int) -> Allocation:
        """At a second address, since every module has the same ones for its own variables."""
        symbol = self._symbol(on_host)
        if symbol.variable is None:
            symbol.variable = self._memory.add(
                plain_name(symbol.name), symbol.code.module.variable(symbol.name).content
            )
        return symbol.variable

    def cudaGetSymbolAddress(self, result: int, on_host: int) -> None:
        put_word(result, self._variable(on_host).address)

    def cudaGetSymbolSize(self, result: int, on_host: int) -> None:
        put_word(result, self._variable(on_host).content.size)

    def cudaMemcpyToSymbol(self, on_host: int, source: int, size: int, offset: int, kind: Int) -> None:
        self._memory.cudaMemcpy(self._variable(on_host).address + offset, source, size, kind)

    def cudaMemcpyToSymbolAsync(self, on_host: int, source: int, size: int, at: int, kind: Int, stream: Stream) -> None:
        self._memory.cudaMemcpyAsync(self._variable(on_host).address + at, source, size, kind, stream)

    def cudaMemcpyFromSymbol(self, target: int, on_host: int, size: int, offset: int, kind: Int) -> None:
        self._memory.cudaMemcpy(target, self._variable(on_host).address + offset, size, kind)

    def cudaMemcpyFromSymbolAsync(self, to: int, on_host: int, size: int, at: int, kind: Int, stream: Stream) -> None:
        self._memory.cudaMemcpyAsync(to, self._variable(on_host).address + at, size, kind, stream)
