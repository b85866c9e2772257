"""Launches PTX on the virtual GPU, straight on the tensors. None of the submitter's Python runs in this process."""

import contextlib
import math
import sys
from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from app.backends.project import FOLDER
from app.backends.runtimes.exchange import SOME_TENSOR, read_artifact
from app.backends.runtimes.gpu_launch import dimensions, parameter_values
from app.backends.runtimes.mirror import Bytes, extent, host_bytes
from app.backends.runtimes.reports import Found
from app.sandbox.kernel_host import Argument, Call, DeviceError, Launch, Load
from app.virtual_gpu import Allocation, Fault, Module, UnsupportedError, limits

SHARED_BYTES_OF_NEWER_GPUS = range(limits.SHARED_BYTES + 1, (227 << 10) + 1)
ALIGNMENT = 512


@contextlib.contextmanager
def reported() -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        raise Found(message=str(fault), **vars(fault)) from fault
    except UnsupportedError as error:
        raise DeviceError(str(error)) from error
    except MemoryError as error:
        raise DeviceError("the virtual GPU ran out of memory (KVERIFY_KERNEL_MEMORY sets its limit)") from error
    finally:
        sys.stdout.flush()


def refuse_newer_gpus_shared_memory(size: int) -> None:
    if size in SHARED_BYTES_OF_NEWER_GPUS:
        raise UnsupportedError(f"{size:,} bytes of shared memory need a newer GPU than the virtual GPU's sm_80")


def filled_bytes(size: int, byte: int) -> Bytes:
    """Aligned as a GPU's allocator would."""
    room = np.full(size + ALIGNMENT, byte, np.uint8)
    return room[-room.ctypes.data % ALIGNMENT :][:size]


def open_device(address: str, sanitized: bool) -> Load:
    return _load


@cache  # a Triton job goes back and forth between its builds
def module_of(ptx: bytes, source_file: str, *files: str) -> Module:
    return Module(ptx.decode(errors="replace"), source_file, {f"{FOLDER}/{each}": each for each in files})


def _load(artifact: int) -> Launch:
    about, ptx, _ = read_artifact(artifact)
    with reported():
        module = module_of(ptx, about["source_file"], *about.get("files", ()))

    def launch(call: Call) -> int:
        grid, block, shared = dimensions(about, call)
        tensors, allocations = _tensors(call), allocations_of(call)
        with reported():
            refuse_newer_gpus_shared_memory(shared)
            scratch = _scratch(about.get("scratch_bytes", 0) * math.prod(grid))
            pointers, place = {at: at for at in tensors}, partial(_place_struct, allocations)
            values = parameter_values(about, call, pointers, scratch[0].address if scratch else 0, place)
            if all(grid):
                module.launch(about["name"], grid, block, shared, values, [*allocations, *scratch])
        return 0

    return launch


def _tensors(call: Call) -> dict[int, Argument]:
    return {each.value: each for each in call.arguments if each.shape is not None}


def allocations_of(call: Call) -> list[Allocation]:
    return [piece for each in _tensors(call).values() for piece in _mapped(each, call)]


def _mapped(tensor: Argument, call: Call) -> list[Allocation]:
    """The tensor whole or, where its strides are huge, each of its rows."""
    assert tensor.shape is not None and tensor.strides is not None
    rows = next(each.pieces for each in call.windows if each.address <= tensor.value <= each.address + each.span)
    outermost = next((step for size, step in zip(tensor.shape, tensor.strides, strict=True) if size > 1), 0)
    pitch = outermost * np.dtype(tensor.dtype).itemsize
    length = extent(tensor) - (rows - 1) * pitch
    starts = (tensor.value + row * pitch for row in range(rows))
    return [Allocation(SOME_TENSOR, start, host_bytes(start, length)) for start in starts]


def _scratch(size: int) -> list[Allocation]:
    return [_zeros("Triton's scratch memory", size)] if size else []


def _place_struct(allocations: list[Allocation], content: bytes) -> int:
    allocations.append(made := _zeros("a struct among the arguments", len(content)))
    made.content[:] = np.frombuffer(content, np.uint8)
    return made.address


def _zeros(name: str, size: int) -> Allocation:
    content = filled_bytes(size, 0)
    return Allocation(name, content.ctypes.data, content)
