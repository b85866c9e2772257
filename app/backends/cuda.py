"""CUDA C++ through NVRTC, and what is common to kernels for NVIDIA's GPUs, real or virtual."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from app.backends import c_family, compute_sanitizer, toolkit
from app.backends.base import Built, Parameter, Program, Recipe, SanitizerReport, check_options
from app.backends.devices import VIRTUAL_GPU, Device, cuda_devices, offline_gpu
from app.backends.hosted import HostedBackend, on_gpu, python_needs
from app.backends.runtimes.exchange import ORDER
from app.sandbox.jail import Jail, Needs
from ops.errors import SpecError

_DRIVER = "app.backends.runtimes.cuda"
_VIRTUAL = "app.backends.runtimes.virtual"
_NEWER_ARCH = "sm_90a"
_HEADER = Path(__file__).with_name("kverify.cuh").read_text()
_STANDARD_HEADERS = ("stdint", "stddef", "stdio", "stdlib", "math", "float", "limits", "assert", "string", "stdbool")
_ALLOWED_OPTION = (
    r"-O[0-3]|-w|-lineinfo|-[DU]\w.*|--?(std=c\+\+\d\d|use_fast_math|restrict|extra-device-vectorization"
    r"|expt-relaxed-constexpr|maxrregcount=\d+|(ftz|fmad|prec-div|prec-sqrt)=(true|false))"
)
# NVRTC always optimises and allows constexpr, and NVIDIA's headers need C++17, which is its default.
_DROPPED_OPTION = re.compile(r"-O\d|--?(expt-relaxed-constexpr|std=c\+\+(03|11|14))")
_FIRST_WITH_OWN_FEATURES = 90
_LIBRARY_INCLUDE = re.compile(r"^#include *<(?:cuda[_/]|cooperative_groups|mma\.h|cub/)[\w./]*>", re.MULTILINE)


class CudaLaunched(HostedBackend):
    """The artifact is a cubin or PTX, so the process that launches it runs none of the submitter's code on the host."""

    sanitizer_slowdown = 50
    has_runtime = True

    def devices(self) -> Sequence[Device]:
        return [*(replace(each, lack=toolkit.lack(each, toolkit.major())) for each in cuda_devices()), VIRTUAL_GPU]

    def check_device(self, device: Device) -> None:
        if device.lack:
            raise SpecError("device", f'{self.language} needs {device.lack}; "device": "virtual" works without that')

    def offline_device(self, arch: str | None) -> Device:
        return offline_gpu(arch)

    def loader_on(self, device: Device) -> str:
        return _VIRTUAL if device.is_virtual else _DRIVER

    def build(self, recipe: Recipe, jail: Jail) -> Built:
        built, order = super().build(recipe, jail), json.loads(recipe.files[ORDER])
        if built.artifact or built.obstacle or not order["virtual"] or built.error.startswith("the compiler"):
            return built
        # Compilers have many ways to say that a feature is too new. A source that builds for a newer GPU is not wrong.
        flags = [each.replace(f"architecture={order['arch']}", f"architecture={_NEWER_ARCH}") for each in recipe.flags]
        newer = {**recipe.files, ORDER: json.dumps(order | {"arch": _NEWER_ARCH, "flags": flags})}
        if super().build(replace(recipe, files=newer), jail).artifact:
            return replace(built, obstacle=f"this kernel needs a newer GPU than {order['arch']}, such as an H100")
        return built

    def needs(self, program: Program, sanitizer: str | None) -> Needs:
        if program.device.is_virtual:
            return python_needs(_VIRTUAL)
        needs = on_gpu(python_needs(_DRIVER))
        return compute_sanitizer.wrapped(needs, sanitizer) if sanitizer else needs

    def sanitizers(self, device: Device) -> Sequence[str]:
        if device.is_virtual:
            return ()  # its checks are part of every launch
        if not compute_sanitizer.program():
            raise SpecError("sanitize", "needs compute-sanitizer, from the CUDA Toolkit, on PATH")
        return compute_sanitizer.RUNS

    def sanitizer_report(self, output: str) -> SanitizerReport | None:
        return compute_sanitizer.report(output, f"kernel.{self.suffix}")

    def sanitizer_objection(self, output: str) -> str | None:
        return compute_sanitizer.objection(output)


class CudaBackend(CudaLaunched):
    language = "cuda"
    suffix = "cu"
    loader = "app.backends.runtimes.nvrtc"
    builder_runs_source = False
    types = c_family.STDINT | {
        "bool": "bool",
        "float16": "__half",
        "bfloat16": "__nv_bfloat16",
        "float32": "float",
        "float64": "double",
        "float8_e4m3fn": "__nv_fp8_e4m3",
        "float8_e5m2": "__nv_fp8_e5m2",
    }
    launch_fields = ("args", "grid", "block", "shared_bytes")
    argument_kinds = ("null", "scratch", "struct")
    default_block = (256,)

    def __init__(self) -> None:
        self.distribution = toolkit.distribution("nvrtc")

    def check(self, program: Program) -> None:
        self.check_device(program.device)
        check_options(program, _ALLOWED_OPTION, "an NVRTC flag such as --use_fast_math, --fmad=false, -std= or -D")

    def starter(self, entry: str, parameters: Sequence[Parameter], outputs: Sequence[str]) -> dict[str, Any]:
        kernel = c_family.starter(self, "#include <stdint.h>\n\n__global__ ", entry, parameters, outputs)
        return kernel | {"grid": [f"cdiv({outputs[0]}.size, 256)"], "block": [256]}

    def flags(self, program: Program) -> Sequence[str]:
        headers: Mapping[str, str] = {
            "float16": "fp16",
            "bfloat16": "bf16",
            "float8_e4m3fn": "fp8",
            "float8_e5m2": "fp8",
        }
        needed = sorted({headers[each.dtype.name] for each in program.parameters if each.dtype.name in headers})
        options = [each for each in program.options if not _DROPPED_OPTION.fullmatch(each)]
        arch = program.device.arch
        if program.device.address and int(arch.removeprefix("sm_")) >= _FIRST_WITH_OWN_FEATURES:
            arch += "a"  # the build runs on this architecture alone, so it may use all of it, such as wgmma
        return [
            f"--gpu-architecture={arch}",
            "--pre-include=kverify.h",
            *(f"--pre-include=cuda_{name}.h" for name in needed),
            *(["-lineinfo"] if program.sanitize or program.device.is_virtual else []),
            *options,
        ]

    def files(self, program: Program) -> dict[str, str]:
        # NVIDIA's headers come before the defines, which would otherwise rewrite every `T` in them.
        source, defines = program.source.removeprefix("\ufeff"), c_family.directives(program.defines)
        includes = _LIBRARY_INCLUDE.findall(source)
        stand_ins = [*(f"{name}.h" for name in _STANDARD_HEADERS), *(f"c{name}" for name in _STANDARD_HEADERS)]
        return {
            "kernel.cu": "\n".join([*includes, f'{defines}#line 1 "kernel.cu"', source]),
            "kverify.h": _HEADER,
            **dict.fromkeys([*stand_ins, "cuda.h", "cuda_runtime.h", "device_launch_parameters.h"], "\n"),
        }
