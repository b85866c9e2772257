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
_LAUNCH_CONFIGURATION = struct.Struct("6IQQQI")
_ATTRIBUTE = struct.Struct("I4xi60x")
_COOPERATIVE = 2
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
    most_shared: int | None = None
    """The dynamic shared memory that the host has asked for."""
    variable: Allocation | None = None

    def check_shared(self, dynamic: int) -> None:
        static = self.code.module.static_shared_bytes(self.name, dynamic)
        most = max(limits.DEFAULT_SHARED_BYTES - static, 0) if self.most_shared is None else self.most_shared
        if dynamic > most:
            beside = f" beside its {static:,} static ones" if static else ""
            raise Fault(
                "launch",
                f"{plain_name(self.name)} is launched with {dynamic:,} bytes of dynamic shared memory, and may have "
                f"{most:,}{beside}; cudaFuncSetAttribute raises that, up to {limits.SHARED_BYTES - static:,} on sm_80",
            )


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
        return self._launch(on_host, (grid, block, shared), slots, stream, cooperative=False)

    def cudaLaunchCooperativeKernel(
        self, on_host: int, grid: Dim3, block: Dim3, slots: int, shared: int, stream: Stream
    ) -> int:
        return self._launch(on_host, (grid, block, shared), slots, stream, cooperative=True)

    def cudaLaunchKernelExC(self, configuration: int, on_host: int, slots: int) -> int:
        *sizes, shared, stream, listed, count = _read(_LAUNCH_CONFIGURATION, configuration)
        attributes = dict(_ATTRIBUTE.iter_unpack(ctypes.string_at(listed, count * _ATTRIBUTE.size)))
        geometry = Dim3(*sizes[:3]), Dim3(*sizes[3:]), shared
        return self._launch(on_host, geometry, slots, as_stream(stream), cooperative=bool(attributes.get(_COOPERATIVE)))

    def _launch(
        self, on_host: int, geometry: tuple[Dim3, Dim3, int], slots: int, stream: Stream, *, cooperative: bool
    ) -> int:
        kernel, (grid, _, shared) = self._symbol(on_host), geometry
        if not all(grid):  # as for an empty tensor, where code that ignores the error is right
            return self._errors.failed(INVALID_CONFIGURATION)
        kernel.check_shared(shared)
        module = kernel.code.module
        sizes = [size for _, size in module.parameters(kernel.name)]
        addresses = (ctypes.c_uint64 * len(sizes)).from_address(slots) if sizes else ()
        values = [ctypes.string_at(address, size) for address, size in zip(addresses, sizes, strict=True)]
        self._device.launch("cuda", module, kernel.name, geometry, values, stream, cooperative=cooperative)
        return 0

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
