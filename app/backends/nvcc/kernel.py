"""Builds a `__global__` entry: with NVRTC, which is quick, or else with nvcc, which can read past host code."""

import contextlib
import io
import re
from pathlib import Path

from app.backends import c_call
from app.backends.nvcc.errors import first_error
from app.backends.nvcc.toolchain import MAIN, CompilerError, Toolchain, project_text
from app.backends.project import FOLDER, Project
from app.backends.runtimes import nvrtc
from app.backends.runtimes.exchange import MISFIT, Order, Product, builder
from app.sandbox.kernel_host import KernelFaultError

_ENTRY = re.compile(r"\bkverify_entry = ([\w$]+);")


@builder
def build(order: Order) -> Product:
    log = io.StringIO()
    try:
        with contextlib.redirect_stdout(log):
            return nvrtc.compiled(order)
    except KernelFaultError as quick:
        if quick.obstacle or (str(quick).startswith(MISFIT) and "error" not in log.getvalue()):
            raise
        nvrtc_log, log = log.getvalue(), io.StringIO()
        try:
            with contextlib.redirect_stdout(log):
                return _with_nvcc(order)
        except KernelFaultError as full:
            if not (full.obstacle and "lacks" in full.obstacle) or nvrtc.needs_host_compiler(nvrtc_log):
                raise
            log = io.StringIO(nvrtc_log)
            raise quick from None
    finally:
        print(log.getvalue(), end="")


def _with_nvcc(order: Order) -> Product:
    project, name = Project(*order["project"]), order["entry"]
    tools = Toolchain(order, project_text())
    is_mangled = name.startswith("_Z")
    # Taking its address makes an instance of a template, and shows its name in the PTX.
    named = "" if is_mangled else f'#line 1 "{c_call.FILE}"\n__device__ auto kverify_entry = &{name};\n'
    Path(MAIN).write_text(f'#include "{FOLDER}/{project.path}"\n{named}')
    try:
        print(tools.cubin(MAIN, [*order["nvcc_flags"], *project.include_flags()]), end="")
    except CompilerError as error:
        print(error, end="")
        raise first_error(str(error), project, tools.absent) from None
    ptx = Path(MAIN).with_suffix(".ptx").read_text(errors="replace")
    if not is_mangled:
        if not (found := _ENTRY.search(ptx)) or f".entry {found[1]}(" not in ptx:
            hint = "; a host function takes no grid or block, and has to launch a kernel"
            raise KernelFaultError(f"{MISFIT}: {name} is not a __global__ function{hint}")
        name = found[1]
    return nvrtc.product(order, name, ptx, Path(MAIN).with_suffix(".cubin").read_bytes)
