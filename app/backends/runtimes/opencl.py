"""Builds and launches OpenCL kernels. As a program, it lists the devices."""

import contextlib
import json
import re
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyopencl as cl

from app.backends.c.family import OPENCL_NUMBERS
from app.backends.forms import Form, Struct, packed_forms
from app.backends.project import Project, in_project, laid_out
from app.backends.runtimes.exchange import MISFIT, Order, Product, builder, read_artifact
from app.backends.runtimes.mirror import Bytes, Mirror, extent, host_bytes, packed
from app.backends.runtimes.opencl_half import without_half_kernels
from app.sandbox.kernel_host import Call, DeviceError, KernelFaultError, Launch, Load

_SCALARS = {name: dtype for dtype, name in OPENCL_NUMBERS.items()}
_LOCAL = "local"
_ERROR = re.compile(
    r"^(?:error: )?([^\s:]*):(\d+):\d+:?(?: <Spelling=\S+>:)?(?<!warning:) (?!warning|note)(?:(?:fatal )?error: )?(.*)",
    re.MULTILINE,
)
_NEEDS_HALF = re.compile(r"cl_khr_fp16|\bhalf\d*'.* not allowed|unknown type name 'half\d|identifier 'half\d")
_REFUSALS = re.compile(r"INVALID_(WORK_|GLOBAL_WORK|ARG_|KERNEL_ARGS)|OUT_OF_RESOURCES")
_LEAST_FLUSH = 128 << 20

warnings.simplefilter("ignore", cl.CompilerWarning)  # the log is printed whole


def _devices() -> list[Any]:
    return [device for platform in cl.get_platforms() for device in platform.get_devices()]


def _context(address: str, simulated: bool) -> Any:
    return cl.Context([_devices()[0 if simulated else int(address)]])


def _compiled(context: Any, source: bytes, flags: list[str], project: Project) -> Any:
    try:
        program = cl.Program(context, source.decode()).build([*flags, *laid_out(project), "-cl-kernel-arg-info"])
    except cl.Error as error:
        if error.code not in (cl.status_code.BUILD_PROGRAM_FAILURE, cl.status_code.INVALID_BUILD_OPTIONS):
            raise
        log = str(error).split(">:\n\n", 1)[-1]  # after pyopencl's own preamble
        print(log)
        if first := _ERROR.search(log):
            lacks_half = _NEEDS_HALF.search(first[3]) and "cl_khr_fp16" not in context.devices[0].extensions
            obstacle = "this device has no cl_khr_fp16, which arithmetic on half needs" if lacks_half else None
            raise KernelFaultError(first[3], int(first[2]), file=in_project(first[1]), obstacle=obstacle) from error
        raise KernelFaultError(" ".join(log.split())) from error
    print(program.get_build_info(context.devices[0], cl.program_build_info.LOG), end="")
    return program


@builder
def build(order: Order) -> Product:
    source, project = Path("kernel.cl").read_bytes(), Project(*order["project"])
    context = _context(order["address"], order["sanitize"])
    try:
        program = _compiled(context, source, order["flags"], project)
    except KernelFaultError as fault:
        if not fault.obstacle or order["entry"] == "kernel":
            raise
        print("Building again, without the other kernels that use half.")
        source = without_half_kernels(source.decode(), order["entry"]).encode()
        program = _compiled(context, source, order["flags"], project)
    names = list(filter(None, program.get_info(cl.program_info.KERNEL_NAMES).split(";")))
    # `kernel`, the default entry elsewhere, is a keyword here.
    name = names[0] if order["entry"] == "kernel" and len(names) == 1 else order["entry"]
    if name not in names:
        raise KernelFaultError(f"{MISFIT}: no kernel is named {name}; there is {', '.join(names) or 'none'}")
    about = {"name": name, "types": _types(cl.Kernel(program, name), order), "flags": order["flags"]}
    about |= {"forms": order["forms"], "project": order["project"] if order["sanitize"] else None}
    # Asking PoCL for the binary makes it run its linker here, where that is allowed.
    return Product(about, source if order["sanitize"] else bytes(program.get_info(cl.program_info.BINARIES)[0]))


def _types(kernel: Any, order: Order) -> list[str | None]:
    """For each of the kernel's parameters: the type that a scalar is converted to, or that it is local memory."""
    info, spaces = cl.kernel_arg_info, cl.kernel_arg_address_qualifier
    declared = [kernel.get_arg_info(at, info.ADDRESS_QUALIFIER) for at in range(kernel.num_args)]
    passed = [at for at, space in enumerate(declared) if space != spaces.LOCAL]
    if len(passed) != len(forms := order["forms"]):
        raise KernelFaultError(f"{MISFIT}: {len(forms)} args for {len(passed)} parameters")
    types: list[str | None] = [_LOCAL] * len(declared)
    for at, form in zip(passed, forms, strict=True):
        if isinstance(form, int):
            name, _, is_pointer = order["parameters"][form]
        else:
            name, is_pointer = ("a struct", Struct(*form).by_pointer) if form else ("null", True)
        type_name = kernel.get_arg_info(at, info.TYPE_NAME)
        if is_pointer == (declared[at] == spaces.PRIVATE):
            raise KernelFaultError(f"{MISFIT}: {name} is passed to a parameter of type {type_name}")
        types[at] = _SCALARS.get(type_name)
    return types


