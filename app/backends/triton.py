"""Triton. It is always compiled for a GPU; where there is none, Triton's interpreter then runs the source."""

import re
from collections.abc import Sequence
from typing import Any

from app.backends.base import Parameter, Program, check_options
from app.backends.c_family import STDINT
from app.backends.cuda import CudaLaunched
from app.backends.devices import Device, cpu
from app.backends.hosted import is_installed, python_needs
from app.backends.python import definition
from app.sandbox.jail import Needs
from ops.errors import SpecError

_INTERPRETER = "app.backends.runtimes.triton_interpreter"
_RENAMED = {"bool": "int1", "float8_e4m3fn": "float8e4nv", "float8_e5m2": "float8e5"}
_NOT_INTERPRETED = re.compile(r"\b(bfloat16|float8\w*)\b")


class TritonBackend(CudaLaunched):
    language = "triton"
    suffix = "py"
    loader = "app.backends.runtimes.triton"
    distribution = "triton"
    types = {  # noqa: RUF012
        name: f"tl.{_RENAMED.get(name, name)}"
        for name in (*STDINT, *_RENAMED, "float16", "bfloat16", "float32", "float64")
    }
    launch_fields = ("args", "grid")

    def devices(self) -> Sequence[Device]:
        return [*(super().devices() if is_installed("cuda-bindings") else ()), cpu()]

    def runs_on(self, device: Device) -> str:
        return super().runs_on(device) + ("" if device.is_gpu else " (Triton's interpreter)")

    def loader_on(self, device: Device) -> str:
        return super().loader_on(device) if device.is_gpu else _INTERPRETER

    def check(self, program: Program) -> None:
        check_options(
            program,
            r"(num_warps|num_stages|maxnreg)=(0|[1-9]\d{0,2})|enable_fp_fusion=(true|false)",
            "num_warps=N, num_stages=N, maxnreg=N or enable_fp_fusion=false",
        )
        if program.device.is_gpu:
            return
        used = {
            "dtype": " ".join(each.dtype.name for each in program.parameters),
            "kernel.defines": " ".join(map(str, program.defines.values())),
            "kernel.source": " ".join(re.findall(r"\.(\w+)", re.sub("#.*", "", program.source))),
        }
        for field, text in used.items():
            if found := _NOT_INTERPRETED.search(text):
                raise SpecError(field, f"Triton's interpreter gets {found[1]} wrong, so this kernel needs a GPU")

    def starter(self, entry: str, parameters: Sequence[Parameter], outputs: Sequence[str]) -> dict[str, Any]:
        body = "at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)\n"
        body += f"    # Store every element of {' and '.join(outputs)}."
        function = definition(entry, [*(each.name for each in parameters), "BLOCK: tl.constexpr"], body)
        return {
            "source": f"import triton\nimport triton.language as tl\n\n\n@triton.jit\n{function}",
            "defines": {"BLOCK": 1024},
            "grid": [f"cdiv({outputs[0]}.size, BLOCK)"],
        }

    def needs(self, program: Program, sanitizer: str | None) -> Needs:
        if program.device.is_gpu:
            return super().needs(program, sanitizer)
        return python_needs(_INTERPRETER, environment={"TRITON_INTERPRET": "1"})
