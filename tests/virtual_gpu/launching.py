"""Compiles a kernel for sm_80 and launches it on NumPy arrays."""

from functools import cache

import numpy as np
from cuda.bindings import nvrtc

from app.backends.runtimes.nvrtc import _INCLUDES, _fetched
from app.virtual_gpu import Allocation, Module


@cache
def compiled(source, *flags):
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    flags = ["-arch=compute_80", "-lineinfo", *_INCLUDES, *flags]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [each.encode() for each in flags])
    assert not status, _fetched("ProgramLog", program).decode()
    return Module(_fetched("PTX", program).decode())


def launch(module, *values, grid=1, block=32, shared=0):
    """Launches the kernel `k`. Arrays are passed as pointers, and named a, b, c and so on."""
    module = compiled(module) if isinstance(module, str) else module
    arguments, allocations = [], []
    for position, value in enumerate(values):
        if isinstance(value, np.ndarray):
            address = (position + 1) << 40
            allocations.append(Allocation(chr(ord("a") + position), address, value.reshape(-1).view(np.uint8)))
            value = np.uint64(address)
        arguments.append((np.int32(value) if isinstance(value, int) else value).tobytes())
    module.launch("k", (grid, 1, 1), (block, 1, 1), shared, arguments, allocations)


def kernel(body, parameters="int *a", before=""):
    """The body starts on line 2, unless `before` has several lines."""
    return f'{before} extern "C" __global__ void k({parameters}) {{ const int t = threadIdx.x;\n{body}\n}}'


def executed(instruction, result, *operands):
    """One instruction, with one thread for each element of the operands."""
    arrays = [np.zeros(len(operands[0]), result), *map(np.ascontiguousarray, operands)]
    lines = [".reg .b64 %at, %t; .reg .b32 %tid32; mov.u32 %tid32, %tid.x; cvt.u64.u32 %t, %tid32;"]
    for n, each in reversed(list(enumerate(arrays))):
        bits = 8 * each.itemsize
        lines.append(f".reg .b{bits} %v{n}; ld.param.u64 %at, [p{n}]; mad.lo.u64 %at, %t, {each.itemsize}, %at;")
        lines.append(f"ld.global.b{bits} %v{n}, [%at];")
    lines.append(f"{instruction} {', '.join(f'%v{n}' for n in range(len(arrays)))}; st.global.b{bits} [%at], %v0; ret;")
    parameters = ", ".join(f".param .u64 p{n}" for n in range(len(arrays)))
    launch(Module(f".entry k({parameters}) {{ {' '.join(lines)} }}"), *arrays, block=len(arrays[0]))
    return arrays[0]
