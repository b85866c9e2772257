"""CUDA C++ through NVRTC or nvcc: one `__global__` function, or a host function that launches some."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from app.backends.base import Backend, Parameter, Program
from app.backends.c.backend import CBackend
from app.backends.c.call import CALL_FILE, Caller, check_structs
from app.backends.c.family import STDINT, directives, empty_definition
from app.backends.c.flags import essential_flags
from app.backends.c.text import DIRECTIVE, without_comments
from app.backends.cuda import toolkit
from app.backends.cuda.flags import TAKES_A_VALUE, for_nvcc, for_nvrtc, own_arch
from app.backends.cuda.nvidia import NvidiaBackend
from app.backends.devices import Device
from app.backends.hosted import python_needs, with_host_code_on_gpu
from app.backends.nvcc.files import DEFINES, MAIN, NVRTC_HEADERS, shim
from app.backends.runtimes.exchange import Order
from app.sandbox.jail import Needs
from ops.errors import SpecError

_DRIVER_LAUNCHER = "app.backends.runtimes.cuda_launcher"
_VIRTUAL_LAUNCHER = "app.backends.runtimes.virtual_launcher"
_HEADER = Path(__file__).with_name("kverify.cuh").read_text()
_STANDARD_HEADERS = ("stdint", "stddef", "stdio", "stdlib", "math", "float", "limits", "assert", "string", "stdbool")
_HEADERS_OF = {"float16": "fp16", "bfloat16": "bf16", "float8_e4m3fn": "fp8", "float8_e5m2": "fp8"}
_SYSTEM_INCLUDE = re.compile(r"^#include *<([\w./]+)>", re.MULTILINE)
_HOST_CODE = re.compile(r"<<<|\bcu(?:da|blas|dnn|sparse|fft|solver)[A-Z]\w*\s*\(|\bDevice[A-Z]\w*::|\bthrust::")


class CudaBackend(NvidiaBackend):
    language = "cuda"
    suffix = "cu"
    loader = "app.backends.nvcc.kernel"
    builder_runs_source = False
    types = STDINT | {
        "bool": "bool",
        "float16": "__half",
        "bfloat16": "__nv_bfloat16",
        "float32": "float",
        "float64": "double",
        "float8_e4m3fn": "__nv_fp8_e4m3",
        "float8_e5m2": "__nv_fp8_e5m2",
    }
    launch_fields: tuple[str, ...] = ("args", "grid", "block", "shared_bytes", "init", "returns")
    returns_one_element = True
    room = 2
    argument_kinds = ("null", "scratch", "struct")
    default_block = (256,)

    def __init__(self, cpp: CBackend | None = None) -> None:
        """`cpp` compiles nvcc's host code."""
        self.distribution = toolkit.distribution("nvrtc")
        self._cpp = cpp

    def for_program(self, program: Program, *, has_grid: bool) -> Backend:
        return CudaLauncherBackend(self._cpp) if not has_grid and _is_launcher(program) else self

    def check(self, program: Program) -> None:
        self.check_device(program.device)
        _flags(program)
        if program.init or program.returns:
            problem = "needs an entry that is a host function, and so no grid or block"
            raise SpecError("kernel.init" if program.init else "kernel.returns", problem)

    def starter(self, entry: str, parameters: Sequence[Parameter], outputs: Sequence[str]) -> dict[str, Any]:
        kernel = empty_definition(self, "#include <stdint.h>\n\n__global__ ", entry, parameters, outputs)
        return kernel | {"grid": [f"cdiv({outputs[0]}.size, 256)"], "block": [256]}

    def flags(self, program: Program) -> Sequence[str]:
        return [
            f"--gpu-architecture={own_arch(program.device)}",
            "--pre-include=kverify.h",
            *for_nvrtc(_flags(program)),
        ]

    def order(self, program: Program) -> Order:
        return super().order(program) | {
            "nvcc_flags": _flags(program),
            "arch": own_arch(program.device),
            "cxx": self._cpp and self._cpp.path,
            "nvcc": [toolkit.nvcc_identity(), self._cpp and self._cpp.identity],
        }

    def files(self, program: Program) -> dict[str, str]:
        source = program.source.removeprefix("\ufeff")
        # The libraries' headers come before the defines, which would otherwise rewrite every `T` in them.
        named = _SYSTEM_INCLUDE.findall("\n".join([source, *program.files.values()])) if program.defines else ()
        own = {posixpath.basename(each) for each in program.files}
        headers = [each for each in dict.fromkeys(named) if posixpath.basename(each) not in own]
        prelude = "".join(f"#if __has_include(<{each}>)\n#include <{each}>\n#endif\n" for each in headers)
        stand_ins = [*(f"{name}.h" for name in _STANDARD_HEADERS), *(f"c{name}" for name in _STANDARD_HEADERS)]
        empty = dict.fromkeys([*stand_ins, "cuda.h", "cuda_runtime.h", "device_launch_parameters.h"], "\n")
        return {
            MAIN: f'#include "{DEFINES}"\n#line 1 "{MAIN}"\n{source}\n',
            DEFINES: prelude + directives(program.defines),
            **{f"{NVRTC_HEADERS}/{name}": text for name, text in (empty | {"kverify.h": _HEADER}).items()},
        }

    def build_needs(self, order: Mapping[str, Any]) -> Needs:
        return python_needs(self.loader, readable=self._cpp.toolchain if self._cpp else ())


