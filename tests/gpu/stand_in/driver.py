"""The CUDA driver API as NVIDIA documents it, on the virtual GPU. libcuda.c runs this in the process that loads it.

It is as strict as a driver: calls need a context, faults come late and stay, and device memory is not the host's.
"""

import ctypes
import json
import math
import re
import struct
import sys
import time
import traceback
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_float, c_int, c_size_t, c_uint, c_void_p
from pathlib import Path

import numpy as np

from app.virtual_gpu import Allocation, Fault, Module

MACHINE = json.loads(Path(__file__).with_name("machine.json").read_text())
INVALID_VALUE, NOT_INITIALIZED, INVALID_DEVICE, INVALID_IMAGE, INVALID_CONTEXT = 1, 3, 101, 200, 201
NOT_FOUND, LAUNCH_FAILED, TOO_LARGE_TO_COOPERATE, UNKNOWN = 500, 719, 720, 999
FAULTS = {"out_of_bounds": 700, "assertion": 710, "misaligned": 716}
MULTIPROCESSORS, L2_BYTES, COMPUTE_MODE, MAJOR, MINOR = 16, 38, 20, 75, 76
ATTRIBUTES = {MULTIPROCESSORS: 108, L2_BYTES: 40 << 20, COMPUTE_MODE: MACHINE["compute_mode"], MAJOR: 8, MINOR: 0}
Int, Handle = POINTER(c_int), POINTER(c_void_p)

functions, memory, handles = {}, {}, [None]
state = {"initialised": False, "context": 0, "fault": 0}


class DriverError(Exception):
    pass


def require(condition, code):
    if not condition:
        raise DriverError(code)


def api(*types, needs="context"):
    def register(function):
        def call(*arguments):
            try:
                require(not needs or state["initialised"], NOT_INITIALIZED)
                require(needs != "context" or state["context"], INVALID_CONTEXT)
                require(needs != "context" or not state["fault"], state["fault"])
                function(*arguments)
            except DriverError as error:
                return error.args[0]
            except Exception:
                traceback.print_exc()
                return UNKNOWN
            return 0

        functions[function.__name__] = CFUNCTYPE(c_int, *types)(call)

    return register


def handle_of(thing):
    handles.append(thing)
    return len(handles) - 1


def device_bytes(address, size):
    start = max((each for each in memory if each <= address), default=None)
    require(start and address + size <= start + memory[start].size, INVALID_VALUE)
    return memory[start][address - start :][:size]


@CFUNCTYPE(c_void_p, c_char_p, c_int)
def find_function(name, version):
    function = functions.get(name.decode())
    return ctypes.cast(function, c_void_p).value if function and version <= MACHINE["version"] else None


@api(c_char_p, Handle, c_int, ctypes.c_uint64, Int, needs=None)
def cuGetProcAddress(name, function, version, flags, status):
    function[0] = find_function(name, version)
    status[0] = not function[0]


@api(c_uint, needs=None)
def cuInit(flags):
    Path(f"/proc/self/task/{Path('/proc/self').readlink()}/comm").write_text("cuda")  # NVIDIA's does so too
    state["initialised"] = True


@api(Int, needs=None)
def cuDriverGetVersion(version):
    version[0] = MACHINE["version"]


@api(Int, needs="cuInit")
def cuDeviceGetCount(count):
    count[0] = MACHINE["devices"]


@api(Int, c_int, needs="cuInit")
def cuDeviceGet(device, ordinal):
    require(ordinal < MACHINE["devices"], INVALID_DEVICE)
    device[0] = ordinal


@api(c_void_p, c_int, c_int, needs="cuInit")
def cuDeviceGetName(name, room, device):
    ctypes.memmove(name, text := b"A stand-in for an NVIDIA A100\0", len(text))


@api(Int, c_int, c_int, needs="cuInit")
def cuDeviceGetAttribute(value, attribute, device):
    value[0] = ATTRIBUTES[attribute]


@api(Handle, c_int, needs="cuInit")
def cuDevicePrimaryCtxRetain(context, device):
    if not state.get(device):
        print(f"context on {device} at {time.monotonic()}", file=sys.stderr)
    state[device] = state.get(device, 0) + 1
    context[0] = device + 1


@api(c_int, needs="cuInit")
def cuDevicePrimaryCtxRelease(device):
    require(state.get(device), INVALID_CONTEXT)
    state[device] -= 1


@api(c_void_p, needs="cuInit")
def cuCtxSetCurrent(context):
    state["context"] = context


@api(Int)
def cuCtxGetDevice(device):
    device[0] = state["context"] - 1


@api()
def cuCtxSynchronize():
    sys.stdout.flush()


@api(Handle, c_size_t)
def cuMemAlloc(address, size):
    require(size, INVALID_VALUE)
    address[0] = handle_of(None) << 40
    memory[address[0]] = np.zeros(size, np.uint8)


