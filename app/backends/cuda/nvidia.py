"""What CUDA and Triton share: their kernels run on NVIDIA's GPUs, real or virtual."""

import json
from collections.abc import Sequence
from dataclasses import replace

from app.backends.base import Built, Program, Recipe, SanitizerReport
from app.backends.cuda import compute_sanitizer, toolkit
from app.backends.devices import VIRTUAL_GPU, Device, cuda_devices, offline_gpu
from app.backends.hosted import HostedBackend, on_gpu, python_needs
from app.backends.runtimes.exchange import ORDER
from app.sandbox.jail import Jail, Needs
from ops.errors import SpecError

_DRIVER = "app.backends.runtimes.cuda"
_VIRTUAL = "app.backends.runtimes.virtual"
_NEWER_ARCH = "sm_90a"


class NvidiaBackend(HostedBackend):
    """Where the artifact is a cubin or PTX, the process that launches it runs none of the submitter's code."""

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
