"""A fleet has a queue for each thing that a job can need of a worker.

That is a language and a device, and perhaps a sanitizer, or PyTorch for its reference.
"""

from app.backends.registry import Offer
from app.planning.admission import Admission
from app.planning.cases import is_pytorch

_NO_DEVICE = "build"
_WITH_PYTORCH = "+torch"


def _name(language: str, device: str, *, sanitize: bool = False) -> str:
    return f"{language}@{device}{'+sanitize' * sanitize}"


def queue_name_of(admission: Admission) -> str:
    request, backend, device = admission.request, admission.backend, admission.devices[0]
    for_reference = _WITH_PYTORCH * is_pytorch(request)
    if device not in backend.devices():
        return _name(backend.language, _NO_DEVICE) + for_reference
    return _name(backend.language, request.device or device.kind, sanitize=request.sanitize) + for_reference


def queues_served(offer: Offer) -> set[str]:
    served = {_name(language, _NO_DEVICE) for language in offer.devices}
    for language, devices in offer.devices.items():
        for device in devices:
            sanitizes = device.name in offer.sanitizers[language]
            served |= {_name(language, name, sanitize=each) for name in device.names for each in (False, sanitizes)}
    return served | {each + _WITH_PYTORCH for each in served if "torch" in offer.devices}