@api(c_void_p)
def cuMemFree(address):
    require(memory.pop(address, None) is not None, INVALID_VALUE)


@api(c_void_p, c_void_p, c_size_t)
def cuMemcpyHtoD(target, source, size):
    ctypes.memmove(device_bytes(target, size).ctypes.data, source, size)


@api(c_void_p, c_void_p, c_size_t)
def cuMemcpyDtoH(target, source, size):
    ctypes.memmove(target, device_bytes(source, size).ctypes.data, size)


@api(c_void_p, ctypes.c_ubyte, c_size_t)
def cuMemsetD8(address, value, size):
    if not value and address in memory and memory[address].size == size:
        memory[address] = np.zeros(size, np.uint8)  # touches no page
    else:
        device_bytes(address, size)[:] = value


@api(Handle, c_uint)
def cuEventCreate(event, flags):
    event[0] = handle_of(None)


@api(c_void_p, c_void_p)
def cuEventRecord(event, stream):
    handles[event] = time.perf_counter()


@api(c_void_p)
def cuEventSynchronize(event):
    """Work is done as it is queued."""


@api(POINTER(c_float), c_void_p, c_void_p)
def cuEventElapsedTime(milliseconds, start, end):
    milliseconds[0] = (handles[end] - handles[start]) * 1000


def elf_sections(image):
    (table,), (size, count, names) = (
        struct.unpack(form, ctypes.string_at(image + at, struct.calcsize(form))) for form, at in (("Q", 40), ("3H", 58))
    )
    headers = [struct.unpack("I20xQQ", ctypes.string_at(image + table + n * size, 40)) for n in range(count)]
    return {ctypes.string_at(image + headers[names][1] + name): (image + at, length) for name, at, length in headers}


@api(Handle, c_void_p)
def cuModuleLoadData(module, image):
    """A cubin that was built with -lineinfo holds its PTX."""
    require(ctypes.string_at(image, 4) == b"\x7fELF", INVALID_IMAGE)
    sections = elf_sections(image)
    notes = ctypes.string_at(*sections.get(b".note.nv.tkinfo", (image, 0)))
    require(
        all(int(each) <= MACHINE["version"] // 1000 for each in re.findall(rb"release (\d+)", notes)), INVALID_IMAGE
    )
    module[0] = handle_of(ctypes.string_at(*sections[b".nv_debug_ptx_txt"]).replace(b"\0", b"\n").decode())


@api(Handle, c_void_p, c_char_p)
def cuModuleGetFunction(function, module, name):
    ptx, name = handles[module], name.decode()
    require(f".entry {name}(" in ptx, NOT_FOUND)
    loaded = Module(ptx, "kernel.py" if "global_smem" in ptx else "kernel.cu")
    function[0] = handle_of({"module": loaded, "name": name, "waits": "%envreg" in ptx, "most_shared": 48 << 10})


@api(c_void_p, c_int, c_int)
def cuFuncSetAttribute(function, attribute, value):
    require(attribute == 8 and value <= 163 << 10, INVALID_VALUE)
    handles[function]["most_shared"] = value


@api(Int, c_void_p, c_int, c_size_t)
def cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, shared):
    blocks[0] = min(2048 // threads, 32)


def launch(kernel, grid, block, shared, table):
    require(shared <= kernel["most_shared"], INVALID_VALUE)
    sizes = [size for _, size in kernel["module"].parameters(kernel["name"])]
    values = [ctypes.string_at(table[position], size) for position, size in enumerate(sizes)]
    allocations = [Allocation("device memory", *each) for each in memory.items()]
    try:
        kernel["module"].launch(kernel["name"], grid, block, shared, values, allocations)
    except Fault as fault:
        require(fault.kind != "launch", INVALID_VALUE)
        while fault.kind == "endless":
            time.sleep(60)
        state["fault"] = FAULTS.get(fault.kind, LAUNCH_FAILED)


@api(c_void_p, *[c_uint] * 7, c_void_p, Handle, c_void_p)
def cuLaunchKernel(function, *how):
    if handles[function]["waits"]:  # grid.sync() traps
        state["fault"] = LAUNCH_FAILED
    else:
        launch(handles[function], how[:3], how[3:6], how[6], how[8])


@api(c_void_p, *[c_uint] * 7, c_void_p, Handle)
def cuLaunchCooperativeKernel(function, *how):
    room = ATTRIBUTES[MULTIPROCESSORS] * min(2048 // math.prod(how[3:6]), 32)
    require(math.prod(how[:3]) <= room, TOO_LARGE_TO_COOPERATE)
    launch(handles[function], how[:3], how[3:6], how[6], how[8])


c_void_p.in_dll(ctypes.CDLL("libcuda.so.1"), "stand_in_function").value = ctypes.cast(find_function, c_void_p).value
