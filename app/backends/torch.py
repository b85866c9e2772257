"""Any PyTorch function or module of tensors. It builds and launches what it likes, in the kernel's process."""

import re
import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

from app.backends.base import Parameter, Program, check_options
from app.backends.devices import VIRTUAL_GPU, Device, cpu, cuda_devices
from app.backends.hosted import HostedBackend, is_installed, python_needs, with_host_code_on_gpu
from app.backends.nvcc import torch_files
from app.backends.python import DTYPE_NAMES, PythonBackend, definition
from app.sandbox.children import NUMPY_ENVIRONMENT
from app.sandbox.jail import Needs

_RUNTIME = "app.backends.runtimes.pytorch.loader"
_FAST_MATH = re.compile(r"""["']--?use_fast_math\b""")
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
"""NumPy asks for them by itself. In small pages, a new tensor takes longer to map than to compute."""
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": NUMPY_ENVIRONMENT["OPENBLAS_NUM_THREADS"],
    **HUGE_PAGES,
    # torch.compile's ways to save time pay only in a process that lasts.
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "TORCHINDUCTOR_CPP_CACHE_PRECOMPILE_HEADERS": "0",
    "TORCHINDUCTOR_VEC_ISA_OK": "1",
}


@cache
def _is_built_for_cuda() -> bool:
    return (torch_files.folder() / "lib/libtorch_cuda.so").exists()


class TorchBackend(HostedBackend):
    language = "torch"
    suffix = "py"
    loader = PythonBackend.loader
    distribution = "torch"
    types = {name: f"torch.{name}" for name in DTYPE_NAMES}  # noqa: RUF012
    launch_fields = ()
    builder_runs_source = False
    has_runtime = True
    takes_tensors = True

    @cached_property
    def compiler(self) -> str:
        return f"torch {metadata.version('torch')}, triton {metadata.version('triton')}"

    def devices(self) -> Sequence[Device]:
        real = cuda_devices() if _is_built_for_cuda() and is_installed("cuda-bindings") else ()
        return [*real, VIRTUAL_GPU, cpu()]

    def loader_on(self, device: Device) -> str:
        return _RUNTIME

    def runs_host_code(self, program: Program) -> bool:
        return True

    def sanitizers(self, device: Device) -> Sequence[str]:
        return () if device.is_virtual else super().sanitizers(device)

    def clock(self, device: Device) -> str:
        return "device events, read by the kernel's own process" if device.api else super().clock(device)

    def has_fast_math(self, program: Program) -> bool:
        """Among the flags of an extension."""
        return any(_FAST_MATH.search(each) for each in (program.source, *program.files.values()))

    def check(self, program: Program) -> None:
        check_options(program, "(?!)", "no options for a PyTorch kernel")

    def starter(self, entry: str, parameters: Sequence[Parameter], outputs: Sequence[str]) -> dict[str, Any]:
        inputs = [each.name for each in parameters if each.name not in outputs]
        body = f"pass  # Return {' and '.join(outputs)}."
        return {"source": f"import torch\n\n\n{definition(entry, inputs, body)}"}

    def needs(self, program: Program, sanitizer: str | None) -> Needs:
        needs = python_needs(_RUNTIME, environment=_ENVIRONMENT)
        if program.device.is_virtual:
            return needs
        # Triton and torch.compile start compilers, and another Python to try what those have built.
        python = (sysconfig.get_path("include"), sys.executable, str(Path(sys.prefix, "pyvenv.cfg")))
        needs = replace(needs, spawning=True, readable=(*needs.readable, *python))
        return with_host_code_on_gpu(needs) if program.device.is_gpu else needs