class _Memory:
    keeps_misalignment = False

    def __init__(self, queue: Any) -> None:
        self._queue = queue

    def allocate(self, size: int) -> Any:
        return cl.Buffer(self._queue.context, cl.mem_flags.READ_WRITE, size)

    def free(self, block: Any) -> None:
        block.release()

    def upload(self, block: Any, offset: int, content: Bytes) -> None:
        cl.enqueue_copy(self._queue, block, content, dst_offset=offset)

    def download(self, block: Any, offset: int, content: Bytes) -> None:
        cl.enqueue_copy(self._queue, content, block, src_offset=offset)

    def pointer(self, block: Any, offset: int, length: int) -> Any:
        return block.get_sub_region(offset, length) if offset else block


def open_device(address: str, sanitized: bool) -> Load:
    context = _context(address, sanitized)
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    # PoCL's processor device works on the caller's own memory, so the guard pages catch stray reads too.
    in_place = queue.device.platform.name == "Portable Computing Language" and _kind(queue.device) == "cpu"
    return partial(load, queue, simulated=sanitized, in_place=in_place)


@contextlib.contextmanager
def _blamed(call: Call) -> Iterator[None]:
    try:
        yield
    except cl.Error as error:
        if _REFUSALS.search(str(error)):
            raise KernelFaultError(f"{error} (grid {list(call.grid)}, block {list(call.block)})") from error
        raise DeviceError(str(error)) from error


def _value(context: Any, form: Form, declared: str | None, call: Call, pointers: dict[int, Any]) -> Any:
    if form is None:
        return None
    if isinstance(form, int):
        given = call.arguments[form]
        return packed(given, declared) if given.shape is None else pointers[given.value]
    struct, scalars = Struct(*form), [packed(each, None) if each.shape is None else b"" for each in call.arguments]
    (content,) = packed_forms([struct._replace(by_pointer=False)], scalars, lambda _: 0)
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    return cl.Buffer(context, flags, hostbuf=content) if struct.by_pointer else content


def load(queue: Any, artifact: int, *, simulated: bool, in_place: bool) -> Launch:
    about, binary, _ = read_artifact(artifact)
    context, device, memory = queue.context, queue.device, _Memory(queue)
    try:
        if simulated:
            program = _compiled(context, binary, about["flags"], Project(*about["project"]))
        else:
            program = cl.Program(context, [device], [binary]).build(about["flags"])
        kernel = cl.Kernel(program, about["name"])
    except cl.Error as error:
        raise DeviceError(f"the platform does not load its own build: {error}") from error

    def run(call: Call, pointers: dict[int, Any]) -> int:
        if _LOCAL in about["types"] and not 0 < call.shared_bytes <= device.local_mem_size:
            raise KernelFaultError(f"its __local parameter needs kernel.shared_bytes, up to {device.local_mem_size:,}")
        forms = iter(about["forms"])
        values = [  # which have to outlive the launch
            cl.LocalMemory(call.shared_bytes) if each == _LOCAL else _value(context, next(forms), each, call, pointers)
            for each in about["types"]
        ]
        for at, value in enumerate(values):
            kernel.set_arg(at, value)
        if not all(call.grid):
            return 0
        if call.timed and _kind(device) == "gpu":
            size = min(max(2 * device.global_mem_cache_size, _LEAST_FLUSH), device.max_mem_alloc_size)
            cl.enqueue_fill_buffer(queue, memory.allocate(size), bytearray(1), 0, size)
        rank = max(len(call.grid), len(call.block))
        grid, block = ((*each, 1, 1, 1)[:rank] for each in (call.grid, call.block))
        threads = [groups * size for groups, size in zip(grid, block, strict=True)]
        event = cl.enqueue_nd_range_kernel(queue, kernel, threads, block if call.block else None)
        queue.finish()
        event.wait()
        return int(event.profile.end - event.profile.start)

    def launch(call: Call) -> int:
        with _blamed(call):
            if in_place:
                flags = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR
                sizes = {each.value: max(extent(each), 1) for each in call.arguments if each.shape is not None}
                return run(
                    call, {at: cl.Buffer(context, flags, hostbuf=host_bytes(at, size)) for at, size in sizes.items()}
                )
            mirror = Mirror(memory, call, exact=simulated)
            elapsed = run(call, mirror.pointers)
            mirror.bring_back()
            return elapsed

    return launch


def _kind(device: Any) -> str:
    return "cpu" if device.type & cl.device_type.CPU else "gpu"


if __name__ == "__main__":
    listed = [
        {
            "kind": _kind(device),
            "description": f"{device.name.strip()} ({device.platform.name})",
            "address": str(number),
            "arch": f"{device.name} {device.driver_version} {device.platform.version}",
        }
        for number, device in enumerate(_devices())
    ]
    print(json.dumps(listed))
