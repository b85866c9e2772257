"""Triton, built for each launch as its own launcher would build it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from app.backends.base import Parameter, Program, Specialisation, check_options
from app.backends.c.family import STDINT
from app.backends.cuda import toolkit
from app.backends.cuda.nvidia import NvidiaBackend
from app.backends.devices import VIRTUAL_GPU, Device, cuda_devices
from app.backends.hosted import is_installed
from app.backends.python import definition
from app.backends.runtimes.exchange import MULTIPLE_OF_16, ONE

_RENAMED = {"bool": "int1", "float8_e4m3fn": "float8e4nv", "float8_e5m2": "float8e5"}


def _assumed(parameter: Parameter, value: int | float) -> str:
    if not (parameter.is_tensor or parameter.dtype.kind in "iu"):
        return ""
    return MULTIPLE_OF_16 if value % 16 == 0 else ONE if value == 1 and not parameter.is_tensor else ""


class TritonBackend(NvidiaBackend):
    language = "triton"
    suffix = "py"
    loader = "app.backends.runtimes.triton"
    distribution = "triton"
    types = {  # noqa: RUF012
        name: f"tl.{_RENAMED.get(name, name)}"
        for name in (*STDINT, *_RENAMED, "float16", "bfloat16", "float32", "float64")
    }
    launch_fields = ("args", "grid")
    argument_kinds = ("null", "scratch")

    def devices(self) -> Sequence[Device]:
        found = cuda_devices() if is_installed("cuda-bindings") else ()
        real = [replace(each, lack=toolkit.lack(each, toolkit.OLDEST_MAJOR)) for each in found]
        return [*real, replace(VIRTUAL_GPU, aliases=("cpu",))]

    def flags(self, program: Program) -> Sequence[str]:
        return [*program.options, *["cuda12=true"] * (program.device.driver // 1000 == toolkit.OLDEST_MAJOR)]

    def specialisation(self, parameters: Sequence[Parameter], values: Iterable[int | float]) -> Specialisation:
        return tuple(map(_assumed, parameters, values))

    def check(self, program: Program) -> None:
        self.check_device(program.device)
        check_options(
            program,
            r"(num_warps|num_stages|maxnreg)=(0|[1-9]\d{0,2})|enable_fp_fusion=(true|false)",
            "num_warps=N, num_stages=N, maxnreg=N or enable_fp_fusion=false",
        )

    def starter(self, entry: str, parameters: Sequence[Parameter], outputs: Sequence[str]) -> dict[str, Any]:
        body = "at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)\n"
        body += f"    # Store every element of {' and '.join(outputs)}."
        function = definition(entry, [*(each.name for each in parameters), "BLOCK: tl.constexpr"], body)
        return {
            "source": f"import triton\nimport triton.language as tl\n\n\n@triton.jit\n{function}",
            "defines": {"BLOCK": 1024},
            "grid": [f"cdiv({outputs[0]}.size, BLOCK)"],
        }
