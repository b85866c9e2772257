"""Launches a cubin through NVIDIA's driver API. As a program, it lists the devices."""

import contextlib
import ctypes
import json
import math
import os
from collections.abc import Iterator
from functools import partial
from typing import Any

from cuda.bindings import driver

from app.backends.runtimes.exchange import read_artifact
from app.backends.runtimes.gpu_launch import dimensions, parameter_values
from app.backends.runtimes.mirror import Bytes, Mirror
from app.sandbox.kernel_host import Call, DeviceError, KernelFaultError, Launch, Load

_Result, _Attribute = driver.CUresult, driver.CUdevice_attribute
_KERNEL_FAULTS = {
    _Result.CUDA_ERROR_ILLEGAL_ADDRESS: "a read or write outside every allocation",
    _Result.CUDA_ERROR_MISALIGNED_ADDRESS: "a read or write at a misaligned address",
    _Result.CUDA_ERROR_ASSERT: "an assertion failed",
    _Result.CUDA_ERROR_ILLEGAL_INSTRUCTION: "an illegal instruction",
    _Result.CUDA_ERROR_HARDWARE_STACK_ERROR: "its stack overflowed or was corrupted",
    _Result.CUDA_ERROR_INVALID_ADDRESS_SPACE: "an access in the wrong address space",
    _Result.CUDA_ERROR_INVALID_PC: "a jump to an invalid address",
    _Result.CUDA_ERROR_LAUNCH_FAILED: "an exception on the device",
    _Result.CUDA_ERROR_INVALID_CLUSTER_SIZE: "the grid is no multiple of its cluster size, or the cluster is too large",
    _Result.CUDA_ERROR_LAUNCH_TIMEOUT: "the display's watchdog ended it",
    _Result.CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES: "the block needs more registers than the device has",
}
_STREAM = 0  # the default one, which orders the copies, the launch and the events
_LEAST_FLUSH = 256 << 20
_contexts: dict[str, Any] = {}


def checked(function: Any, *arguments: Any, if_invalid: str | None = None) -> Any:
    """Every driver call goes through here. `if_invalid` blames the request for a value that is refused."""
    status, *values = function(*arguments)
    if status == _Result.CUDA_SUCCESS:
        return values[0] if values else None
    if cause := if_invalid if status == _Result.CUDA_ERROR_INVALID_VALUE else _KERNEL_FAULTS.get(status):
        raise KernelFaultError(f"{status.name}: {cause}", out_of_bounds=status == _Result.CUDA_ERROR_ILLEGAL_ADDRESS)
    raise DeviceError(f"{function.__name__}: {status.name}")


class DeviceMemory:
    keeps_misalignment = True

    def allocate(self, size: int) -> int:
        return int(checked(driver.cuMemAlloc, size))

    def free(self, block: int) -> None:
        checked(driver.cuMemFree, block)

    def upload(self, block: int, offset: int, content: Bytes) -> None:
        checked(driver.cuMemcpyHtoD, block + offset, content.ctypes.data, content.size)

    def download(self, block: int, offset: int, content: Bytes) -> None:
        checked(driver.cuMemcpyDtoH, content.ctypes.data, block + offset, content.size)

    def pointer(self, block: int, offset: int, length: int) -> int:
        return block + offset

    @contextlib.contextmanager
    def zeros(self, size: int) -> Iterator[int]:
        block = self.allocate(size) if size else 0
        if size:
            checked(driver.cuMemsetD8, block, 0, size)
        yield block
        if size:
            self.free(block)


def _device(address: str) -> Any:
    os.environ["CUDA_CACHE_DISABLE"] = "1"
    checked(driver.cuInit, 0)
    return checked(driver.cuDeviceGet, int(address))


def _make_context(address: str) -> None:
    """One for another GPU, made ahead in vain, is given up."""
    for other in _contexts.keys() - {address}:
        checked(driver.cuDevicePrimaryCtxRelease, _device(other))
        del _contexts[other]
    if address not in _contexts:
        _contexts[address] = checked(driver.cuDevicePrimaryCtxRetain, _device(address))
    checked(driver.cuCtxSetCurrent, _contexts[address])


def open_ahead(address: str) -> None:
    """While another job may have the GPU. In exclusive mode, a context would lock that job out."""
    mode = checked(driver.cuDeviceGetAttribute, _Attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, _device(address))
    if mode == driver.CUcomputemode.CU_COMPUTEMODE_DEFAULT:
        _make_context(address)


