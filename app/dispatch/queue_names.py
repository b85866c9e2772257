"""A fleet has a queue for each thing that a job can need of a worker: a language, a device, and perhaps a sanitizer."""

from app.backends.registry import Offer
from app.planning.admission import Admission

_NO_DEVICE = "build"


def _name(language: str, device: str, *, sanitize: bool = False) -> str:
    return f"{language}@{device}{'+sanitize' * sanitize}"


def queue_name_of(admission: Admission) -> str:
    request, backend, device = admission.request, admission.backend, admission.devices[0]
    if device not in backend.devices():
        return _name(backend.language, _NO_DEVICE)
    return _name(backend.language, request.device or device.kind, sanitize=request.sanitize)


def queues_served(offer: Offer) -> set[str]:
    served = {_name(language, _NO_DEVICE) for language in offer.devices}
    for language, devices in offer.devices.items():
        for device in devices:
            sanitizes = device.name in offer.sanitizers[language]
            served |= {_name(language, name, sanitize=each) for name in device.names for each in (False, sanitizes)}
    return served
