"""The devices that a request may run on, or be built for. Each function raises `SpecError`."""

import re
from collections.abc import Sequence

from app.backends.base import Backend
from app.backends.devices import Device
from app.backends.registry import devices_for
from app.schemas.kernel import Kernel
from app.schemas.request import BuildRequest, VerifyRequest
from app.settings import Settings
from ops import SpecError

_NAMES_A_GPU = re.compile("cuda|triton", re.IGNORECASE)


def for_build(request: BuildRequest, backend: Backend, settings: Settings) -> Sequence[Device]:
    if request.tune:
        raise SpecError("tune", "needs launches; a build takes one value of each define, in kernel.defines")
    offline = backend.offline_device(request.arch)
    if request.arch and not offline:
        raise SpecError("arch", f"means nothing for a {backend.language} kernel; leave it out")
    if offline and (request.arch or not request.device or offline.answers_to(request.device)):
        return [offline]
    return devices_for(backend, request.device, settings)


def for_launch(request: VerifyRequest, backend: Backend, settings: Settings) -> Sequence[Device]:
    devices = devices_for(backend, request.device, settings)
    if request.benchmark and devices[0].is_virtual and not request.device and _is_plain_pytorch(request.kernel):
        devices = devices_for(backend, "cpu", settings)  # that gives times
    if request.sanitize:
        backend.sanitizers(devices[0])
    if request.benchmark and devices[0].is_virtual:
        other_way = ', or ask for "device": "cpu" if the kernel runs there' * backend.takes_tensors
        raise SpecError("benchmark", f"needs a real GPU, since the virtual GPU gives no times; leave it out{other_way}")
    return devices


def _is_plain_pytorch(kernel: Kernel | None) -> bool:
    """One that is written for a GPU would fail on the processor, by no fault of its own."""
    if not (kernel and kernel.language == "torch"):
        return False
    return not any(map(_NAMES_A_GPU.search, (kernel.source, *kernel.files.values())))
