"""Compiles CUDA C++ to a cubin, or to PTX for the virtual GPU. That needs no GPU and no driver."""

import ctypes
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (gives NumPy the names of bfloat16 and the 8-bit floats)
import numpy as np
from cuda.bindings import nvrtc

from app.backends.cuda import toolkit
from app.backends.forms import packed_forms
from app.backends.nvcc.errors import first_error
from app.backends.nvcc.files import MAIN, NVRTC_HEADERS
from app.backends.project import Project, laid_out
from app.backends.runtimes.exchange import MISFIT, Order, Product
from app.backends.runtimes.ptx import parameters_of
from app.sandbox.kernel_host import KernelFaultError

_INCLUDES = [f"-I{each}" for each in toolkit.include_folders()]


def _checked(status: Any, *values: Any) -> Any:
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise RuntimeError(f"NVRTC: {status.name}")
    return values[0] if values else None


def _fetched(what: str, program: Any) -> bytes:
    content = bytearray(_checked(*getattr(nvrtc, f"nvrtcGet{what}Size")(program)))
    _checked(*getattr(nvrtc, f"nvrtcGet{what}")(program, content))
    return bytes(content)


# Or the bindings take the newest. Some releases look for their built-ins only on the search path.
for _library in ("libnvrtc-builtins.so.*", f"libnvrtc.so.{toolkit.major()}"):
    ctypes.CDLL(str(toolkit.located("nvrtc", _library)))
_checked(*nvrtc.nvrtcVersion())  # finds its functions: once here, rather than in every child


def compiled(order: Order) -> Product:
    _check_target(order["arch"])
    program = _checked(*nvrtc.nvrtcCreateProgram(Path(MAIN).read_bytes(), MAIN.encode(), 0, [], []))
    name, mangled = order["entry"], order["entry"].startswith("_Z")
    if not mangled:
        _checked(*nvrtc.nvrtcAddNameExpression(program, name.encode()))
    flags = [
        each.encode()
        for each in (*order["flags"], *laid_out(Project(*order["project"])), f"-I{NVRTC_HEADERS}", *_INCLUDES)
    ]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
    log = _fetched("ProgramLog", program).rstrip(b"\0").decode(errors="replace")
    print(log, end="")
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        if status == nvrtc.nvrtcResult.NVRTC_ERROR_BUILTIN_OPERATION_FAILURE:
            _checked(status)
        raise first_error(log or status.name)
    if not mangled:
        name = _checked(*nvrtc.nvrtcGetLoweredName(program, name.encode())).decode()
    ptx = _fetched("PTX", program).rstrip(b"\0").decode(errors="replace")
    return product(order, name, ptx, lambda: _fetched("CUBIN", program))


def product(order: Order, name: str, ptx: str, cubin: Callable[[], bytes]) -> Product:
    types = _scalar_types(order, parameters_of(ptx, name))
    # A cooperative launch passes the grid's barrier in those registers.
    about = {"name": name, "types": types, "cooperative": "%envreg" in ptx, "source_file": MAIN}
    about |= {"forms": order["forms"], "files": list(Project(*order["project"]).files)}
    return Product(about, ptx.encode() if order["virtual"] else cubin(), ptx)


def _check_target(arch: str) -> None:
    known = _checked(*nvrtc.nvrtcGetSupportedArchs())
    if int(arch.strip("sm_af")) not in known:
        (_, major, minor), there = nvrtc.nvrtcVersion(), ", ".join(f"sm_{each}" for each in known)
        lack = f"this worker's NVRTC {major}.{minor} can't build for {arch}, only for {there}"
        raise KernelFaultError(lack, obstacle=lack)


def _scalar_types(order: Order, declared: list[tuple[str, int]]) -> list[str | None]:
    """For each of the program's parameters. A struct's members keep the types that they are given."""
    parameters, forms = order["parameters"], order["forms"]
    if len(declared) != len(forms):
        raise KernelFaultError(f"{MISFIT}: {len(forms)} args for {len(declared)} parameters")
    blanks = [bytes(8 if is_tensor else np.dtype(dtype).itemsize) for _, dtype, is_tensor in parameters]
    types: list[str | None] = [None] * len(parameters)
    for position, (form, (kind, size)) in enumerate(zip(forms, declared, strict=True)):
        if isinstance(form, int):
            types[form] = _passed_as(parameters[form], kind, size)
        elif (given := len(packed_forms([form], blanks, lambda _: 0)[0])) != size:
            raise KernelFaultError(f"{MISFIT}: args[{position}] has {given} bytes, and its parameter {size}")
    return types


def _passed_as(given: tuple[str, str, bool], kind: str, size: int) -> str | None:
    """The type that a scalar is converted to."""
    name, dtype, is_tensor = given
    if (8 if is_tensor else np.dtype(dtype).itemsize) == size and (kind == "b" or (is_tensor and kind != "f")):
        return None
    if is_tensor or kind == "b":
        raise KernelFaultError(f"{MISFIT}: {name} is passed to a parameter of {size} bytes and another type")
    return f"{'float' if kind == 'f' else 'int'}{8 * size}"
