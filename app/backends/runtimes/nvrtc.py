"""Compiles CUDA C++ to a cubin, or to PTX for the virtual GPU. That needs no GPU and no driver."""

import ctypes
import re
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (gives NumPy the names of bfloat16 and the 8-bit floats)
import numpy as np
from cuda.bindings import nvrtc

from app.backends import toolkit
from app.backends.runtimes.exchange import MISFIT, Order, Product, builder
from app.backends.runtimes.ptx import parameters_of
from app.sandbox.kernel_host import KernelFaultError

_FILE = "kernel.cu"
_INCLUDES = [f"-I{each}" for each in toolkit.include_folders()]
_ERROR = re.compile(
    r"^(?:(?P<file>\S+)\((?P<line>\d+)\): )?.*?\b(?:error|fatal)\s*(?:#\S+)?: (?P<message>.*)", re.MULTILINE
)


def _checked(status: Any, *values: Any) -> Any:
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise RuntimeError(f"NVRTC: {status.name}")
    return values[0] if values else None


def _fetched(what: str, program: Any) -> bytes:
    content = bytearray(_checked(*getattr(nvrtc, f"nvrtcGet{what}Size")(program)))
    _checked(*getattr(nvrtc, f"nvrtcGet{what}")(program, content))
    return bytes(content)


ctypes.CDLL(str(toolkit.located("nvrtc", f"libnvrtc.so.{toolkit.major()}")))  # or the bindings take the newest
_checked(*nvrtc.nvrtcVersion())  # finds its functions: once here, rather than in every child


@builder
def build(order: Order) -> Product:
    _check_target(order["arch"])
    program = _checked(*nvrtc.nvrtcCreateProgram(Path(_FILE).read_bytes(), _FILE.encode(), 0, [], []))
    name, mangled = order["entry"], order["entry"].startswith("_Z")
    if not mangled:
        _checked(*nvrtc.nvrtcAddNameExpression(program, name.encode()))
    flags = [each.encode() for each in (*order["flags"], "-I.", *_INCLUDES)]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
    log = _fetched("ProgramLog", program).rstrip(b"\0").decode(errors="replace")
    print(log, end="")
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        if status == nvrtc.nvrtcResult.NVRTC_ERROR_BUILTIN_OPERATION_FAILURE:
            _checked(status)
        raise _first_error(log, status.name)
    if not mangled:
        name = _checked(*nvrtc.nvrtcGetLoweredName(program, name.encode())).decode()
    ptx = _fetched("PTX", program).rstrip(b"\0").decode(errors="replace")
    declared = parameters_of(ptx, name)
    if len(declared) != len(order["parameters"]):
        raise KernelFaultError(f"{MISFIT}: {len(order['parameters'])} args for {len(declared)} parameters")
    types = [_passed_as(given, *taken) for given, taken in zip(order["parameters"], declared, strict=True)]
    # A cooperative launch passes the grid's barrier in those registers.
    about = {"name": name, "types": types, "cooperative": "%envreg" in ptx, "source_file": _FILE}
    return Product(about, ptx.encode() if order["virtual"] else _fetched("CUBIN", program), ptx)


def _check_target(arch: str) -> None:
    known = _checked(*nvrtc.nvrtcGetSupportedArchs())
    if int(arch.strip("sm_af")) not in known:
        (_, major, minor), there = nvrtc.nvrtcVersion(), ", ".join(f"sm_{each}" for each in known)
        lack = f"this worker's NVRTC {major}.{minor} can't build for {arch}, only for {there}"
        raise KernelFaultError(lack, obstacle=lack)


def _first_error(log: str, status: str) -> KernelFaultError:
    error = _ERROR.search(log)
    if error is None:
        return KernelFaultError(status)
    if error["file"] == "__nv_name_map":
        return KernelFaultError(f"{MISFIT}: {error['message']}")
    return KernelFaultError(error["message"], int(error["line"]) if error["file"] == _FILE else None)


def _passed_as(given: tuple[str, str, bool], kind: str, size: int) -> str | None:
    """The type that a scalar is converted to."""
    name, dtype, is_tensor = given
    if (8 if is_tensor else np.dtype(dtype).itemsize) == size and (kind == "b" or (is_tensor and kind != "f")):
        return None
    if is_tensor or kind == "b":
        raise KernelFaultError(f"{MISFIT}: {name} is passed to a parameter of {size} bytes and another type")
    return f"{'float' if kind == 'f' else 'int'}{8 * size}"