class CudaLauncherBackend(CudaBackend):
    """For an entry that is a host function. The artifact is a library, which runs in the kernel's process."""

    loader = "app.backends.nvcc.launcher"
    launch_fields = ("args", "init", "returns")

    @cached_property
    def compiler(self) -> str:
        return toolkit.nvcc_identity()

    def check(self, program: Program) -> None:
        self.check_device(program.device)
        _flags(program)
        check_structs(program)

    def flags(self, program: Program) -> Sequence[str]:
        return [f"--gpu-architecture={own_arch(program.device)}", *_flags(program)]

    def order(self, program: Program) -> Order:
        return super().order(program) | {"parameters": ()}  # so that other values of the scalars take the same build

    def files(self, program: Program) -> dict[str, str]:
        files, call = super().files(program), Caller(program, self.types, cpp=True, by_name=True).text()
        files[MAIN] += f'#line 1 "{CALL_FILE}"\n#define kv_bfloat16 __nv_bfloat16\n{call}'
        return files | shim()

    def loader_on(self, device: Device) -> str:
        return _VIRTUAL_LAUNCHER if device.is_virtual else _DRIVER_LAUNCHER

    def runs_host_code(self, program: Program) -> bool:
        return True

    def clock(self, device: Device) -> str:
        return "device events, read by the kernel's own process"

    def needs(self, program: Program, sanitizer: str | None) -> Needs:
        needs = python_needs(self.loader_on(program.device), readable=self._cpp.toolchain if self._cpp else ())
        return needs if program.device.is_virtual else with_host_code_on_gpu(needs)

    def sanitizers(self, device: Device) -> Sequence[str]:
        if device.is_virtual:
            return ()
        problem = "compute-sanitizer needs more freedom than host code gets"
        raise SpecError("sanitize", f'{problem}; name the __global__ function, or use "device": "virtual"')


def _flags(program: Program) -> list[str]:
    """nvcc's. Raises `SpecError`."""
    needed = sorted({_HEADERS_OF[each.dtype.name] for each in program.parameters if each.dtype.name in _HEADERS_OF})
    return [
        *(f"--pre-include=cuda_{name}.h" for name in needed),
        *(["-lineinfo"] if program.sanitize or program.device.is_virtual else []),
        *for_nvcc(essential_flags(program.options, TAKES_A_VALUE), "kernel.options"),
    ]


def _is_launcher(program: Program) -> bool:
    """By the text, since the kernel's process is confined for one or the other before the build ends."""
    text = "\n".join([program.source, *program.files.values()])
    if not _HOST_CODE.search(text) or program.entry.startswith("_Z"):
        return False
    name, code = program.entry.partition("<")[0].rpartition(":")[2].strip(), without_comments(text)
    marks = "|".join(["__global__", *re.findall(r"#[ \t]*define[ \t]+(\w+)[ \t][^\n;{]{0,200}__global__", code)[:20]])
    heads = re.findall(rf"\b(?:{marks})\b[^;{{}}]{{0,500}}", DIRECTIVE.sub("", code))
    return bool(re.search(rf"\b{name}\s*\(", code)) and not re.search(rf"\b{name}\s*[(<]", ";".join(heads))