def enter(address: str) -> int:
    """Makes the device current, and gives how many bytes must be written to empty its cache."""
    _make_context(address)
    device = _device(address)
    cache = checked(driver.cuDeviceGetAttribute, _Attribute.CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, device)
    return int(max(2 * cache, _LEAST_FLUSH))


def open_device(address: str, sanitized: bool) -> Load:
    return partial(_load, enter(address), sanitized)


def _load(flush_bytes: int, sanitized: bool, artifact: int) -> Launch:
    about, cubin, _ = read_artifact(artifact)
    function = checked(driver.cuModuleGetFunction, checked(driver.cuModuleLoadData, cubin), about["name"].encode())
    started, ended = (checked(driver.cuEventCreate, 0) for _ in range(2))
    memory = DeviceMemory()

    def launch(call: Call) -> int:
        grid, block, shared = dimensions(about, call)
        refused = f"the device refuses grid {list(grid)} with block {list(block)} and {shared:,} shared bytes"
        if max(*grid, *block, shared) >= 1 << 31:
            raise KernelFaultError(refused)
        if shared:  # more than 48 KiB has to be asked for
            limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            checked(driver.cuFuncSetAttribute, function, limit, shared, if_invalid=refused)
        # With more blocks than fit, the launch is a plain one: the source may name the grid and never wait for it.
        most = _resident_blocks(function, math.prod(block), shared) if about.get("cooperative") else 0
        together = math.prod(grid) <= most
        mirror = Mirror(memory, call, exact=sanitized)
        # Writing more than the cache holds empties it, and keeps the device busy while the launch is queued.
        with (
            memory.zeros(about.get("scratch_bytes", 0) * math.prod(grid)) as scratch,
            memory.zeros(flush_bytes * call.timed),
        ):
            values = parameter_values(about, call, mirror.pointers, scratch, mirror.place)
            slots = [ctypes.create_string_buffer(each) for each in values]
            table = (ctypes.c_void_p * len(slots))(*map(ctypes.addressof, slots))
            checked(driver.cuEventRecord, started, _STREAM)
            if all(grid):
                how = (function, *grid, *block, shared, _STREAM, ctypes.addressof(table))
                if together:
                    checked(driver.cuLaunchCooperativeKernel, *how, if_invalid=refused)
                else:
                    checked(driver.cuLaunchKernel, *how, 0, if_invalid=refused)
            with _hinting(f"grid.sync() needs all blocks to run at once, and only {most:,} can", most and not together):
                checked(driver.cuEventRecord, ended, _STREAM)
                checked(driver.cuCtxSynchronize)
        mirror.bring_back()
        return elapsed_ns(started, ended)

    return launch


def elapsed_ns(started: Any, ended: Any) -> int:
    """`cuda-bindings` 13 asks for a form of this function that drivers have only from CUDA 12.8 on."""
    address, milliseconds = checked(driver.cuGetProcAddress, b"cuEventElapsedTime", 12000, 0), ctypes.c_float()
    function = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3)(int(address))
    if status := function(ctypes.byref(milliseconds), int(started), int(ended)):
        raise DeviceError(f"cuEventElapsedTime: {_Result(status).name}")
    return round(milliseconds.value * 1e6)


def _resident_blocks(function: Any, threads: int, shared: int) -> int:
    status, each = driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(function, threads, shared)
    count = _Attribute.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
    processors = checked(driver.cuDeviceGetAttribute, count, checked(driver.cuCtxGetDevice))
    return int(each * processors) if status == _Result.CUDA_SUCCESS else 0  # the launch will say what is wrong


@contextlib.contextmanager
def _hinting(hint: str, applies: object) -> Iterator[None]:
    try:
        yield
    except KernelFaultError as fault:
        if applies and not fault.out_of_bounds:
            raise KernelFaultError(f"{fault} ({hint})") from fault
        raise


def _described(ordinal: int) -> dict[str, str | int]:
    device = checked(driver.cuDeviceGet, ordinal)
    major = checked(driver.cuDeviceGetAttribute, _Attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device)
    minor = checked(driver.cuDeviceGetAttribute, _Attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device)
    return {
        "kind": "gpu",
        "description": checked(driver.cuDeviceGetName, 256, device).partition(b"\0")[0].decode(),
        "address": str(ordinal),
        "arch": f"sm_{major}{minor}",
        "driver": checked(driver.cuDriverGetVersion),
    }


if __name__ == "__main__":
    checked(driver.cuInit, 0)
    print(json.dumps([_described(each) for each in range(checked(driver.cuDeviceGetCount))]))
