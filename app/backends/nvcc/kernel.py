"""Builds a `__global__` entry: with NVRTC, which is quick, or else with nvcc, which can read past host code."""

import contextlib
import io
import re
from pathlib import Path

from app.backends.c.call import CALL_FILE
from app.backends.nvcc import toolchain
from app.backends.nvcc.errors import first_error
from app.backends.nvcc.files import MAIN
from app.backends.runtimes import nvrtc
from app.backends.runtimes.exchange import MISFIT, Order, Product, builder
from app.sandbox.kernel_host import KernelFaultError

_ENTRY = re.compile(r"\bkverify_entry = ([\w$]+);")
_BEYOND_NVRTC = re.compile(r"(?:not|cannot) open source file|in JIT mode")


@builder
def build(order: Order) -> Product:
    log = io.StringIO()
    try:
        with contextlib.redirect_stdout(log):
            return nvrtc.compiled(order)
    except KernelFaultError as error:
        has_compiled = "error" not in log.getvalue()
        if has_compiled or (toolchain.lack(order) and not _BEYOND_NVRTC.search(str(error))):
            raise
        log = io.StringIO()
    finally:
        print(log.getvalue(), end="")
    return _with_nvcc(order)


def _with_nvcc(order: Order) -> Product:
    (tools, flags), name, main = toolchain.for_source(order), order["entry"], Path(MAIN)
    if not (is_mangled := name.startswith("_Z")):
        # Taking its address makes an instance of a template, and shows its name in the PTX.
        main.write_text(f'{main.read_text()}#line 1 "{CALL_FILE}"\n__device__ auto kverify_entry = &{name};\n')
    try:
        print(tools.cubin(MAIN, flags), end="")
    except toolchain.CompilerError as error:
        print(error, end="")
        raise first_error(str(error), tools.absent) from None
    ptx = main.with_suffix(".ptx").read_text(errors="replace")
    if not is_mangled:
        if not (found := _ENTRY.search(ptx)) or f".entry {found[1]}(" not in ptx:
            hint = "a host function has to launch a kernel, and takes no grid or block"
            raise KernelFaultError(f"{MISFIT}: {name} is not a __global__ function; {hint}")
        name = found[1]
    return nvrtc.product(order, name, ptx, main.with_suffix(".cubin").read_bytes)
